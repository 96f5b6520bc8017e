"""Deleting what is old and not needed."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Response

from fitline.api.http.call import CurrentCall
from fitline.api.http.openapi import CLEANING_UP, IDEMPOTENT, example
from fitline.api.http.routing import Route
from fitline.api.operations.idempotency import once
from fitline.schemas.pruning import Pruned, PruneRequest

router = APIRouter(route_class=Route, tags=[CLEANING_UP])

_DRY_RUN = example({"older_than_days": 30, "keep": 5, "dry_run": True})


@router.post("/prune", response_model=Pruned, openapi_extra=IDEMPOTENT)
async def prune(call: CurrentCall, request: Annotated[PruneRequest, Body(openapi_examples=_DRY_RUN)]) -> Response:
    """Of what is that old, delete jobs that have ended, models that are not among a name's last `keep` holders, and
    datasets that no name, remaining model or remaining job needs.
    """
    return call.respond_json(await once(call, request, Pruned, partial(call.services.store.prune, request)))
