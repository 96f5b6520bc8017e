"""The groups of a model that was fitted with `group_by`."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from fitline.api.codecs import media_types
from fitline.api.http.call import CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.openapi import example
from fitline.api.http.routing import Route
from fitline.api.operations import groups
from fitline.schemas.groups import Group, GroupsQuery
from fitline.schemas.resources import Page

router = APIRouter(route_class=Route, tags=["models"])

GroupedModel = Annotated[
    str,
    Path(
        description="A model's id or name. The example 'a fit for each group' of `POST /fit` makes this one.",
        openapi_examples=example("grouped"),
    ),
]


@router.get("/models/{id}/groups", response_model=Page[Group], openapi_extra=PREDICT_KEY)
async def list_groups(call: CurrentCall, id: GroupedModel, query: Annotated[GroupsQuery, Query()]) -> Response:
    """Each group's coefficients and scores, in the order of their labels."""
    return call.respond(await groups.page(call, await call.services.store.serve(id), query), media_types.JSON)
