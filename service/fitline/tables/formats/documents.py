"""JSON documents and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import InvalidError, TooLargeError, quoted
from fitline.limits import MIB, Limits
from fitline.tables.formats.body import DecodedText
from fitline.tables.formats.columnar import flattened
from fitline.tables.formats.flat_rows import MIN_BYTES, FlatParser, read_array, without_escaped_quotes
from fitline.tables.formats.raw import Chunk, RawTable, Request, RereadError, chunk_rows
from fitline.tables.parsing.cells import RawColumn
from fitline.tables.threads import parsed_ahead

_FORMS = 'Send {"rows": [{name: value}]}, {"columns": {name: [values]}} or a bare array of rows.'
# Rows that give one value in this many are not too sparse, however long the table.
_SPARSEST = 100
_BLOCK_BYTES = 2 * MIB
_decode_lines = msgspec.json.Decoder().decode_lines


def count_byte(text: bytes, byte: bytes) -> int:
    if len(text) < 4096:
        return text.count(byte)
    # Leaping from one to the next is fastest where they are rare, as brackets and colons are among long columns.
    count = 0
    at = text.find(byte)
    while at >= 0 and count < 32:
        count += 1
        at = text.find(byte, at + 1)
    return count if at < 0 else count + int(np.count_nonzero(np.frombuffer(text, np.uint8, offset=at) == byte[0]))


def has_only(text: bytes, n_keys: int) -> bool:
    """Whether JSON surely has no more keys than were decoded from it, so that none is repeated or nested."""
    if count_byte(text, b":") == n_keys:
        return True
    # A key's colon follows a quote or white space, unlike those in times.
    codes = np.frombuffer(text, np.uint8)
    return int(np.count_nonzero((codes[1:] == ord(":")) & (codes[:-1] <= ord('"')))) == n_keys


def is_json_lines(head: bytes, media_type: str) -> bool:
    is_declared = any(word in media_type for word in ("ndjson", "jsonl", "json-lines"))
    found = re.match(rb"\s*(\{[^\r\n]*\})[ \t]*[\r\n]\s*\{", head)
    return (is_declared and head.lstrip().startswith(b"{")) or bool(
        found and found[1].count(b"{") == found[1].count(b"}")
    )


class JsonTable(RawTable):
    """Rows or columns that are already Python objects, or arrays."""

    has_objects = True

    def __init__(self, request: Request, columns: Mapping[str, Any] | None, rows: Sequence[Any] = ()) -> None:
        super().__init__(request, format="json")
        self._columns = columns
        self._rows = rows
        self._n_rows = len(rows) if columns is None else _common_length(columns)
        keys = list(_keys(rows, range(len(rows)), "row") if columns is None else columns)
        if not self._n_rows and not keys:
            keys = list(request.columns or ())
        self._keys = {name: keys[position] for name, position in self.name_columns(keys).items()}
        request.check_shape(self._n_rows, len(keys))
        if columns is None:
            _check_absent(len(rows), sum(map(len, rows)), keys, request)

    @classmethod
    def parse(cls, text: DecodedText, request: Request) -> Self:
        document = text.whole()
        if flat := _may_use_arrow(request) and read_array(document):
            table = cls(request, dict(zip(flat.table.column_names, flat.table.columns, strict=True)))
            _check_absent(len(flat.table), flat.n_given, flat.table.column_names, request)
        else:
            table = cls(request, *_table_in(_decode(document, request.limits)))
        table.reading["encoding"] = text.encoding
        return table

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        step = chunk_rows(len(names))
        for start in range(0, self._n_rows, step):
            numbers = range(start, min(start + step, self._n_rows))
            if self._columns is None:
                rows = self._rows[start : start + step]
                yield Chunk({name: _column(rows, self._keys[name]) for name in names}, numbers)
            else:
                columns = {name: _run(self._columns[self._keys[name]], start, step, self.request) for name in names}
                yield Chunk(columns, numbers)


class _Lines(NamedTuple):
    """A block's rows, as objects or as columns; the line of each; their keys; and how many values they give."""

    rows: list[dict[str, Any]] | pa.Table
    numbers: NDArray[np.int64]
    keys: dict[str, None]
    n_given: int

    def column(self, key: str, start: int, size: int, request: Request) -> RawColumn:
        if isinstance(self.rows, list):
            return _column(self.rows[start : start + size], key)
        return _run(self.rows[key] if key in self.keys else pa.nulls(len(self.rows)), start, size, request)


class JsonLinesTable(RawTable):
    has_objects = True

    def __init__(self, text: DecodedText, request: Request) -> None:
        super().__init__(request, format="jsonl")
        self._text = text
        self._flat = FlatParser()
        if _may_use_arrow(request) and len(text.start) >= MIN_BYTES:
            self._flat.learn_text(text.start[: text.start.find(b"\n", MIN_BYTES // 2) + 1], are_lines=True)
        first = next(self._blocks([text.first(_BLOCK_BYTES)]), None) if request.columns is None else None
        self._learn(first.keys if first else self._all_keys())

    def chunks(self, names: Sequence[str], textual: Collection[str]) -> Iterator[Chunk]:
        step = chunk_rows(len(names))
        n_rows = n_given = 0
        for block in self._blocks(self._text.blocks(_BLOCK_BYTES)):
            if not self._known.issuperset(block.keys):
                self._learn(self._all_keys())
                raise RereadError
            n_rows += len(block.rows)
            n_given += block.n_given
            _check_absent(n_rows, n_given, self._known, self.request)
            for start in range(0, len(block.rows), step):
                columns = {name: block.column(self._keys[name], start, step, self.request) for name in names}
                yield Chunk(columns, block.numbers[start : start + step], "line")
        self.reading["encoding"] = self._text.encoding

    def _learn(self, found: Collection[str]) -> None:
        keys = list(found)
        self._known = set(keys)
        self._keys = {name: keys[position] for name, position in self.name_columns(keys).items()}

    def _all_keys(self) -> dict[str, None]:
        found: dict[str, None] = {}
        for block in self._blocks(self._text.blocks(_BLOCK_BYTES)):
            found |= block.keys
            self.request.check_shape(0, len(found))
        return found

    def _blocks(self, blocks: Iterable[bytes]) -> Iterator[_Lines]:
        first = 1
        for text, _, parsed in parsed_ahead(lambda text, _: self._flat.lines(text), blocks):
            if found := parsed():
                flat, lines, n_lines = found
                yield _Lines(flat.table, first + lines, dict.fromkeys(flat.table.column_names), flat.n_given)
            else:
                texts = text.splitlines()
                n_lines = len(texts)
                if numbers := [line for line, each in enumerate(texts, first) if each.strip()]:
                    yield self._decoded(text, [texts[line - first] for line in numbers], numbers)
            first += n_lines

    def _decoded(self, block: bytes, texts: list[bytes], lines: list[int]) -> _Lines:
        """The general path. `texts` are the block's lines that hold anything."""
        try:
            rows = _decode_lines(block)
        except (msgspec.DecodeError, RecursionError):
            rows = []
        if len(rows) != len(lines) or not _is_flat(block, rows):
            rows = [_decode(text, self.request.limits, line) for text, line in zip(texts, lines, strict=True)]
        keys = _keys(rows, lines, "line")
        if _may_use_arrow(self.request) and len(block) >= MIN_BYTES:
            self._flat.learn(rows, keys)
        return _Lines(rows, np.array(lines), keys, sum(map(len, rows)))


def _may_use_arrow(request: Request) -> bool:
    """Kept values go back as they came, and Arrow has made floats of the integers. A wrapped row is three deep."""
    return not request.keep and request.limits.max_json_depth >= 3


def _run(column: list[Any] | pa.Array | pa.ChunkedArray, start: int, size: int, request: Request) -> RawColumn:
    run = column[start : start + size]
    if isinstance(run, list):
        return run
    return flattened(run.combine_chunks() if isinstance(run, pa.ChunkedArray) else run, request)


def _decode(text: bytes, limits: Limits, line: int | None = None) -> Any:
    """Decodes quickly where the document is plainly sound. The standard library's decoder explains the others."""
    try:
        document = msgspec.json.decode(text)
        if _is_flat(text, document):
            return document
    except (msgspec.DecodeError, RecursionError):
        pass
    _check_depth(text, limits)
    place = f"Line {line}" if line else "The text"
    try:
        document = json.loads(
            text.decode(), object_pairs_hook=_object, parse_constant=_Flaw.constant, parse_int=_integer
        )
        if b"\\ud" in text.lower():
            json.dumps(document, ensure_ascii=False, default=str).encode()
    except json.JSONDecodeError as error:
        where = f"line {line or error.lineno}, column {error.colno}"
        raise InvalidError("malformed_json", f"{place} is not valid JSON: {error.msg} at {where}.") from error
    except UnicodeError as error:
        raise InvalidError("malformed_json", f"{place} is not valid JSON: it has half of a surrogate pair.") from error
    for path, flaw in _flaws(document, ()):
        steps = [f"row {step}" if isinstance(step, int) else quoted(step) for step in path]
        where = f" at {', '.join(steps)}" if steps else ""
        raise InvalidError("malformed_json", f"{place} is not a valid table{where}: {flaw.cause}")
    return document


def _is_flat(text: bytes, document: Any) -> bool:
    """Whether the text surely holds just these rows or columns: no key twice, and nothing nested within a value."""
    is_wrapped = isinstance(document, dict) and document.keys() in ({"rows"}, {"columns"})
    table = next(iter(document.values())) if is_wrapped else document
    objects = table if isinstance(table, list) else [table]
    n_arrays = len(table) if is_wrapped and isinstance(table, dict) else 1
    return (
        set(map(type, objects)) <= {dict}
        and count_byte(text, b"[") <= n_arrays
        and has_only(text, is_wrapped + sum(map(len, objects)))
    )


class _Flaw:
    """Stands in for what JSON does not allow, until its place in the document is known."""

    def __init__(self, cause: str) -> None:
        self.cause = cause

    @classmethod
    def constant(cls, word: str) -> Self:
        return cls(f"{word} is no number in JSON. Write null for a missing value.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | _Flaw:
    found = dict(pairs)
    if len(found) == len(pairs):
        return found
    return _Flaw(f"the key {quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])} is given twice.")


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 400 else float(digits)


def _flaws(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], _Flaw]]:
    if isinstance(value, _Flaw):
        yield path, value
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(inner, dict | list | _Flaw):
                yield from _flaws(inner, (*path, step))


def _check_depth(text: bytes, limits: Limits) -> None:
    if count_byte(text, b"[") + count_byte(text, b"{") <= limits.max_json_depth:
        return
    unescaped = without_escaped_quotes(text)
    marks = np.frombuffer(unescaped.translate(None, bytes(set(range(256)) - set(b'"[]{}'))), np.uint8)
    brackets = marks[~np.logical_xor.accumulate(marks == ord('"')) & (marks != ord('"'))]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > limits.max_json_depth:
        raise TooLargeError("limit_exceeded", f"The JSON is nested deeper than {limits.describe('max_json_depth')}.")


def _table_in(document: Any) -> tuple[dict[str, Any] | None, list[Any]]:
    """Its columns, or else its rows."""
    if isinstance(document, list):
        return None, document
    if not isinstance(document, dict) or not document:
        raise InvalidError("malformed_table", "The JSON holds no table.", advice=_FORMS)
    if unknown := [key for key in document if key not in ("rows", "columns")]:
        listed = ", ".join(map(quoted, unknown[:5]))
        cause = f"Unknown field {listed}. A table in JSON is an array of rows, or has only `rows` or `columns`."
        raise InvalidError("unknown_field", cause, advice=f"Options go in the query string. {_FORMS}")
    if len(document) == 2:
        raise InvalidError("malformed_table", "The JSON has both `rows` and `columns`.", advice=_FORMS)
    if isinstance(document.get("rows"), list):
        return None, document["rows"]
    if not isinstance(document.get("columns"), dict):
        raise InvalidError("malformed_table", f"`{next(iter(document))}` has the wrong shape.", advice=_FORMS)
    for name, values in document["columns"].items():
        if not isinstance(values, list):
            raise InvalidError("malformed_table", f"Column {quoted(name)} must be an array of values.")
    return document["columns"], []


def _keys(rows: Sequence[Any], numbers: Sequence[int], unit: str) -> dict[str, None]:
    if not set(map(type, rows)) <= {dict}:
        number = next(number for number, row in zip(numbers, rows, strict=True) if not isinstance(row, dict))
        detail = f'{unit.capitalize()} {number} is not an object of names and values, such as {{"area": 120}}.'
        raise InvalidError("malformed_table", detail)
    return dict.fromkeys(chain.from_iterable(rows))


def _check_absent(n_rows: int, n_given: int, keys: Collection[str], request: Request) -> None:
    """Each key that a row leaves out becomes a missing value, so `{}` takes as much memory as a full row does."""
    n_absent = n_rows * len(keys if request.columns is None else request.columns) - n_given
    if n_absent > max(request.limits.max_absent_cells, _SPARSEST * n_given):
        raise TooLargeError(
            "limit_exceeded",
            f"The rows give {n_given:,} values and leave out {n_absent:,}, over "
            f"{request.limits.describe('max_absent_cells')}. Send fewer rows at once, or leave out the empty ones.",
        )


def _column(rows: Sequence[dict[str, Any]], key: str) -> list[Any]:
    return list(map(dict.get, rows, repeat(key)))


def _common_length(columns: Mapping[str, Any]) -> int:
    lengths = {name: len(values) for name, values in columns.items()}
    first, length = next(iter(lengths.items()), ("", 0))
    for name, other in lengths.items():
        if other != length:
            detail = f"Column {quoted(name)} has {other:,} values, but {quoted(first)} has {length:,}."
            raise InvalidError("ragged_columns", detail)
    return length
