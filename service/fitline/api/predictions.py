"""Predictions and scores on new rows."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from fitline.api import formats, work
from fitline.api.bodies import read_table, sent_type
from fitline.api.call import Call, CurrentCall
from fitline.api.guards import PREDICT_KEY
from fitline.api.parameters import ModelReference
from fitline.api.routing import Encoded, Route, direct, or_at_once
from fitline.errors import InvalidError, Notice
from fitline.modeling.model import Evaluation, Model
from fitline.modeling.predict import PredictOptions, Predictor
from fitline.store.served import ServedModel
from fitline.tables.formats import is_packed
from fitline.tables.options import ReadOptions

T = TypeVar("T")

router = APIRouter(route_class=Route, tags=["predicting"])

# Beyond these, work goes to a worker process.
_LIGHT_CELLS = 500_000
_LIGHT_COVARIANCE = 1_000_000
_LIGHT_PRODUCTS = 100_000_000

_HEADERS = {
    "X-Model-ID": {"description": "With CSV and Arrow: the model that answered.", "schema": {"type": "string"}},
    "X-Warnings": {"description": "With CSV and Arrow: the warnings, as JSON.", "schema": {"type": "string"}},
}


class Predictions(BaseModel):
    """One value for each row, in order."""

    model_id: str
    target: str
    predictions: list[float | None]
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    baseline: float | None = Field(None, description="The mean training prediction.")
    contributions: dict[str, list[float | None]] | None = Field(
        None, description="By feature. With `baseline` they add up to each prediction."
    )
    warnings: list[Notice]


class Scoring(BaseModel):
    model_config = ConfigDict(frozen=True)

    dataset: str | None = Field(None, description="A stored dataset to score on, in place of a body.")


def _kind(call: Call, served: ServedModel, body: bytes, media_type: str) -> Hashable:
    return served.id, call.query_string, body[:1], media_type


def _respond(call: Call, answer: work.Answer, media_type: str) -> Encoded:
    call.services.meter.rows_predicted += answer.n_rows
    return Encoded(answer.content, media_type, *answer.headers)


def _predict_at_once(call: Call, body: bytes, id: str, options: PredictOptions, reading: ReadOptions) -> Encoded | None:
    served, media_type = call.services.store.served(id), formats.negotiate(call.headers.get(b"accept"))
    if served is None or not call.services.pace.is_quick(_kind(call, served, body, media_type), len(body)):
        return None
    if (frame := served.predictor.reader(options).read_quickly(body, sent_type(call), reading)) is None:
        return None
    return _respond(call, work.answer(served.id, frame, options, media_type, served.predictor), media_type)


@router.post(
    "/models/{id}/predict",
    response_model=Predictions,
    responses={200: {**formats.OTHER_ANSWERS, "headers": _HEADERS}},
    openapi_extra=PREDICT_KEY | formats.table_body([{"area": 120, "rooms": 4}]),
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
    services = call.services
    served = await services.store.serve(id)
    body, sent_as = await read_table(call)
    media_type = formats.negotiate(call.headers.get(b"accept"))
    task = partial(work.predict, served.id, work.Upload(body, sent_as, reading), options, media_type)
    if not isinstance(body, bytes) or is_packed(body):
        answer = await with_predictor(call, served, task, heavy=True)
    elif services.pace.is_quick(kind := _kind(call, served, body, media_type), len(body)):
        answer = task(served.predictor)
    elif is_heavy(served.model, len(body), options):
        answer = await with_predictor(call, served, task, heavy=True)
    else:
        answer = await services.pace.try_out(kind, len(body), lambda: task(served.predictor))
    return _respond(call, answer, media_type)


@router.post(
    "/models/{id}/metrics",
    response_model=Evaluation,
    openapi_extra=formats.table_body(
        [{"price": 221_000, "area": 70, "rooms": 2}, {"price": 351_000, "area": 120, "rooms": 4}], required=False
    ),
)
@direct
async def evaluate(
    call: CurrentCall,
    id: ModelReference,
    scoring: Annotated[Scoring, Query()],
    reading: Annotated[ReadOptions, Query()],
) -> Response:
    """Score the model on a table that holds its target. Incomplete rows are dropped and counted."""
    store = call.services.store
    served = await store.serve(id)
    body, sent_as = await read_table(call)
    if (scoring.dataset is None) == (not body):
        raise InvalidError("invalid_request", "Give the rows to score on once: as the body, or as ?dataset=.")
    if scoring.dataset is None:
        task = partial(work.evaluate_upload, work.Upload(body, sent_as, reading))
        scores = await with_predictor(call, served, task, heavy=not isinstance(body, bytes) or is_packed(body))
    else:
        async with store.reading(dataset := await store.get_dataset(scoring.dataset)) as file:
            heavy = file.is_external or dataset.n_rows * len(dataset.columns) > _LIGHT_CELLS
            scores = await with_predictor(call, served, partial(work.evaluate_dataset, file), heavy=heavy)
    return Encoded(scores.model_dump_json().encode(), formats.JSON)


async def with_predictor(call: Call, served: ServedModel, task: Callable[[Predictor], T], *, heavy: bool) -> T:
    """Run a task off the loop. A heavy one is pickled, and gets a predictor that the worker builds."""
    if heavy:
        return await call.run(work.with_predictor, served.model, served.details, call.services.limits, task, heavy=True)
    return await call.run(lambda: task(served.predictor), heavy=False)


def is_heavy(model: Model, size: int, options: PredictOptions) -> bool:
    """Whether a small body asks for a large answer, or for the covariance of a wide model."""
    most_rows = 1 + size // (4 * len(model.inputs) + 1)
    covariance = len(model.coefficients) ** 2 if options.interval else 0
    cells = most_rows * len(model.spec.features or ()) if options.explain else 0
    return cells > _LIGHT_CELLS or covariance > _LIGHT_COVARIANCE or most_rows * covariance > _LIGHT_PRODUCTS
