"""The fast path for the bodies that applications send: well-typed JSON and Arrow, and a row or two of plain CSV.

It gives what the general reader would, or declines with None. It refuses nothing, so every failure has one explanation.
"""

import datetime
import re
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import starmap, zip_longest
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables.batch import MICROSECONDS_PER_DAY, InputBatch, as_floats
from fitline.tables.formats.documents import count_byte, has_only
from fitline.tables.formats.ipc import STREAM_START, batch_sizes
from fitline.tables.formats.logical_types import EXTENSION_NAME
from fitline.tables.formats.raw import Request
from fitline.tables.parsing.cells import BLANKS, Missing, read_labels
from fitline.tables.parsing.dates import iso_timestamps
from fitline.tables.parsing.labels import label, spell
from fitline.tables.parsing.numerals import PLAIN
from fitline.tables.parsing.parser import marker_values
from fitline.tables.schema import ColumnFormat, ColumnType

_JSON_TYPES: dict[str, Any] = {
    "number": float | None,
    "boolean": bool | Literal[0, 1] | None,
    "category": str | None,
    "date": str | None,
}
_JSON_LISTS = {kind: list[each] for kind, each in _JSON_TYPES.items()}  # type: ignore[valid-type]
_ARROW_TYPES = {"number": pa.float64(), "boolean": pa.bool_(), "date": pa.timestamp("us")}
_LEVEL_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.float32(), pa.float64(), pa.bool_())
_LITERAL = Missing(literal=True)
_FEW_ROWS = 8
_FEW_VALUES = 32
_to_msgpack = msgspec.msgpack.encode
_names_a_binary_format = re.compile("parquet|arrow|spreadsheetml", re.IGNORECASE).search
_is_short_csv = re.compile(rb'(?:[^\0-\x1f"\x27;|]++(?:\r?\n|\Z)){2,3}').fullmatch
_is_plain = re.compile(PLAIN, re.ASCII).fullmatch
_is_day = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII).fullmatch
_is_instant = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-]\d\d:[0-5]\d)?)?", re.ASCII
).fullmatch
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_TRUTHS = {"true": True, "false": False}
_NUMPY_KINDS = {"number": "fiu", "boolean": "b", "date": ""}
_MAX_CSV_BYTES = 1 << 16


class _NotPlainError(Exception):
    """A column's values are not plainly of its type, so they are left to the general reader."""


class QuickReader:
    """Reads the columns of one model. `formats` are those that they had in training."""

    def __init__(self, request: Request, formats: Mapping[str, ColumnFormat]) -> None:
        self._limits = limits = request.limits
        self._kinds = kinds = dict(request.columns or {})
        self._is_row_major = not request.by_column
        self._required = frozenset(request.required)
        self._numbers = [name for name, kind in kinds.items() if kind != "category"]
        self._texts = [name for name, kind in kinds.items() if kind == "category"]
        self._max_rows = min(limits.max_rows, limits.max_batch_bytes // (8 * (len(kinds) + 1)))
        self._fields = {name: f"f{index}" for index, name in enumerate(kinds)}
        self._decode_rows = _row_decoder(self._fields, kinds)
        self._dates = [self._fields[name] for name, kind in kinds.items() if kind == "date"]
        self._is_packable = bool(self._numbers) and "date" not in kinds.values()
        are_numbers = all(kinds[name] == "number" for name in self._numbers)
        self._all_floats = are_numbers and pa.schema([(name, pa.float64()) for name in self._numbers])
        self._pack = struct.Struct(f"{len(self._numbers)}d").pack
        numbers = [self._fields[name] for name in self._numbers]
        self._numbers_of: Any = attrgetter(*numbers) if self._texts and numbers else msgspec.structs.astuple
        self._has_decimal_commas = any(format.decimal == "," for format in formats.values())
        self._markers = _markers([(kinds[name], formats.get(name)) for name in self._numbers])

    def read(self, body: bytes | Path, media_type: str | None) -> InputBatch | None:
        if isinstance(body, Path):
            # A large body is worth reading whole only if it is a JSON document, which has no pieces.
            with body.open("rb") as file:
                if file.read(1) not in b"{[ \n" or body.stat().st_size > self._limits.max_document_bytes // 4:
                    return None
            body = body.read_bytes()
        if body.startswith(STREAM_START):
            return self._from_arrow(body)
        if len(body) > self._limits.max_document_bytes or self._limits.max_json_depth < 3:
            return None
        if media_type and media_type != "application/json" and _names_a_binary_format(media_type):
            return None
        if body[:1] not in b"{[ \n":
            return self._from_short_csv(body)
        return self._from_typed_rows(body) or self._from_document(body)

    def from_columns(self, columns: Mapping[str, Any]) -> InputBatch | None:
        """From a list, a NumPy array or an Arrow array for each column."""
        lengths = set(map(len, columns.values()))
        return self._from_columns(columns, lengths.pop()) if len(lengths) == 1 else None

    def from_batch(self, batch: pa.RecordBatch, *, is_finite: bool = False) -> InputBatch | None:
        """From a record batch that has been validated. A stored one `is_finite`."""
        schema = batch.schema
        if self._all_floats and batch.num_rows and all(schema.get_field_index(name) >= 0 for name in self._texts):
            numeric = batch
            if schema != self._all_floats:
                numeric = batch.select([at for at in map(schema.get_field_index, self._numbers) if at >= 0])
            if numeric is batch or numeric.schema == self._all_floats:
                numbers = np.asarray(numeric.to_tensor(null_to_nan=True, row_major=self._is_row_major))
                if not is_finite and np.count_nonzero(np.isinf(numbers)):
                    return None
                return self._inputs(numbers, [batch[name] for name in self._texts])
        return self.from_columns(dict(zip(schema.names, batch.columns, strict=True)))

    def _inputs(self, numbers: NDArray[np.float64], texts: list[Any]) -> InputBatch | None:
        """Declines a number such as -999 that stood for a missing value in training, and text that is no level."""
        if self._markers and any(np.count_nonzero(numbers == row) for row in self._markers):
            return None
        try:
            return InputBatch(numbers, list(map(_levels, texts)) if texts else texts, {})
        except _NotPlainError:
            return None

    def _from_typed_rows(self, body: bytes) -> InputBatch | None:
        """Rows with just the model's columns, decoded and checked in one call."""
        if self._decode_rows is None:
            return None
        try:
            rows = self._decode_rows(body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        n_keys = 0
        if type(rows) is not list:
            rows = rows.rows
            n_keys = 1
        if not 0 < len(rows) <= self._max_rows or not has_only(body, n_keys + len(rows) * len(self._fields)):
            return None
        if len(rows) == 1 and self._dates:
            return self._from_dated_row(rows[0])
        if not self._is_packable:
            columns = zip(self._kinds, map(list, zip(*map(msgspec.structs.astuple, rows), strict=True)), strict=True)
            return self._from_columns(dict(columns), len(rows))
        texts = [list(map(attrgetter(self._fields[name]), rows)) for name in self._texts] if self._texts else []
        return self._inputs(self._packed(rows), texts)

    def _from_dated_row(self, row: Any) -> InputBatch | None:
        try:
            for field in self._dates:
                setattr(row, field, _days(getattr(row, field)))
        except _NotPlainError:
            return None
        return self._inputs(self._packed([row]), [[getattr(row, self._fields[name])] for name in self._texts])

    def _packed(self, rows: list[Any]) -> NDArray[np.float64]:
        """The numbers of decoded rows, of shape (rows, numbers)."""
        if len(rows) > _FEW_ROWS and len(self._numbers) > 1:
            try:
                packed = bytearray().join(starmap(self._pack, map(self._numbers_of, rows)))
                return np.frombuffer(packed).reshape(len(rows), -1)
            except struct.error:
                pass  # Some are null, which NumPy makes NaN.
        return np.array(list(map(self._numbers_of, rows)), np.float64).reshape(len(rows), -1)

    def _from_document(self, body: bytes) -> InputBatch | None:
        """Columns, and rows with more or fewer keys than the model has inputs."""
        try:
            document = orjson.loads(body)
        except orjson.JSONDecodeError:
            return None
        is_wrapped = type(document) is dict and len(document) == 1
        if is_wrapped and type(columns := document.get("columns")) is dict:
            is_flat = count_byte(body, b"[") == len(columns) and has_only(body, 1 + len(columns))
            is_sound = is_flat and set(map(type, columns.values())) == {list} and self._are_plain(columns)
            return self.from_columns(columns) if is_sound else None
        rows = document.get("rows") if is_wrapped else document
        if type(rows) is not list or set(map(type, rows)) != {dict} or count_byte(body, b"[") != 1:
            return None
        if len(rows) * len(self._kinds) > len(body):  # Rows that leave most keys out are more work than bytes.
            return None
        keys = set[str]().union(*rows)
        if not has_only(body, is_wrapped + sum(map(len, rows))) or not self._are_plain(keys):
            return None
        return self._from_columns(
            {name: [row.get(name) for row in rows] for name in self._kinds if name in keys}, len(rows)
        )

    def _from_short_csv(self, body: bytes) -> InputBatch | None:
        """One or two rows between commas: too few for a total, or for Arrow's parser to pay."""
        if len(body) > _MAX_CSV_BYTES or not self._numbers or self._has_decimal_commas or not _is_short_csv(body):
            return None
        try:
            names, *rows = (line.decode().split(",") for line in body.splitlines())
        except UnicodeDecodeError:
            return None
        if set(map(len, rows)) != {len(names)} or not self._are_plain(names):
            return None
        cells = dict(zip(names, zip(*rows, strict=True), strict=True))
        if not 1 < len(cells) == len(names) or not self._kinds.keys() <= cells.keys():
            return None
        try:
            columns = {name: [_plain_value(cell, kind) for cell in cells[name]] for name, kind in self._kinds.items()}
        except _NotPlainError:
            return None
        if inputs := self._from_columns(columns, len(rows)):
            inputs.lines = range(2, 2 + len(rows))
        return inputs

    def _from_arrow(self, body: bytes) -> InputBatch | None:
        # A cell takes at least a bit, unless columns share their bytes.
        most_rows = min(self._max_rows, len(body), 8 * len(body) // max(len(self._kinds), 1))
        # The schema comes first, after its length. An extension's values may mean something else than they seem to.
        if body.find(EXTENSION_NAME, 0, 8 + int.from_bytes(body[4:8], "little")) >= 0:
            return None
        buffer = pa.py_buffer(body)
        try:
            sizes = batch_sizes(buffer, is_file=False)
            if any(size.n_bytes for size in sizes) or sum(size.n_rows for size in sizes) > most_rows:
                return None
            table = pa.ipc.open_stream(buffer).read_all()
            table.validate(full=True)
            names = table.schema.names
            batches = (table if len(sizes) == 1 else table.combine_chunks()).to_batches()
        except (pa.ArrowException, OSError, ValueError):  # The ways in which PyArrow reports a damaged stream.
            return None
        if len(batches) != 1 or len(set(names)) < len(names) or not self._are_plain(names):
            return None
        return self.from_batch(batches[0])

    def _are_plain(self, names: Collection[str]) -> bool:
        """Whether no name is a padded or otherwise different spelling of one of the model's."""
        kinds = self._kinds
        return len(names) <= self._limits.max_columns and all(
            name in kinds or label(name) == name != "" for name in names
        )

    def _from_columns(self, columns: Mapping[str, Any], n_rows: int) -> InputBatch | None:
        if not self._required <= columns.keys() or n_rows > self._max_rows:
            return None
        absent = [None] * n_rows
        try:
            floats = [_floats(columns.get(name, absent), self._kinds[name]) for name in self._numbers]
        except (_NotPlainError, msgspec.ValidationError):
            return None
        numbers = np.empty((n_rows, len(floats)))
        for at, column in enumerate(floats):
            numbers[:, at] = column
        if np.count_nonzero(np.isinf(numbers)):
            return None
        return self._inputs(numbers, [columns.get(name, absent) for name in self._texts])


def _markers(columns: Sequence[tuple[ColumnType, ColumnFormat | None]]) -> list[NDArray[np.float64]]:
    """The values that stand for missing ones, as rows of shape (numbers,) that are filled up with NaN."""
    by_column = [marker_values(kind, format) if format else [] for kind, format in columns]
    return [np.array(row) for row in zip_longest(*by_column, fillvalue=np.nan)]


def _row_decoder(fields: Mapping[str, str], kinds: Mapping[str, str]) -> Callable[[bytes], Any] | None:
    """Decodes JSON rows of just these columns into structs. `fields` gives each column's attribute."""
    typed = [(fields[name], _JSON_TYPES[kind]) for name, kind in kinds.items()]
    renamed = {field: name for name, field in fields.items()}
    try:
        row = msgspec.defstruct("Row", typed, rename=renamed, forbid_unknown_fields=True, gc=False)
    except ValueError:  # A name holds a quote or a backslash, which msgspec cannot match.
        return None
    rows = list[row]  # type: ignore[valid-type]
    return msgspec.json.Decoder(msgspec.defstruct("Rows", [("rows", rows)], forbid_unknown_fields=True) | rows).decode


def _plain_value(cell: str, kind: str) -> object:
    """A CSV cell as JSON would have it."""
    if kind == "number" and _is_plain(cell):
        return float(cell)
    if kind == "boolean" and cell.lower() in _TRUTHS:
        return _TRUTHS[cell.lower()]
    if kind in ("number", "boolean") or label(cell).lower() in BLANKS:
        raise _NotPlainError
    return cell


def number_array(values: list[Any]) -> NDArray[np.float64]:
    """Decoded JSON numbers, with NaN for null. Raises msgspec.ValidationError for any other value."""
    if len(values) > _FEW_VALUES and type(values[0]) is float:
        # MessagePack writes a float as a tag and eight bytes, so this checks and converts four times faster than NumPy.
        try:
            packed = _to_msgpack(values)
        except (TypeError, OverflowError):  # Some value is of no type that MessagePack has, and so is no float.
            packed = b""
        n = len(values)
        start = 3 if n < 1 << 16 else 5
        if packed[start::9] == b"\xcb" * n:
            return np.ndarray(n, ">f8", packed, start + 1, 9).astype(np.float64)
    numbers = msgspec.convert(values, _JSON_LISTS["number"])
    try:
        return np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))
    except struct.error:  # Some are null.
        return np.array(numbers, np.float64)


def _floats(values: Any, kind: str) -> NDArray[np.float64] | Sequence[float | None]:
    """A number, boolean or date column as a model takes it."""
    if isinstance(values, list) and kind == "number":
        return number_array(values)
    if isinstance(values, list):
        checked: list[Any] = msgspec.convert(values, _JSON_LISTS[kind])
        if kind == "date" and len(checked) <= _FEW_ROWS and all(text and _is_day(text) for text in checked):
            return list(map(_days, checked))
        return _floats(pa.array(checked, pa.string()), kind) if kind == "date" else checked
    if isinstance(values, np.ndarray):
        if values.ndim != 1 or values.dtype.kind not in _NUMPY_KINDS[kind]:
            raise _NotPlainError
        return values
    if kind == "date" and values.type == pa.string():
        values = iso_timestamps(values)
    elif kind == "number" and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        values = values.cast(pa.float64(), safe=False)
    if values is None or values.type != _ARROW_TYPES[kind]:
        raise _NotPlainError
    return as_floats(values)


def _days(text: str | None) -> float:
    """Since 1970-01-01 UTC, from the usual forms of ISO 8601."""
    if not text or not _is_instant(text):
        raise _NotPlainError
    try:
        instant = datetime.datetime.fromisoformat(text)
    except ValueError:  # There is no such day.
        raise _NotPlainError from None
    return float((instant - (_EPOCH_IN_UTC if instant.tzinfo else _EPOCH)) // _MICROSECOND) / MICROSECONDS_PER_DAY


def _levels(values: Any) -> Sequence[str | None] | pa.Array:
    """A category as a model takes it."""
    if type(values) is list and len(values) == 1 and type(text := values[0]) is str and label(text) == text != "":
        return values
    if isinstance(values, pa.Array):
        return _arrow_levels(values)
    values = values.tolist() if isinstance(values, np.ndarray) else values
    try:
        distinct = set(values)
    except TypeError:  # Lists and objects have no hash.
        raise _NotPlainError from None
    distinct.discard(None)
    if all(type(value) is str and label(value) == value != "" for value in distinct):
        return values
    # Floats are left to the general reader, which still has the digits of integers too long for orjson.
    if not set(map(type, values)) <= {str, int, type(None)}:
        raise _NotPlainError
    spelt = {value: label(spell(value) or "") or None for value in distinct}
    return list(map(spelt.get, values))


def _arrow_levels(values: pa.Array) -> pa.Array:
    is_encoded = pa.types.is_dictionary(values.type)
    kind = values.type.value_type if is_encoded else values.type
    if kind not in _LEVEL_TYPES and not pa.types.is_integer(kind):
        raise _NotPlainError
    if pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type):
        values = values.cast(pa.string())
    distinct = values.dictionary if is_encoded else values.unique().drop_null()
    if len(distinct) <= 256 and all(type(text) is str and label(text) == text != "" for text in distinct.to_pylist()):
        return values
    if is_encoded:
        levels = read_labels(distinct, _LITERAL).dictionary_encode()
        return pa.DictionaryArray.from_arrays(levels.indices.take(values.indices), levels.dictionary)
    return read_labels(values, _LITERAL)
