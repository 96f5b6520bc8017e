"""Parameters and answers that several resources share."""

import asyncio
from collections.abc import Callable
from typing import Annotated, TypeVar

import orjson
from fastapi import Path, Query, Response
from pydantic import BaseModel

from fitline.api.codecs import media_types
from fitline.api.http.call import Call
from fitline.api.http.openapi import example
from fitline.schemas.groups import GROUP_DESCRIPTION
from fitline.schemas.requests import FORCE_DESCRIPTION
from fitline.schemas.resources import Stored
from fitline.store import paging

T = TypeVar("T")


DatasetReference = Annotated[str, Path(description="A dataset's id or name.", openapi_examples=example("houses"))]
ModelReference = Annotated[str, Path(description="A model's id or name.", openapi_examples=example("prices"))]
PageSize = Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
GroupLabel = Annotated[str | None, Query(description=GROUP_DESCRIPTION)]
Force = Annotated[bool, Query(description=FORCE_DESCRIPTION)]

PAGE_SIZE = 100


async def page_response(call: Call, page: paging.RecordPage[T], item_of: Callable[[T], BaseModel]) -> Response:
    """A `Page`, written in a thread and item by item, so that a long one does not hold the event loop."""

    def encode() -> bytes:
        items = [orjson.Fragment(item_of(each).model_dump_json()) for each in page.items]
        return orjson.dumps({"items": items, "next": page.next})

    return call.respond(await asyncio.to_thread(encode), media_types.JSON)


def created(collection: str, resource: Stored) -> Response:
    """A 201 for what now lies under `collection`, such as `/models`."""
    return Response(resource.model_dump_json(), 201, {"Location": f"{collection}/{resource.id}"}, media_types.JSON)
