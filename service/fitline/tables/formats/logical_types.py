"""Types whose stored values are not what they mean: a pandas Period is stored as a count, and a UUID as bytes."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import InvalidError

EXTENSION_NAME = b"ARROW:extension:name"
# Arrow has no type for Parquet's INTERVAL, so such a field is marked as if it had this extension.
PARQUET_INTERVAL = "parquet.interval"

Parameters = Mapping[str, Any]

_DAY = 86_400
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# The frequencies of periods. The single capitals A, H, T, S, L, U and N are those of pandas before 2.2.
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_SECONDS_IN = {"D": _DAY, "h": 3600, "H": 3600, "min": 60, "T": 60}
_TICKS = {"s": "s", "S": "s", "ms": "ms", "L": "ms", "us": "us", "U": "us", "ns": "ns", "N": "ns"}
# So many minutes, or anything longer, lie beyond the year 9999, and so many years still fit 64 bits as seconds.
_MOST_PERIODS = 10**10


def interpreted(column: pa.Array, field: pa.Field) -> pa.Array:
    """What the values mean, in one of Arrow's plain types. Of a dictionary, this takes the values and not the codes."""
    kind = value_type(field.type)
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    name, parameters = _extension(field)
    if name in _EXTENSIONS:
        storage, convert = _EXTENSIONS[name]
        return convert(column, parameters) if storage(column.type) else as_unusable(column)
    if pa.types.is_duration(kind):
        # Parquet has no durations, and PyArrow does not always restore them.
        return column.view(kind)
    if pa.types.is_time(column.type):
        ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
        return ticks.cast(pa.int64()).view(pa.duration(column.type.unit))
    if pa.types.is_interval(column.type):
        months, days, nanoseconds = _parts(column, "i4,i4,i8")
        return _with_nulls(_seconds(months, days) + nanoseconds / 1e9, column)
    return column


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    """Older writers of Parquet do not mark their text, so bytes count too."""
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def as_unusable(column: pa.Array) -> pa.Array:
    """A nested column, which no model takes."""
    return pa.StructArray.from_arrays([column], ["bytes"], mask=column.is_null())


def unsupported(what: str, error: pa.ArrowNotImplementedError) -> InvalidError:
    """For a sound file that PyArrow cannot open, as one with polars' Int128."""
    detail = f"{what} has a type or encoding that cannot be read: {str(error)[:200].strip().rstrip('.')}."
    return InvalidError("unsupported_format", f"{detail} Cast such columns to a plainer type, or leave them out.")


def _extension(field: pa.Field) -> tuple[str, Parameters]:
    """PyArrow makes a type of an extension that this process has registered, and leaves any other in the metadata."""
    kind = value_type(field.type)
    metadata = field.metadata or {}
    if isinstance(kind, pa.OpaqueType):
        return kind.extension_name, {"type_name": kind.type_name}
    if isinstance(kind, pa.BaseExtensionType):
        name = kind.extension_name
        written = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
    else:
        name = metadata.get(EXTENSION_NAME, b"").decode(errors="replace")
        written = metadata.get(b"ARROW:extension:metadata", b"")
    try:
        return name, dict(orjson.loads(written)) if written else {}
    except (TypeError, ValueError):
        return name, {}


def _period_starts(column: pa.Array, parameters: Parameters) -> pa.Array:
    """pandas counts periods from the one that holds 1970-01-01. A frequency's suffix says where each one ends."""
    unit, _, end = re.sub(r"^\d+", "", str(parameters.get("freq"))).partition("-")
    if unit in _TICKS:
        return column.view(pa.timestamp(_TICKS[unit]))
    counts = column.fill_null(0).to_numpy().clip(-_MOST_PERIODS, _MOST_PERIODS)
    if unit in _MONTHS_IN and (end or "DEC") in _MONTHS:
        months = _MONTHS_IN[unit] * counts + _MONTHS.index(end or "DEC") - 11
        seconds = months.astype("datetime64[M]").astype("datetime64[s]").view(np.int64)
    elif unit == "W" and end in _WEEKDAYS:
        seconds = _DAY * (7 * counts + _WEEKDAYS.index(end) - 10)
    elif unit == "B":
        weeks, weekday = np.divmod(counts + 3, 5)  # 1970 began on a Thursday.
        seconds = _DAY * (7 * weeks + weekday - 3)
    elif unit in _SECONDS_IN:
        seconds = _SECONDS_IN[unit] * counts
    else:
        return as_unusable(column)
    return _with_nulls(seconds, column).view(pa.timestamp("s"))


def _interval_labels(column: pa.Array, parameters: Parameters) -> pa.Array:
    """As pandas prints the bins of `cut`, such as `(0, 2]`."""
    opening = "[" if parameters.get("closed") in ("left", "both") else "("
    closing = "]" if parameters.get("closed") in ("right", "both") else ")"
    texts = [ends and f"{opening}{ends['left']}, {ends['right']}{closing}" for ends in column.to_pylist()]
    return pa.array(texts, pa.string())


def _has_two_ends(kind: pa.DataType) -> bool:
    is_pair = pa.types.is_struct(kind) and [end.name for end in kind] == ["left", "right"]
    return is_pair and all(pa.types.is_primitive(end.type) for end in kind)


def _uuid_texts(column: pa.Array, _: Parameters) -> pa.Array:
    digits = np.frombuffer(_rows(column, "V16").tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    texts = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    return _with_nulls(texts.view("S36").ravel(), column).cast(pa.string())


def _parquet_interval_seconds(column: pa.Array, _: Parameters) -> pa.Array:
    months, days, milliseconds = _parts(column, "<u4,<u4,<u4")
    return _with_nulls(_seconds(months, days) + milliseconds / 1e3, column)


def _seconds(months: NDArray[np.float64], days: NDArray[np.float64]) -> NDArray[np.float64]:
    """As DuckDB's `epoch` has it: a year is 365.25 days, and any further month is 30."""
    years = np.trunc(months / 12)
    seconds: NDArray[np.float64] = _DAY * (365.25 * years + 30 * (months - 12 * years) + days)
    return seconds


def _opaque(column: pa.Array, parameters: Parameters) -> pa.Array:
    """A database's own type. DuckDB's HUGEINT, which every sum of integers is, has the layout of a decimal."""
    if parameters.get("type_name") == "hugeint" and column.type == pa.binary(16):
        return column.view(pa.decimal128(38, 0))
    return column if column.type in (pa.string(), pa.large_string()) else as_unusable(column)


def _rows(column: pa.Array, layout: str) -> NDArray[Any]:
    return np.frombuffer(column.buffers()[1] or b"", layout, column.offset + len(column))[column.offset :]


def _parts(column: pa.Array, layout: str) -> list[NDArray[np.float64]]:
    rows = _rows(column, layout)
    return [rows[name].astype(np.float64) for name in rows.dtype.names or ()]


def _with_nulls(values: NDArray[Any], column: pa.Array) -> pa.Array:
    return pa.array(values, mask=column.is_null().to_numpy(zero_copy_only=False))


# For each extension: whether a type can be its storage, and what its values mean.
_EXTENSIONS: dict[str, tuple[Callable[[pa.DataType], bool], Callable[[pa.Array, Parameters], pa.Array]]] = {
    "pandas.period": (pa.types.is_int64, _period_starts),
    "pandas.interval": (_has_two_ends, _interval_labels),
    "arrow.uuid": (pa.binary(16).equals, _uuid_texts),
    "arrow.bool8": (pa.types.is_int8, lambda column, _: column.cast(pa.bool_())),
    "arrow.opaque": (lambda _: True, _opaque),
    PARQUET_INTERVAL: (pa.binary(12).equals, _parquet_interval_seconds),
}
