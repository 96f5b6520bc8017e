"""Comparing models, and promoting one that is better."""

from collections.abc import Sequence

from fitline.api import tasks
from fitline.api.http.call import Call
from fitline.api.http.problems import NotBetterError
from fitline.errors import Notice, quoted
from fitline.execution import cost
from fitline.execution.executor import plain
from fitline.schemas.comparison import Comparison
from fitline.store.names import check_name
from fitline.store.records import ModelRecord


async def compare(call: Call, references: Sequence[str], dataset: str) -> Comparison:
    store = call.services.store
    models = [await store.serve(reference) for reference in references]
    data = await store.datasets.get(dataset)
    cells = sum(
        cost.of_model(served.model, with_covariance=bool(served.model.internals.table_bytes)).cells
        + cost.of_table(data.n_rows, len(served.model.inputs) + 1).cells
        + cost.prediction_cells(served.predictor, data.n_rows)
        for served in models
    )
    async with store.datasets.reading(data) as file:
        task = plain(tasks.compare, [(served.model, served.details) for served in models], file)
        comparison = await call.run(task, cost.Cost(cells, file.is_external))
    if seen := [served.id for served in models if served.dataset_id == data.id]:
        message = f"This is the dataset that {', '.join(seen)} came from, and training rows flatter a model."
        warnings = [*comparison.warnings, Notice(code="scored_on_training_data", message=message)]
        return comparison.model_copy(update={"warnings": warnings})
    return comparison


async def promote_if_better(call: Call, reference: str, name: str, dataset: str, force: bool) -> ModelRecord:
    """Move the name to the model if that beats its holder on the dataset, and the holder has not changed since."""
    check_name(name)
    store = call.services.store
    model = await store.models.get(reference)
    holder_id = await store.models.resolve(name)
    if not force:
        await store.names.check_move(name, model.target)
    # With no rival, this still refuses a dataset on which the model cannot be scored.
    comparison = await compare(call, list(dict.fromkeys([holder_id or model.id, model.id])), dataset)
    holder, challenger = comparison.models[0], comparison.models[-1]
    scores = (
        f"On {comparison.n:,} rows of {quoted(dataset)}, the loss of {model.id} is {_number(challenger.loss)}, "
        f"and that of {holder_id} is {_number(holder.loss)}."
    )
    if comparison.best != model.id:
        raise NotBetterError(f"The name {quoted(name)} stays with its holder. {scores}", comparison)
    promoted = await store.names.take(model.id, name, holder_id, force, call.key_label)
    if promoted is None:
        detail = f"The name {quoted(name)} moved during the comparison. Ask again, to compare with its new holder."
        raise NotBetterError(f"{detail} {scores}" if holder_id else detail, comparison)
    return promoted


def _number(loss: float | None) -> str:
    return "beyond float64" if loss is None else f"{loss:.6g}"
