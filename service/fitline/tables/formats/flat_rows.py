"""The fast path for long JSON whose rows are flat: Arrow parses them into columns, and no value becomes an object.

It gives the values that the general decoder would, or declines with None. It refuses nothing, so every failure has one
explanation. Arrow is told each key's type: it takes no text for a date, and fails on a key that is new, repeated or of
another type.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import json

from fitline.limits import MIB
from fitline.tables.formats.records import line_starts
from fitline.tables.parsing.traits import EXACT_INTEGERS
from fitline.tables.threads import parsed_ahead

# Python's objects are as quick for less than this.
MIN_BYTES = 1 << 15
# Arrow takes no single value of over a MiB, and a piece of an array is one value.
_PIECE_BYTES = MIB // 2
_TYPES = {int: pa.float64(), float: pa.float64(), str: pa.string(), bool: pa.bool_()}
_SPACE = rb"[ \t\r\n]*+"
_array_start = re.compile(rb'%b(\{%b"rows"%b:%b)?\[%b(?=\{)' % ((_SPACE,) * 5)).match
_array_end = re.compile(rb"\]%b(\}%b)?" % (_SPACE, _SPACE)).fullmatch
_next_row = re.compile(rb"\}%b(,)%b\{" % (_SPACE, _SPACE)).search
# Python reads it as the integer 0, and Arrow as the float -0.0.
_has_minus_zero = re.compile(rb"-0[^.eE0-9]").search


class FlatRows(NamedTuple):
    """Some rows, with a column for each key so far. `n_given` counts their values, of which some may be null."""

    table: pa.Table
    n_given: int


class FlatParser:
    """Parses rows of the keys and types that it has learned. Other threads may go on parsing while it learns."""

    def __init__(self) -> None:
        self._types: dict[str, pa.DataType] = {}

    def learn(self, rows: Sequence[dict[str, Any]], keys: Collection[str]) -> None:
        """Takes the types of the new ones among these rows' `keys`, and of those that were null so far."""
        types = dict.fromkeys([*self._types, *keys], pa.null()) | self._types
        if pa.null() in types.values():
            kinds = {key: type(value) for row in rows for key, value in row.items() if value is not None}
            # A list or an object fails as any of these types, so it needs none of its own.
            types |= {key: _TYPES.get(kind, pa.bool_()) for key, kind in kinds.items() if types[key] == pa.null()}
        self._types = types

    def learn_text(self, rows: bytes, *, are_lines: bool = False) -> None:
        """Learns from lines or from an array's items, unless they are faulty."""
        with suppress(msgspec.DecodeError, RecursionError):
            decoder = msgspec.json.Decoder(dict if are_lines else list[dict[str, Any]])
            decoded: Any = decoder.decode_lines(rows) if are_lines else decoder.decode(b"[%b]" % rows)
            self.learn(decoded, dict.fromkeys(chain.from_iterable(decoded)))

    def lines(self, block: bytes) -> tuple[FlatRows, NDArray[np.int64], int] | None:
        """The rows, the line of each (from 0), and the number of lines."""
        if len(block) < MIN_BYTES:
            return None
        block += b"" if block.endswith((b"\n", b"\r")) else b"\n"
        starts = line_starts(block)[:-1]
        first = np.frombuffer(block, np.uint8)[starts]
        lines = np.flatnonzero((first != ord("\n")) & (first != ord("\r")))
        # No flat row can go on with a brace, so each of these lines holds a row at least.
        if not len(lines) or (first[lines] != ord("{")).any():
            return None
        types = self._types
        table = _read(block, pa.schema(types), len(types))
        rows = _vetted(table, block) if table is not None and len(table) == len(lines) else None
        return rows and (rows, lines, len(starts))

    def items(self, text: bytes) -> FlatRows | None:
        """From rows with commas between them."""
        types = self._types
        table = _read(b'{"rows":[%b]}' % text, pa.schema({"rows": pa.list_(pa.struct(types))}), len(types))
        if table is None or len(table) != 1 or (rows := table["rows"].chunk(0).flatten()).null_count:
            return None
        return _vetted(pa.Table.from_struct_array(rows), text)


def read_array(document: bytes) -> FlatRows | None:
    """The rows of a bare array, or of one under the key `rows`."""
    end = document.rfind(b"]")
    opening = _array_start(document)
    closing = _array_end(document, end)
    if len(document) < MIN_BYTES or not opening or not closing or bool(opening[1]) != bool(closing[1]):
        return None
    parser = FlatParser()
    parser.learn_text(next(_pieces(document, opening.end(), end, MIN_BYTES)))
    pieces: list[FlatRows] = []
    texts = _pieces(document, opening.end(), end, _PIECE_BYTES)
    for text, _, parsed in parsed_ahead(lambda text, _: parser.items(text), texts):
        if (rows := parsed()) is None:
            parser.learn_text(text)
            if (rows := parser.items(text)) is None:
                return None
        pieces.append(rows)
    tables = [piece.table for piece in pieces]
    if sum(map(len, tables)) * max(table.num_columns for table in tables) > len(document):
        return None
    return FlatRows(pa.concat_tables(tables, promote_options="default"), sum(piece.n_given for piece in pieces))


def _pieces(document: bytes, start: int, end: int, size: int) -> Iterator[bytes]:
    """The items in runs of about `size` bytes. A cut within a text leaves its quote open, so that its piece fails."""
    while found := _next_row(document, start + size, end):
        yield document[start : found.start(1)]
        start = found.end(1)
    yield document[start:end]


def _read(text: bytes, schema: pa.Schema, n_keys: int) -> pa.Table | None:
    # Rows that leave most keys out would take far more memory as columns than as text.
    if not 0 < n_keys * _count(text, "{") <= len(text):
        return None
    reading = json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    parsing = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    try:
        return json.read_json(pa.BufferReader(text), reading, parsing)
    except pa.ArrowException:
        return None


def _vetted(table: pa.Table, text: bytes) -> FlatRows | None:
    """Declines what may have been an integer that float64 rounds, and the NaN and Infinity that Arrow allows."""
    has_negative_zero = False
    for column in table.columns:
        if column.type == pa.float64():
            numbers = (column.drop_null() if column.null_count else column).to_numpy()
            if not np.abs(numbers).max(initial=0) < EXACT_INTEGERS:
                return None
            has_negative_zero |= bool(np.signbit(numbers[numbers == 0]).any())
    if has_negative_zero and _has_minus_zero(text):
        return None
    if not any(column.null_count for column in table.columns):
        return FlatRows(table, table.num_rows * table.num_columns)
    # Arrow does not tell a null from a key that is left out. But whatever is quoted and no value is a key.
    n_texts = sum(len(column) - column.null_count for column in table.columns if column.type == pa.string())
    return FlatRows(table, _count(without_escaped_quotes(text), '"') // 2 - n_texts)


def without_escaped_quotes(text: bytes) -> bytes:
    return text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text


def _count(text: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))
