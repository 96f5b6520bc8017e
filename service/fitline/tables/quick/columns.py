"""One column as a model takes it, where its values are plainly of its type."""

import datetime
import re
import struct
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.tables.batch import MICROSECONDS_PER_DAY, as_floats
from fitline.tables.parsing.cells import BLANKS, Missing, read_labels
from fitline.tables.parsing.dates import iso_timestamps
from fitline.tables.parsing.labels import label, spell
from fitline.tables.parsing.numerals import PLAIN

JSON_TYPES: dict[str, Any] = {
    "number": float | None,
    "boolean": bool | Literal[0, 1] | None,
    "category": str | None,
    "date": str | None,
}
_JSON_LISTS = {kind: list[each] for kind, each in JSON_TYPES.items()}  # type: ignore[valid-type]
_ARROW_TYPES = {"number": pa.float64(), "boolean": pa.bool_(), "date": pa.timestamp("us")}
_LEVEL_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.float32(), pa.float64(), pa.bool_())
_LITERAL = Missing(literal=True)
_FEW_ROWS = 8
_FEW_VALUES = 32
_FLOAT_TAG = 0xCB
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


class NotPlainError(Exception):
    """A column's values are not plainly of its type, so they are left to the general reader."""


def csv_value(cell: str, kind: str) -> object:
    """A CSV cell as JSON would have it."""
    if kind == "number" and _is_plain(cell):
        return float(cell)
    if kind == "boolean" and cell.lower() in _TRUTHS:
        return _TRUTHS[cell.lower()]
    if kind in ("number", "boolean") or label(cell).lower() in BLANKS:
        raise NotPlainError
    return cell


def float_matrix(lists: Sequence[Sequence[Any]]) -> NDArray[np.float64] | None:
    """Equally long lists as the rows of a read-only, big-endian array. None unless every value is a float.

    MessagePack writes a float as a tag and eight bytes, so this checks and converts four times faster than NumPy.
    """
    shape = len(lists), len(lists[0])
    if shape[0] * shape[1] <= _FEW_VALUES or type(lists[0][0]) is not float:
        return None
    try:
        packed = msgspec.msgpack.encode(lists)
    except (TypeError, OverflowError):  # Some value is of no type that MessagePack has, and so is no float.
        return None
    outer, inner = (1 if length < 1 << 4 else 3 if length < 1 << 16 else 5 for length in shape)
    strides = inner + 9 * shape[1], 9
    if len(packed) != outer + shape[0] * strides[0]:
        return None
    if np.count_nonzero(np.ndarray(shape, np.uint8, packed, outer + inner, strides) != _FLOAT_TAG):
        return None
    return np.ndarray(shape, ">f8", packed, outer + inner + 1, strides)


def number_array(values: list[Any]) -> NDArray[np.float64]:
    """Decoded JSON numbers, with NaN for null. Raises msgspec.ValidationError for any other value."""
    if values and (floats := float_matrix([values])) is not None:
        return floats.ravel().astype(np.float64)
    numbers = msgspec.convert(values, _JSON_LISTS["number"])
    try:
        return np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))
    except struct.error:  # Some are null.
        return np.array(numbers, np.float64)


def plain_floats(values: Any, kind: str) -> NDArray[np.float64] | Sequence[float | None]:
    """A number, boolean or date column as a model takes it."""
    if isinstance(values, list) and kind == "number":
        return number_array(values)
    if isinstance(values, list):
        checked: list[Any] = msgspec.convert(values, _JSON_LISTS[kind])
        if kind == "date" and len(checked) <= _FEW_ROWS and all(text and _is_day(text) for text in checked):
            return list(map(iso_days, checked))
        return plain_floats(pa.array(checked, pa.string()), kind) if kind == "date" else checked
    if isinstance(values, np.ndarray):
        if values.ndim != 1 or values.dtype.kind not in _NUMPY_KINDS[kind]:
            raise NotPlainError
        return values
    if kind == "date" and values.type == pa.string():
        values = iso_timestamps(values)
    elif kind == "number" and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        values = values.cast(pa.float64(), safe=False)
    if values is None or values.type != _ARROW_TYPES[kind]:
        raise NotPlainError
    return as_floats(values)


def iso_days(text: str | None) -> float:
    """Since 1970-01-01 UTC, from the usual forms of ISO 8601."""
    if not text or not _is_instant(text):
        raise NotPlainError
    try:
        instant = datetime.datetime.fromisoformat(text)
    except ValueError:  # There is no such day.
        raise NotPlainError from None
    return float((instant - (_EPOCH_IN_UTC if instant.tzinfo else _EPOCH)) // _MICROSECOND) / MICROSECONDS_PER_DAY


def plain_levels(values: Any) -> Sequence[str | None] | pa.Array:
    """A category as a model takes it."""
    if type(values) is list and len(values) == 1 and type(text := values[0]) is str and label(text) == text != "":
        return values
    if isinstance(values, pa.Array):
        return _arrow_levels(values)
    values = values.tolist() if isinstance(values, np.ndarray) else values
    try:
        distinct = set(values)
    except TypeError:  # Lists and objects have no hash.
        raise NotPlainError from None
    distinct.discard(None)
    if all(type(value) is str and label(value) == value != "" for value in distinct):
        return values
    # Floats are left to the general reader, which still has the digits of integers too long for orjson.
    if not set(map(type, values)) <= {str, int, type(None)}:
        raise NotPlainError
    spelt = {value: label(spell(value) or "") or None for value in distinct}
    return list(map(spelt.get, values))


def _arrow_levels(values: pa.Array) -> pa.Array:
    is_encoded = pa.types.is_dictionary(values.type)
    kind = values.type.value_type if is_encoded else values.type
    if kind not in _LEVEL_TYPES and not pa.types.is_integer(kind):
        raise NotPlainError
    if pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type):
        values = values.cast(pa.string())
    distinct = values.dictionary if is_encoded else values.unique().drop_null()
    if len(distinct) <= 256 and all(type(text) is str and label(text) == text != "" for text in distinct.to_pylist()):
        return values
    if is_encoded:
        levels = read_labels(distinct, _LITERAL).dictionary_encode()
        return pa.DictionaryArray.from_arrays(levels.indices.take(values.indices), levels.dictionary)
    return read_labels(values, _LITERAL)
