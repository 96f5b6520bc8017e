"""Parameters and answers that several resources share."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import orjson
from fastapi import Path, Query, Response
from fastapi.openapi.models import Example
from pydantic import BaseModel

from fitline.api.codecs import media_types
from fitline.schemas.requests import FORCE_DESCRIPTION
from fitline.store import paging

T = TypeVar("T")


def example(value: Any) -> dict[str, Example]:
    """What Swagger UI fills a field with."""
    return {"example": {"summary": str(value), "value": value}}


DatasetReference = Annotated[str, Path(description="A dataset's id or name.", openapi_examples=example("houses"))]
ModelReference = Annotated[str, Path(description="A model's id or name.", openapi_examples=example("prices"))]
PageSize = Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
Force = Annotated[bool, Query(description=FORCE_DESCRIPTION)]

PAGE_SIZE = 100


async def page_response(page: paging.Page[T], item_of: Callable[[T], BaseModel]) -> Response:
    """A `Page`, written in a thread and item by item, so that a long one does not hold the event loop."""

    def encode() -> bytes:
        items = [orjson.Fragment(item_of(each).model_dump_json()) for each in page.items]
        return orjson.dumps({"items": items, "next": page.next})

    return Response(await asyncio.to_thread(encode), media_type=media_types.JSON)
