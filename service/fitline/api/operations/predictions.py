"""Predicting, in any protocol, and scoring on new rows."""

from functools import partial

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
from fitline.schemas.results import Evaluation
from fitline.store.served import ServedModel
from fitline.tables.options import ReadOptions


async def predict(call: Call, served: ServedModel, codec: Codec) -> Response:
    limits = call.services.limits
    task = tasks.PredictorTask(served, limits, partial(base.predict, codec, limits))
    answer = await call.run(task, cost.of_body(codec.body), served)
    response = call.respond(answer.content, answer.media_type, *answer.headers)
    call.services.metrics.rows_predicted += answer.n_rows
    return response


def predict_on_loop(services: Services, served: ServedModel, codec: Codec) -> EncodedResponse | None:
    """`predict` for the shortcut. None where the work or its answer is too large for the event loop."""
    if (budget := services.executor.loop_budget(served)) is None:
        return None
    try:
        answer = base.predict(codec, services.limits, served.predictor, budget)
    except cost.OverBudgetError:
        return None
    if not isinstance(answer.content, bytes) or len(answer.content) > CHUNK_BYTES:
        return None
    services.metrics.rows_predicted += answer.n_rows
    return EncodedResponse(answer.content, answer.media_type, answer.headers)


async def evaluate(call: Call, reference: str, dataset: str | None, reading: ReadOptions) -> Evaluation:
    """A model's scores on a stored dataset, or else on the table in the request's body."""
    store = call.services.store
    limits = call.services.limits
    served = await store.serve(reference)
    body, content_type = await read_table(call, is_stored=False)
    if dataset is None and body:
        task = tasks.PredictorTask(served, limits, partial(tasks.evaluate_upload, body, content_type, reading, limits))
        return await call.run(task, cost.of_body(body))
    if dataset is None or body:
        remedy = Remedy(parameter="dataset")
        raise InvalidError("invalid_request", f"Give the rows to score on once: as the body, or as {remedy}.", remedy)
    async with store.reading(await store.get_dataset(dataset)) as file:
        task = tasks.PredictorTask(served, limits, partial(tasks.evaluate_dataset, file))
        pass_cost = cost.of_table(file.record.n_rows, len(served.model.inputs), is_external=file.is_external)
        return await call.run(task, pass_cost)
