"""The groups of a model that was fitted with `group_by`."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from fitline.api.codecs import media_types
from fitline.api.http.call import CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.parameters import ModelReference
from fitline.api.http.routing import Route
from fitline.api.operations import groups
from fitline.schemas.groups import Group, GroupsQuery
from fitline.schemas.resources import Page

router = APIRouter(route_class=Route, tags=["models"])


@router.get("/models/{id}/groups", response_model=Page[Group], openapi_extra=PREDICT_KEY)
async def list_groups(call: CurrentCall, id: ModelReference, query: Annotated[GroupsQuery, Query()]) -> Response:
    """Each group's coefficients and scores, in the order of their labels."""
    return call.respond(await groups.page(call, await call.services.store.serve(id), query), media_types.JSON)
