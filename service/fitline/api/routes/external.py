"""Datasets whose files stay where they lie."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from fitline.api.http.call import CurrentCall
from fitline.api.http.routing import Route
from fitline.api.routes.datasets import created
from fitline.execution.cost import UNKNOWN
from fitline.execution.executor import plain
from fitline.jobs.registering import register_files
from fitline.schemas.requests import ExternalRequest
from fitline.schemas.resources import Dataset
from fitline.store.names import check_name
from fitline.tables.options import ReadOptions

router = APIRouter(route_class=Route)


@router.post("/datasets/external", tags=["datasets"], status_code=201, response_model=Dataset)
async def register_dataset(
    call: CurrentCall, request: ExternalRequest, reading: Annotated[ReadOptions, Query()]
) -> Response:
    """Register Parquet files without copying them. The query parameters type their columns, as for an upload."""
    check_name(request.name)
    store, manifest = call.services.store, await call.scratch()
    summary = await call.run(plain(register_files, request.uri, reading, manifest, store.reach, store.limits), UNKNOWN)
    return created(await store.add_dataset(manifest, summary, request.name))
