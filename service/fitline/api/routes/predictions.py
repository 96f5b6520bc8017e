"""Predictions and scores on new rows."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from fitline.api.codecs import media_types
from fitline.api.codecs.rows import BodyRows
from fitline.api.codecs.table import TableCodec
from fitline.api.http.bodies import content_type_of
from fitline.api.http.call import Call, CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.openapi import TABLE_ANSWERS, table_body
from fitline.api.http.parameters import ModelReference
from fitline.api.http.responses import EncodedResponse
from fitline.api.http.routing import Route, direct, with_shortcut
from fitline.api.operations import predictions
from fitline.schemas.predict import BatchOptions, Predictions, PredictOptions
from fitline.schemas.requests import ScoreOptions
from fitline.schemas.results import Evaluation
from fitline.tables.options import ReadOptions

router = APIRouter(route_class=Route, tags=["predicting"])

_HEADERS = {
    "X-Model-ID": {"description": "With CSV and Arrow: the model that answered.", "schema": {"type": "string"}},
    "X-Warnings": {"description": "With CSV and Arrow: the warnings, as JSON.", "schema": {"type": "string"}},
}


def _predict_shortcut(
    id: str, options: PredictOptions, batch: BatchOptions, reading: ReadOptions, call: Call, body: bytes
) -> EncodedResponse | None:
    services = call.services
    if batch.keep or batch.dataset is not None or (served := services.store.served(id)) is None:
        return None
    media_type = media_types.negotiate(call.headers.get(b"accept"))
    codec = TableCodec(served.id, BodyRows(body, content_type_of(call), reading, services.limits), options, media_type)
    return predictions.predict_on_loop(services, id, served, codec, body)


@router.post(
    "/models/{id}/predict",
    response_model=Predictions,
    responses={200: {**TABLE_ANSWERS, "headers": _HEADERS}},
    openapi_extra=PREDICT_KEY | table_body([{"area": 120, "rooms": 4}], required=False),
)
@direct
@with_shortcut(_predict_shortcut)
async def predict(
    call: CurrentCall,
    id: ModelReference,
    options: Annotated[PredictOptions, Query()],
    batch: Annotated[BatchOptions, Query()],
    reading: Annotated[ReadOptions, Query()],
) -> Response:
    """Predict each row of a table, whose columns are matched by name. `Accept` can ask for CSV or Arrow."""
    media_type = media_types.negotiate(call.headers.get(b"accept"))
    return await predictions.predict_table(call, id, options, batch, reading, media_type)


@router.post(
    "/models/{id}/metrics",
    response_model=Evaluation,
    openapi_extra=table_body(
        [{"price": 221_000, "area": 70, "rooms": 2}, {"price": 351_000, "area": 120, "rooms": 4}], required=False
    ),
)
@direct
async def evaluate(
    call: CurrentCall,
    id: ModelReference,
    options: Annotated[ScoreOptions, Query()],
    reading: Annotated[ReadOptions, Query()],
) -> Response:
    """Score the model on a table that holds its target. Incomplete rows are dropped and counted."""
    return call.respond_json(await predictions.evaluate(call, id, options, reading))
