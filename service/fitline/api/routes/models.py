"""Models: read, name and delete."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from fitline.api import work
from fitline.api.codecs import media_types
from fitline.api.http.call import CurrentCall, CurrentServices
from fitline.api.http.framework import CLEANING_UP
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.parameters import PAGE_SIZE, Cursor, Force, ModelReference, PageSize, example, page_response
from fitline.api.http.routing import Route
from fitline.execution.cost import UNKNOWN
from fitline.execution.executor import plain
from fitline.schemas.resources import Model, ModelItem, Page
from fitline.schemas.results import Diagnostics, History, Metrics
from fitline.store.records import ModelRecord

router = APIRouter(route_class=Route)

Name = Annotated[str, Path(openapi_examples=example("production"))]


def shown(record: ModelRecord) -> Model:
    return Model(**vars(record), **vars(record.model), target_column=record.model.internals.target.name)


@router.get("/models", tags=["models"], response_model=Page[ModelItem], openapi_extra=PREDICT_KEY)
async def list_models(
    services: CurrentServices,
    name: Annotated[str | None, Query(description="Only those that hold this name, or once held it.")] = None,
    dataset: Annotated[str | None, Query(description="Only those fitted on this dataset, by id or name.")] = None,
    limit: PageSize = PAGE_SIZE,
    cursor: Cursor = None,
) -> Response:
    page = await services.store.list_models(limit, cursor, name, dataset)
    return await page_response(page, lambda header: ModelItem(**vars(header)))


@router.get("/models/{id}", tags=["models"], openapi_extra=PREDICT_KEY)
async def get_model(services: CurrentServices, id: ModelReference) -> Model:
    return shown(await services.store.get_model(id))


@router.get("/models/{id}/metrics", tags=["models"], openapi_extra=PREDICT_KEY)
async def get_metrics(services: CurrentServices, id: ModelReference) -> Metrics:
    """Scores on the training and validation rows, and the statistics of the fit."""
    return (await services.store.serve(id)).model.metrics


@router.get("/models/{id}/history", tags=["models"], response_model=History, openapi_extra=PREDICT_KEY)
async def get_history(services: CurrentServices, id: ModelReference) -> Response:
    """Losses by epoch. Empty for the closed form."""
    served = await services.store.serve(id)
    return Response(await asyncio.to_thread(work.history, served.details), media_type=media_types.JSON)


@router.get("/models/{id}/diagnostics", tags=["models"])
async def get_diagnostics(call: CurrentCall, id: ModelReference) -> Diagnostics:
    """Tests of the model's assumptions, and its most influential rows. They need its dataset."""
    store = call.services.store
    served = await store.serve(id)
    async with store.reading(await store.dataset_of(served.dataset_id)) as file:
        return await call.run(plain(work.diagnose, served.model, served.details, file, call.services.limits), UNKNOWN)


@router.put("/models/{id}/names/{name}", tags=["models"])
async def give_name(services: CurrentServices, id: ModelReference, name: Name, force: Force = False) -> Model:
    """Move a name to this model, to promote it or to roll back to it."""
    return shown(await services.store.put_name(id, name, force))


@router.delete("/models/{id}/names/{name}", tags=["models"], status_code=204)
async def remove_name(services: CurrentServices, id: ModelReference, name: Name) -> None:
    await services.store.delete_name(id, name)


@router.delete("/models/{id}", tags=[CLEANING_UP], status_code=204)
async def delete_model(
    services: CurrentServices,
    id: ModelReference,
    force: Annotated[bool, Query(description="Delete it by id even though it holds a name.")] = False,
) -> None:
    await services.store.delete_model(id, force)
