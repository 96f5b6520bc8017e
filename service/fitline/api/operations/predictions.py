"""Predicting, in any protocol, and scoring on new rows."""

from functools import partial
from typing import TypeVar

from fastapi import Response

from fitline.api import tasks
from fitline.api.codecs import base
from fitline.api.codecs.base import Answered, Codec
from fitline.api.codecs.rows import Rows
from fitline.api.codecs.table_task import TableTask
from fitline.api.http.call import Call
from fitline.api.http.guards import require_full_key
from fitline.api.http.responses import CHUNK_BYTES, EncodedResponse
from fitline.api.http.services import Services
from fitline.api.operations.rows import run_on_rows
from fitline.errors import InvalidError, listed
from fitline.execution import cost
from fitline.execution.cost import Cost
from fitline.execution.executor import Task
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import BatchOptions, PredictOptions
from fitline.schemas.requests import ScoreOptions
from fitline.schemas.results import Evaluation
from fitline.store.served import ServedModel
from fitline.tables.options import ReadOptions

T = TypeVar("T")


async def predict_table(
    call: Call, reference: str, options: PredictOptions, batch: BatchOptions, reading: ReadOptions, media_type: str
) -> Response:
    """`/predict`."""
    if batch.dataset is not None:
        require_full_key(call, "predict a stored dataset")
        if reading.model_fields_set:
            detail = f"A stored dataset has been read already, so leave out {listed(sorted(reading.model_fields_set))}."
            raise InvalidError("invalid_request", detail)
    served = await call.services.store.serve(reference)
    limits = call.services.limits

    def task_of(rows: Rows) -> Task[Answered]:
        return tasks.PredictorTask(served, limits, TableTask(served.id, rows, options, batch.keep, media_type, limits))

    answered, rows = await run_on_rows(call, served, batch.dataset, reading, task_of, is_quick=not batch.keep)
    return _respond(call, reference, served, answered, rows.cost(len(served.model.inputs)))


async def predict(call: Call, reference: str, served: ServedModel, codec: Codec, body_cost: Cost) -> Response:
    """`reference` is the id or name by which the model was called."""
    limits = call.services.limits
    task = tasks.PredictorTask(served, limits, partial(base.predict, codec, limits))
    return _respond(call, reference, served, await call.run(task, body_cost, served), body_cost)


def _respond(call: Call, reference: str, served: ServedModel, answered: Answered, rows_cost: Cost) -> Response:
    services = call.services
    answer = answered.answer
    caller = served, reference, isinstance(answer, InvalidError)
    services.traffic.add(caller, answered.inputs, answered.n_rows, int(rows_cost.cells) * cost.BYTES_PER_CELL)
    if isinstance(answer, InvalidError):
        raise answer
    response = call.respond(answer.content, answer.media_type, *answer.headers, head=answer.head)
    services.metrics.rows_predicted += answer.n_rows
    return response


def predict_on_loop(
    services: Services, reference: str, served: ServedModel, codec: Codec, body: bytes
) -> EncodedResponse | None:
    """`predict` for the shortcut. None for a refusal, and where the work or its answer is too large for the loop."""
    if (budget := services.executor.loop_budget(served)) is None:
        return None
    try:
        answered = base.predict(codec, services.limits, served.predictor, budget)
    except cost.OverBudgetError:
        return None
    answer = answered.answer
    if isinstance(answer, InvalidError) or not isinstance(answer.content, bytes) or len(answer.content) > CHUNK_BYTES:
        return None
    services.metrics.rows_predicted += answer.n_rows
    services.traffic.add((served, reference, False), answered.inputs, answer.n_rows, len(body))
    return EncodedResponse(answer.content, answer.media_type, answer.headers)


async def evaluate(call: Call, reference: str, options: ScoreOptions, reading: ReadOptions) -> Evaluation:
    """A model's scores on a stored dataset, or else on the table in the request's body."""
    served = await call.services.store.serve(reference)
    work = partial(Predictor.evaluate, scale=options.scale)
    return await on_rows(call, served, options.dataset, reading, tasks.evaluation_reader, work)


async def on_rows(
    call: Call,
    served: ServedModel,
    dataset: str | None,
    reading: ReadOptions,
    reader_of: tasks.ReaderOf,
    work: tasks.BatchWork[T],
) -> T:
    """The result of a model's work on the rows of a stored dataset, or else on those in the request's body."""

    def task_of(rows: Rows) -> Task[T]:
        return tasks.PredictorTask(served, call.services.limits, partial(tasks.on_rows, reader_of, work, rows))

    return (await run_on_rows(call, served, dataset, reading, task_of))[0]
