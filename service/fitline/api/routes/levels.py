"""The effects of a model that was fitted with `absorb`."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from fitline.api import question_tasks, tasks
from fitline.api.codecs import media_types
from fitline.api.http.call import CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.openapi import example
from fitline.api.http.routing import Route
from fitline.execution import cost
from fitline.schemas.levels import LevelEffect, LevelsQuery
from fitline.schemas.resources import Page

router = APIRouter(route_class=Route, tags=["models"])

AbsorbingModel = Annotated[
    str,
    Path(
        description="A model's id or name. The example 'absorbed effects' of `POST /fit` makes this one.",
        openapi_examples=example("absorbing"),
    ),
]


@router.get("/models/{id}/levels", response_model=Page[LevelEffect], openapi_extra=PREDICT_KEY)
async def list_levels(call: CurrentCall, id: AbsorbingModel, query: Annotated[LevelsQuery, Query()]) -> Response:
    """The effect of each level of one absorbed set, in the order of their labels."""
    served = await call.services.store.serve(id)
    task = tasks.PredictorTask(served, call.services.limits, partial(question_tasks.levels, query))
    page = await call.run(task, cost.of_table(query.limit, len(LevelEffect.model_fields), as_objects=True))
    return call.respond(page, media_types.JSON)
