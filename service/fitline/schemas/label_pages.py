"""Pages through what a model keeps by label: its groups, or the levels of an absorbed set."""

from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field

from fitline.schemas.resources import Page

T = TypeVar("T")


class LabelPageQuery(BaseModel):
    """A model never changes, so a cursor is simply the place of an item."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    limit: int = Field(100, ge=1, le=1000, description="The most items in a page.")
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,15}$", description="The `next` of the page before.")

    @property
    def start(self) -> int:
        return int(self.cursor or 0)

    def page(self, items: Iterator[T]) -> Page[T]:
        """`items` begin at `start`."""
        taken = list(islice(items, self.limit))
        return Page(items=taken, next=str(self.start + self.limit) if next(items, None) else None)
