"""Pages of records, newest first. A cursor is a position, so it outlives the record that it was taken from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from fitline.errors import InvalidError, quoted
from fitline.store.names import Kind

T = TypeVar("T")
U = TypeVar("U")

# Fifteen hexadecimal digits fit every database's signed 64-bit integer.
_CURSOR = re.compile(r"([a-z]+)-([1-9a-f][0-9a-f]{0,14})")


@dataclass(frozen=True)
class RecordPage(Generic[T]):
    items: list[T]
    next: str | None

    def map(self, convert: Callable[[T], U]) -> "RecordPage[U]":
        return RecordPage([convert(item) for item in self.items], self.next)


def write_cursor(kind: Kind, position: int) -> str:
    return f"{kind}-{position:x}"


def read_cursor(kind: Kind, cursor: str | None) -> int:
    """The position that the page's records lie below."""
    if cursor is None:
        return 2**63 - 1
    match = _CURSOR.fullmatch(cursor)
    if match is None or match[1] != kind:
        raise InvalidError(
            "invalid_cursor", f"The cursor {quoted(cursor)} is not the `next` of a page of {kind}s; start without one."
        )
    return int(match[2], 16)


def page_of(kind: Kind, found: Sequence[tuple[int, T]], limit: int) -> RecordPage[T]:
    """`found` holds up to `limit + 1` records with their positions: the extra one shows that a next page exists."""
    more = len(found) > limit
    return RecordPage([item for _, item in found[:limit]], write_cursor(kind, found[limit - 1][0]) if more else None)
