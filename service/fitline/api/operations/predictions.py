"""Predicting, in any protocol, and scoring on new rows."""

from functools import partial
from typing import TypeVar

from fastapi import Response

from fitline.api import tasks
from fitline.api.codecs import base
from fitline.api.codecs.base import Codec
from fitline.api.http.bodies import read_table
from fitline.api.http.call import Call
from fitline.api.http.responses import CHUNK_BYTES, EncodedResponse
from fitline.api.http.services import Services
from fitline.errors import InvalidError, Remedy
from fitline.execution import cost
from fitline.prediction.predictor import Predictor
from fitline.schemas.requests import ScoreOptions
from fitline.schemas.results import Evaluation
from fitline.store.served import ServedModel
from fitline.tables.options import ReadOptions

T = TypeVar("T")


async def predict(call: Call, reference: str, served: ServedModel, codec: Codec) -> Response:
    """`reference` is the id or name by which the model was called."""
    services = call.services
    task = tasks.PredictorTask(served, services.limits, partial(base.predict, codec, services.limits))
    body_cost = cost.of_body(codec.body)
    answered = await call.run(task, body_cost, served)
    answer = answered.answer
    caller = served, reference, isinstance(answer, InvalidError)
    services.traffic.add(caller, answered.inputs, answered.n_rows, int(body_cost.cells) * cost.BYTES_PER_CELL)
    if isinstance(answer, InvalidError):
        raise answer
    response = call.respond(answer.content, answer.media_type, *answer.headers)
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
    return await on_rows(call, served, options.dataset, reading, tasks.scoring_reader, work)


async def on_rows(
    call: Call,
    served: ServedModel,
    dataset: str | None,
    reading: ReadOptions,
    reader_of: tasks.ReaderOf,
    work: tasks.BatchWork[T],
) -> T:
    """The result of a model's work on the rows of a stored dataset, or else on those in the request's body."""
    store = call.services.store
    limits = call.services.limits
    body, content_type = await read_table(call, is_stored=False)
    if dataset is None and body:
        on_body = partial(tasks.on_upload, reader_of, work, body, content_type, reading, limits)
        return await call.run(tasks.PredictorTask(served, limits, on_body), cost.of_body(body))
    if dataset is None or body:
        remedy = Remedy(parameter="dataset")
        raise InvalidError("invalid_request", f"Give the rows once: as the body, or as {remedy}.", remedy)
    async with store.datasets.reading(await store.datasets.get(dataset)) as file:
        task = tasks.PredictorTask(served, limits, partial(tasks.on_dataset, reader_of, work, file))
        pass_cost = cost.of_table(file.record.n_rows, len(served.model.inputs), is_external=file.is_external)
        return await call.run(task, pass_cost)
