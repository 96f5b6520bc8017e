"""The names of models: their moves, and undoing one."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from fitline.api.http.call import CurrentCall
from fitline.api.http.openapi import IDEMPOTENT, example
from fitline.api.http.parameters import PAGE_SIZE, Cursor, Force, PageSize, page_response
from fitline.api.http.routing import Route
from fitline.api.operations.idempotency import once
from fitline.schemas.names import Name
from fitline.schemas.resources import Page

router = APIRouter(route_class=Route, tags=["names"])

HeldName = Annotated[str, Path(description="A model's name.", openapi_examples=example("prices"))]
MovedName = Annotated[
    str, Path(description="A name that has moved or was removed.", openapi_examples=example("production"))
]


@router.get("/names", response_model=Page[Name])
async def list_names(call: CurrentCall, limit: PageSize = PAGE_SIZE, cursor: Cursor = None) -> Response:
    """The names that models hold, in the order of the alphabet."""
    return await page_response(call, await call.services.store.names.page(limit, cursor), lambda name: name)


@router.get("/names/{name}", response_model=Name)
async def get_name(call: CurrentCall, name: HeldName) -> Response:
    return call.respond_json(await call.services.store.names.get(name))


@router.post("/names/{name}/rollback", response_model=Name, openapi_extra=IDEMPOTENT)
async def roll_back(call: CurrentCall, name: MovedName, force: Force = False) -> Response:
    """Undo the latest move that is not undone yet: after A, B, A, C the name goes to A, and the next time to B."""
    store = call.services.store
    return call.respond_json(await once(call, b"", Name, lambda caller: store.names.roll_back(name, force, caller)))
