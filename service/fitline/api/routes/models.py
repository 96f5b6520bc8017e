"""Models: read, examine, name and delete."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Response
from fastapi.responses import HTMLResponse

from fitline.api.codecs import media_types
from fitline.api.http.call import CurrentCall, CurrentServices
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.openapi import CLEANING_UP, example
from fitline.api.http.parameters import PAGE_SIZE, Cursor, Force, ModelReference, PageSize, page_response
from fitline.api.http.routing import Route
from fitline.api.operations import comparisons, models
from fitline.report import page as report_page
from fitline.schemas.comparison import CompareRequest, Comparison
from fitline.schemas.resources import Model, ModelItem, Page
from fitline.schemas.results import Diagnostics, History, Metrics

router = APIRouter(route_class=Route)

Holder = Annotated[str, Path(description="A model's id or name.", openapi_examples=example("rule-of-thumb"))]
Name = Annotated[str, Path(openapi_examples=example("production"))]
IfBetterOn = Annotated[
    str | None,
    Query(description="A dataset on which the model must beat the name's holder, or else 409 `not_better`."),
]

_COMPARING = example({"models": ["prices", "rule-of-thumb"], "dataset": "houses"})


@router.get("/models", tags=["models"], response_model=Page[ModelItem], openapi_extra=PREDICT_KEY)
async def list_models(
    call: CurrentCall,
    name: Annotated[str | None, Query(description="Only those that hold this name, or once held it.")] = None,
    dataset: Annotated[str | None, Query(description="Only those fitted on this dataset, by id or name.")] = None,
    tag: Annotated[
        tuple[str, ...], Query(max_length=100, description="Only those with this `key:value`, or `key`. Repeatable.")
    ] = (),
    limit: PageSize = PAGE_SIZE,
    cursor: Cursor = None,
) -> Response:
    tags = [(key, value if colon else None) for key, colon, value in (each.partition(":") for each in tag)]
    page = await call.services.store.models.page(limit, cursor, name, dataset, tags)
    return await page_response(call, page, lambda header: ModelItem(**vars(header)))


@router.get("/models/{id}", tags=["models"], response_model=Model, openapi_extra=PREDICT_KEY)
async def get_model(call: CurrentCall, id: ModelReference) -> Response:
    return call.respond_json(models.describe(await call.services.store.models.get(id)))


@router.get("/models/{id}/metrics", tags=["models"], openapi_extra=PREDICT_KEY)
async def get_metrics(services: CurrentServices, id: ModelReference) -> Metrics:
    """Scores on the training and validation rows, and the statistics of the fit."""
    return (await services.store.serve(id)).model.metrics


@router.get("/models/{id}/history", tags=["models"], response_model=History, openapi_extra=PREDICT_KEY)
async def get_history(call: CurrentCall, id: ModelReference) -> Response:
    """Losses by epoch. Empty for the closed form."""
    return call.respond(await models.history(call, id), media_types.JSON)


@router.get("/models/{id}/diagnostics", tags=["models"])
async def get_diagnostics(call: CurrentCall, id: ModelReference) -> Diagnostics:
    """Tests of the model's assumptions, and its most influential rows. They need its dataset."""
    return await models.diagnostics(call, id)


@router.post("/models/compare", tags=["models"])
async def compare_models(
    call: CurrentCall, request: Annotated[CompareRequest, Body(openapi_examples=_COMPARING)]
) -> Comparison:
    """Score several models on the rows that all of them can score, with paired differences in `loss`."""
    return await comparisons.compare(call, request.models, request.dataset)


@router.put("/models/{id}/names/{name}", tags=["models"])
async def give_name(
    call: CurrentCall, id: Holder, name: Name, force: Force = False, if_better_on: IfBetterOn = None
) -> Model:
    """Move a name to this model."""
    if if_better_on is not None:
        return models.describe(await comparisons.promote_if_better(call, id, name, if_better_on, force))
    return models.describe(await call.services.store.names.put(id, name, force, call.key_label))


@router.delete("/models/{id}/names/{name}", tags=["models"], status_code=204)
async def remove_name(call: CurrentCall, id: Holder, name: Name) -> None:
    await call.services.store.names.delete(id, name, call.key_label)


@router.delete("/models/{id}", tags=[CLEANING_UP], status_code=204)
async def delete_model(
    call: CurrentCall,
    id: ModelReference,
    force: Annotated[bool, Query(description="Delete it by id even though it holds a name.")] = False,
) -> None:
    await call.services.store.models.delete(id, force, call.key_label)


@router.get("/models/{id}/report", tags=["models"], response_class=HTMLResponse)
async def get_report(
    call: CurrentCall,
    id: ModelReference,
    beside: Annotated[str | None, Query(description="Another model of the same target, to compare with.")] = None,
) -> Response:
    """One page of plots and scores, which also works saved to disk. It needs the model's dataset."""
    content = await models.report(call, id, beside)
    policy = f"{await asyncio.to_thread(report_page.policy)}; frame-ancestors 'none'"
    return call.respond(content, "text/html; charset=utf-8", (b"content-security-policy", policy.encode()))
