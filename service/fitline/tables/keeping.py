"""The columns that `keep` asks for, which come back beside an answer's own as they were sent."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

from fitline.errors import InvalidError, listed, quoted
from fitline.tables.parsing.labels import spell
from fitline.tables.writer import as_plain

EVERY_COLUMN = "*"
_PREFIX = "kept:"


def kept_columns(keep: Sequence[str], names: Sequence[str]) -> list[str]:
    """Which of a table's columns `keep` names, in its order and each once."""
    kept = dict.fromkeys(name for each in dict.fromkeys(keep) for name in (names if each == EVERY_COLUMN else [each]))
    present = set(names)
    for name in kept:
        if name not in present:
            detail = f"The table has no column {quoted(name)} to keep. Its columns are {listed(list(names))}."
            raise InvalidError("unknown_column", detail)
    return list(kept)


def names_beside(kept: Collection[str], answer: Collection[str]) -> list[str]:
    """The kept columns' names beside those of the `answer`. One that clashes gets `kept:` until it is free."""
    taken = {*kept, *answer}
    clashing = set(kept) & set(answer)
    names = []
    for name in kept:
        free = name
        while name in clashing and free in taken:
            free = _PREFIX + free
        taken.add(free)
        names.append(free)
    return names


def as_array(values: pa.Array | list[Any]) -> pa.Array:
    """A kept column as Arrow. Values of JSON or of a sheet's cells become text, unless one type holds them all."""
    if isinstance(values, pa.Array):
        return values
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float} or (len(kinds) == 1 and not kinds & {list, dict}):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    return pa.array(list(map(spell, values)), pa.string())


def as_json(values: pa.Array | list[Any]) -> bytes:
    """A kept column as the items of a JSON array. Unlike orjson, msgspec writes whole numbers of any length."""
    return msgspec.json.encode(as_plain(values).to_pylist() if isinstance(values, pa.Array) else values)[1:-1]
