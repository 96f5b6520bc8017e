"""Parameters and answers that several resources share."""

from typing import Annotated, Any, Generic, TypeVar

from fastapi import Path, Query
from fastapi.openapi.models import Example
from pydantic import BaseModel, Field

T = TypeVar("T")


def example(value: Any) -> dict[str, Example]:
    """What Swagger UI fills a field with."""
    return {"example": {"summary": str(value), "value": value}}


DatasetReference = Annotated[str, Path(description="A dataset's id or name.", openapi_examples=example("houses"))]
ModelReference = Annotated[str, Path(description="A model's id or name.", openapi_examples=example("prices"))]
PageSize = Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]

PAGE_SIZE = 100


class Page(BaseModel, Generic[T]):
    """Newest first."""

    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.")
