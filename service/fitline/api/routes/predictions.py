"""Predictions and scores on new rows."""

from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response

from fitline.api import work
from fitline.api.codecs import media_types, table
from fitline.api.codecs.table import Codec, TableCodec
from fitline.api.http.bodies import read_table, sent_type
from fitline.api.http.buffers import PIECE_BYTES, Encoded
from fitline.api.http.call import Call, CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.parameters import ModelReference
from fitline.api.http.routing import Route, direct, or_at_once
from fitline.errors import InvalidError, Remedy
from fitline.execution import cost
from fitline.schemas.predict import Predictions, PredictOptions
from fitline.schemas.requests import EvaluateOptions
from fitline.schemas.results import Evaluation
from fitline.store.served import ServedModel
from fitline.tables.options import ReadOptions

router = APIRouter(route_class=Route, tags=["predicting"])

_HEADERS = {
    "X-Model-ID": {"description": "With CSV and Arrow: the model that answered.", "schema": {"type": "string"}},
    "X-Warnings": {"description": "With CSV and Arrow: the warnings, as JSON.", "schema": {"type": "string"}},
}


async def answer(call: Call, served: ServedModel, codec: Codec, body: bytes | Path) -> Response:
    """The handler of every protocol's predictions."""
    limits = call.services.limits
    task = work.OnModel(served, limits, partial(table.predict, codec, limits))
    result = await call.run(task, cost.of_body(body), served)
    response = call.respond(result.content, result.media_type, *result.headers)
    call.services.meter.rows_predicted += result.n_rows
    return response


def answer_at_once(call: Call, served: ServedModel, codec: Codec) -> Encoded | None:
    """`answer` for the shortcut. It raises, or gives None, where the work or its answer is too large for that."""
    services = call.services
    if (budget := services.executor.loop_budget(served)) is None:
        return None
    result = table.predict(codec, services.limits, served.predictor, budget)
    if not isinstance(result.content, bytes) or len(result.content) > PIECE_BYTES:
        return None
    services.meter.rows_predicted += result.n_rows
    return Encoded(result.content, result.media_type, *result.headers)


def _predict_at_once(call: Call, body: bytes, id: str, options: PredictOptions, reading: ReadOptions) -> Encoded | None:
    if (served := call.services.store.served(id)) is None:
        return None
    media_type = media_types.negotiate(call.headers.get(b"accept"))
    codec = TableCodec(served.id, body, sent_type(call), reading, options, media_type, call.services.limits)
    return answer_at_once(call, served, codec)


@router.post(
    "/models/{id}/predict",
    response_model=Predictions,
    responses={200: {**media_types.OTHER_ANSWERS, "headers": _HEADERS}},
    openapi_extra=PREDICT_KEY | media_types.table_body([{"area": 120, "rooms": 4}]),
)
@direct
@or_at_once(_predict_at_once)
async def predict(
    call: CurrentCall,
    id: ModelReference,
    options: Annotated[PredictOptions, Query()],
    reading: Annotated[ReadOptions, Query()],
) -> Response:
    """Predict each row of a table, whose columns are matched by name. `Accept` can ask for CSV or Arrow."""
    served = await call.services.store.serve(id)
    body, sent_as = await read_table(call, is_stored=False)
    media_type = media_types.negotiate(call.headers.get(b"accept"))
    codec = TableCodec(served.id, body, sent_as, reading, options, media_type, call.services.limits)
    return await answer(call, served, codec, body)


@router.post(
    "/models/{id}/metrics",
    response_model=Evaluation,
    openapi_extra=media_types.table_body(
        [{"price": 221_000, "area": 70, "rooms": 2}, {"price": 351_000, "area": 120, "rooms": 4}], required=False
    ),
)
@direct
async def evaluate(
    call: CurrentCall,
    id: ModelReference,
    scoring: Annotated[EvaluateOptions, Query()],
    reading: Annotated[ReadOptions, Query()],
) -> Response:
    """Score the model on a table that holds its target. Incomplete rows are dropped and counted."""
    store = call.services.store
    limits = call.services.limits
    served = await store.serve(id)
    body, sent_as = await read_table(call, is_stored=False)
    if (scoring.dataset is None) == (not body):
        remedy = Remedy(parameter="dataset")
        raise InvalidError("invalid_request", f"Give the rows to score on once: as the body, or as {remedy}.", remedy)
    if scoring.dataset is None:
        task = work.OnModel(served, limits, partial(work.evaluate_upload, body, sent_as, reading, limits))
        scores = await call.run(task, cost.of_body(body))
    else:
        async with store.reading(dataset := await store.get_dataset(scoring.dataset)) as file:
            task = work.OnModel(served, limits, partial(work.evaluate_dataset, file))
            scores = await call.run(
                task, cost.of_table(dataset.n_rows, len(served.model.inputs), is_external=file.is_external)
            )
    return Encoded(scores.model_dump_json().encode(), media_types.JSON)
