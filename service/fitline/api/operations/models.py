"""Describing, examining, exporting and importing models."""

from contextlib import AsyncExitStack, suppress
from functools import partial

from fitline.api import tasks
from fitline.api.http.bodies import read_table
from fitline.api.http.call import Call
from fitline.api.operations import groups
from fitline.api.operations.idempotency import once
from fitline.errors import NotFoundError
from fitline.execution import cost
from fitline.execution.executor import plain
from fitline.exports import formats
from fitline.exports.document import from_json
from fitline.exports.folding import features_to_fold
from fitline.exports.summary import summarize
from fitline.report.compose import check_comparable
from fitline.schemas.requests import ModelNaming
from fitline.schemas.resources import Model
from fitline.schemas.results import Diagnostics
from fitline.store.names import check_name
from fitline.store.receipts import Caller
from fitline.store.records import ModelRecord


def describe(record: ModelRecord) -> Model:
    model = record.model
    return Model(
        **vars(record),
        **vars(model),
        target_column=model.internals.target.name,
        target_type=model.internals.target.type,
        references=model.references(),
    )


async def summary(call: Call, reference: str, group: str | None) -> str:
    fit = await groups.asked(await call.services.store.serve(reference), group)
    task = plain(summarize, fit.model, fit.rows, fit.load_details)
    return await call.run(task, cost.of_model(fit.model, with_covariance=bool(features_to_fold(fit.model))))


async def history(call: Call, reference: str) -> bytes:
    """The losses by epoch, as JSON."""
    served = await call.services.store.serve(reference)
    # The losses are thinned to a bounded number of epochs, and lie in one file with the covariance.
    return await call.run(plain(tasks.history, served.details), cost.of_model(served.model, with_covariance=True))


async def diagnostics(call: Call, reference: str) -> Diagnostics:
    store = call.services.store
    served = await store.serve(reference)
    async with store.datasets.reading(await store.datasets.needed(served.dataset_id)) as file:
        task = plain(tasks.diagnose, served.model, served.details, file, call.services.limits)
        return await call.run(task, cost.UNKNOWN)


async def report(call: Call, reference: str, beside: str | None) -> bytes:
    """The page as HTML. `beside` is another model to compare with."""
    store = call.services.store
    limits = call.services.limits
    served = await store.serve(reference)
    other = None if beside is None else (await store.serve(beside)).model
    if other:
        check_comparable(served.model, other)
    async with AsyncExitStack() as files:
        data = await files.enter_async_context(store.datasets.reading(await store.datasets.needed(served.dataset_id)))
        held_out = None
        if (validation := served.model.spec.validation) and validation.dataset:
            with suppress(NotFoundError):  # The page says that those rows are gone.
                dataset = await store.datasets.get(validation.dataset)
                held_out = await files.enter_async_context(store.datasets.reading(dataset))
        task = tasks.PredictorTask(served, limits, partial(tasks.report, served.details, data, held_out, other, limits))
        n_rows = data.record.n_rows + (held_out.record.n_rows if held_out else 0)
        return await call.run(task, cost.of_table(n_rows, len(served.model.inputs) + 1)._replace(isolated=True))


async def export(call: Call, reference: str, options: formats.ExportOptions) -> tuple[str, bytes]:
    """The model's id, and its export."""
    served = await call.services.store.serve(reference)
    reads_details = options.format == "json" or served.model.internals.table_bytes > 0
    cells = cost.of_model(served.model, with_covariance=reads_details).cells
    task = plain(formats.export, served.model, served.details.load, options)
    # The onnx package is too large for the server's own process.
    return served.id, await call.run(task, cost.Cost(cells, isolated=options.format == "onnx"))


async def import_document(call: Call, naming: ModelNaming) -> Model:
    """Store the model in the request's body."""
    check_name(naming.name)
    body, _ = await read_table(call)

    async def write(caller: Caller) -> ModelRecord:
        task = plain(from_json, body, call.services.limits)
        # Always in a worker: even a small document may take long to refuse.
        model, details = await call.run(task, cost.of_body(body)._replace(isolated=True))
        return await call.services.store.models.add(model, details, naming.name, naming.force, caller)

    return describe(await once(call, body, ModelRecord, write))
