"""Drift: whether a model is asked about rows like those that it was trained on."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from fitline.api.http.call import CurrentCall
from fitline.api.http.openapi import table_body
from fitline.api.http.parameters import ModelReference
from fitline.api.http.routing import Route, direct
from fitline.api.operations import drift
from fitline.schemas.drift import KEPT_DAYS, Drift
from fitline.schemas.requests import EvaluateOptions
from fitline.tables.options import ReadOptions

router = APIRouter(route_class=Route, tags=["monitoring"])

Days = Annotated[int, Query(ge=1, le=KEPT_DAYS, description="Today, and this many whole days before it, in UTC.")]


@router.get("/models/{id}/drift", response_model=Drift)
async def get_drift(call: CurrentCall, id: ModelReference, days: Days = 7) -> Response:
    """How the rows that the model was asked to predict differ from its training rows, over all workers and replicas."""
    return call.respond_json(await drift.of_traffic(call, id, days))


@router.post(
    "/models/{id}/drift",
    response_model=Drift,
    openapi_extra=table_body([{"area": 70, "rooms": 2}, {"area": 320, "rooms": 4}], required=False),
)
@direct
async def measure_drift(
    call: CurrentCall,
    id: ModelReference,
    options: Annotated[EvaluateOptions, Query()],
    reading: Annotated[ReadOptions, Query()],
) -> Response:
    """How a table's rows differ from the model's training rows."""
    return call.respond_json(await drift.of_table(call, id, options.dataset, reading))
