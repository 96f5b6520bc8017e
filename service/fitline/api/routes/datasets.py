"""Datasets: upload, generate, read and delete."""

import asyncio
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from fitline.api import work
from fitline.api.codecs import media_types
from fitline.api.http.bodies import read_table
from fitline.api.http.call import CurrentCall, CurrentServices
from fitline.api.http.framework import CLEANING_UP
from fitline.api.http.parameters import PAGE_SIZE, Cursor, DatasetReference, PageSize
from fitline.api.http.routing import Route, direct
from fitline.errors import InvalidError
from fitline.execution import cost
from fitline.execution.executor import plain
from fitline.fitting.default_features import why_useless
from fitline.schemas.requests import LinearRequest, Naming, PolynomialRequest
from fitline.schemas.resources import Dataset, DatasetItem, Page, Rows
from fitline.store.names import check_name
from fitline.store.records import DatasetRecord
from fitline.tables import synthetic
from fitline.tables.options import ReadOptions

router = APIRouter(route_class=Route)

_TAGS: list[Any] = ["datasets"]
_HOUSES = [
    {"price": price, "area": area, "rooms": rooms}
    for price, area, rooms in [
        (182_000, 55, 2),
        (236_500, 72, 3),
        (251_000, 85, 2),
        (298_000, 96, 4),
        (317_400, 115, 3),
        (363_200, 126, 5),
        (389_900, 141, 4),
        (455_000, 168, 6),
    ]
]
_SYNTHETIC: dict[str, Any] = {
    "curve": {"value": {"kind": "polynomial", "n_rows": 2001, "degree": 6, "noise": 0.1, "seed": 42, "name": "curve"}},
    "plane": {"value": {"kind": "linear", "n_rows": 10000, "n_features": 5, "noise": 50, "seed": 0, "name": "plane"}},
}


@router.post(
    "/datasets", tags=_TAGS, status_code=201, response_model=Dataset, openapi_extra=media_types.table_body(_HOUSES)
)
@direct
async def upload_dataset(
    call: CurrentCall, naming: Annotated[Naming, Query()], reading: Annotated[ReadOptions, Query()]
) -> Response:
    """Store a table. The parameters after `name` are needed only where a refusal or a column's `problem` names them."""
    check_name(naming.name)
    body, media_type = await read_table(call)
    size = cost.of_body(body)
    if isinstance(body, bytes):
        file = await call.scratch()
        await asyncio.to_thread(file.write_bytes, body)
        body = file
    destination = await call.scratch()
    task = partial(work.upload, body, media_type, reading, destination, call.services.limits)
    summary = await call.run(task, size)
    return created(await call.services.store.add_dataset(destination, summary, naming.name))


@router.post("/datasets/synthetic", tags=_TAGS, status_code=201, response_model=Dataset)
async def generate_dataset(
    call: CurrentCall,
    request: Annotated[PolynomialRequest | LinearRequest, Body(discriminator="kind", openapi_examples=_SYNTHETIC)],
) -> Response:
    """Draw a table from a known model."""
    check_name(request.name)
    # Without its name it is a plain spec, which a worker can take without importing this file.
    kind = synthetic.LinearSpec if request.kind == "linear" else synthetic.PolynomialSpec
    spec, limits = kind(**request.model_dump(exclude={"name"}, exclude_unset=True)), call.services.limits
    synthetic.check_size(spec, limits)
    size = cost.of_table(spec.n_rows, getattr(spec, "n_features", 1) + 1)
    destination = await call.scratch()
    summary = await call.run(plain(synthetic.generate, spec, destination, limits), size)
    return created(await call.services.store.add_dataset(destination, summary, request.name))


@router.get("/datasets", tags=_TAGS)
async def list_datasets(
    services: CurrentServices, limit: PageSize = PAGE_SIZE, cursor: Cursor = None
) -> Page[DatasetItem]:
    page = await services.store.list_datasets(limit, cursor)
    return Page[DatasetItem](items=[DatasetItem(**vars(header)) for header in page.items], next=page.next)


@router.get("/datasets/{id}", tags=_TAGS)
async def get_dataset(services: CurrentServices, id: DatasetReference) -> Dataset:
    return _described(await services.store.get_dataset(id))


@router.get("/datasets/{id}/rows", tags=_TAGS, response_model=Rows, responses={200: media_types.OTHER_ANSWERS})
async def get_rows(
    call: CurrentCall,
    id: DatasetReference,
    offset: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=0)] = 100,
) -> Response:
    """Rows as they are stored. `Accept` can ask for CSV or Arrow."""
    store, limits = call.services.store, call.services.limits
    dataset = await store.get_dataset(id)
    limit = min(limit, max(dataset.n_rows - offset, 0))
    if (cells := limit * len(dataset.columns)) > limits.max_page_cells:
        detail = f"These rows hold {cells:,} cells, over {limits.describe('max_page_cells')}. Ask for a lower `limit`."
        raise InvalidError("limit_exceeded", detail)
    media_type = media_types.negotiate(call.headers.get(b"accept"))
    async with store.reading(dataset) as file:
        size = cost.of_table(limit, len(dataset.columns), is_external=file.is_external, as_objects=True)
        content = await call.run(partial(work.rows, file, offset, limit, media_type), size)
    return call.respond(content, media_type, (b"vary", b"Accept"))


@router.delete("/datasets/{id}", tags=[CLEANING_UP], status_code=204)
async def delete_dataset(services: CurrentServices, id: DatasetReference) -> None:
    """Models that were fitted on it go on predicting."""
    await services.store.delete_dataset(id)


def _described(record: DatasetRecord) -> Dataset:
    skipped = {column.name: f"It {why}." for column in record.columns if (why := why_useless(column, record.n_rows))}
    return Dataset(**vars(record), n_columns=len(record.columns), skipped=skipped)


def created(record: DatasetRecord) -> Response:
    headers = {"Location": f"/datasets/{record.id}"}
    return Response(_described(record).model_dump_json(), 201, headers, media_types.JSON)
