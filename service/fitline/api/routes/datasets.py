"""Datasets: upload, generate, register, read and delete."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from fitline.api.codecs import media_types
from fitline.api.http.call import CurrentCall, CurrentServices
from fitline.api.http.openapi import CLEANING_UP, IDEMPOTENT, TABLE_ANSWERS, example, table_body
from fitline.api.http.parameters import PAGE_SIZE, Cursor, DatasetReference, PageSize, created, page_response
from fitline.api.http.routing import Route, direct
from fitline.api.operations import datasets
from fitline.schemas.requests import DatasetNaming, ExternalRequest, LinearRequest, PolynomialRequest
from fitline.schemas.resources import Dataset, DatasetItem, Page, Rows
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
    "/datasets", tags=_TAGS, status_code=201, response_model=Dataset, openapi_extra=IDEMPOTENT | table_body(_HOUSES)
)
@direct
async def upload_dataset(
    call: CurrentCall, naming: Annotated[DatasetNaming, Query()], reading: Annotated[ReadOptions, Query()]
) -> Response:
    """Store a table. The options for reading it are needed only where a refusal or a column's `problem` names them."""
    return created("/datasets", await datasets.upload(call, naming, reading))


@router.post("/datasets/synthetic", tags=_TAGS, status_code=201, response_model=Dataset, openapi_extra=IDEMPOTENT)
async def generate_dataset(
    call: CurrentCall,
    request: Annotated[PolynomialRequest | LinearRequest, Body(discriminator="kind", openapi_examples=_SYNTHETIC)],
) -> Response:
    """Draw a table from a known model."""
    return created("/datasets", await datasets.generate(call, request))


@router.get("/datasets", tags=_TAGS, response_model=Page[DatasetItem])
async def list_datasets(call: CurrentCall, limit: PageSize = PAGE_SIZE, cursor: Cursor = None) -> Response:
    page = await call.services.store.datasets.page(limit, cursor)
    return await page_response(call, page, lambda header: DatasetItem(**vars(header)))


@router.get("/datasets/{id}", tags=_TAGS, response_model=Dataset)
async def get_dataset(call: CurrentCall, id: DatasetReference) -> Response:
    return call.respond_json(datasets.describe(await call.services.store.datasets.get(id)))


@router.get("/datasets/{id}/rows", tags=_TAGS, response_model=Rows, responses={200: TABLE_ANSWERS})
async def get_rows(
    call: CurrentCall,
    id: DatasetReference,
    offset: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=0)] = 100,
) -> Response:
    """Rows as they are stored. `Accept` can ask for CSV or Arrow."""
    media_type = media_types.negotiate(call.headers.get(b"accept"))
    return call.respond(await datasets.rows(call, id, offset, limit, media_type), media_type, (b"vary", b"Accept"))


@router.post(
    "/datasets/{id}/rows",
    tags=_TAGS,
    status_code=201,
    response_model=Dataset,
    openapi_extra=IDEMPOTENT | table_body([{"price": 274_000, "area": 90, "rooms": 3}]),
)
@direct
async def append_rows(call: CurrentCall, id: DatasetReference, reading: Annotated[ReadOptions, Query()]) -> Response:
    """Store a new dataset: this one's rows and then the table's, read by this one's formats. A name moves to it."""
    return created("/datasets", await datasets.append(call, id, reading))


@router.delete("/datasets/{id}", tags=[CLEANING_UP], status_code=204)
async def delete_dataset(services: CurrentServices, id: DatasetReference) -> None:
    """Models that were fitted on it go on predicting."""
    await services.store.datasets.delete(id)


@router.post("/datasets/external", tags=_TAGS, status_code=201, response_model=Dataset, openapi_extra=IDEMPOTENT)
async def register_dataset(
    call: CurrentCall,
    request: Annotated[ExternalRequest, Body(openapi_examples=example({"uri": "data/sales", "name": "sales"}))],
    reading: Annotated[ReadOptions, Query()],
) -> Response:
    """Register Parquet files without copying them. The query parameters type their columns, as for an upload.

    The example needs such files in `data/sales`, and a service that was started with `FITLINE_DATA_ROOTS=data`.
    """
    return created("/datasets", await datasets.register(call, request, reading))
