"""Tables as answers: CSV that is safe to open in a spreadsheet, and Arrow."""

import io
import re
from contextlib import suppress

import msgspec
import numpy as np
import orjson
import pyarrow as pa
from pyarrow import csv

from fitline.errors import InvalidError, quoted
from fitline.tables import compute as pc

_QUOTED_OR_EMPTY_LINE = re.compile(rb'("(?:[^"]|"")*+")|(?<=\n)(?=\n)')
# Left out, they would be read from the environment on every call.
_IPC_OPTIONS = pa.ipc.IpcWriteOptions()
_MANY_ROWS = 1 << 16
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_NEGATIVE_NUMBER = r"^ *-[$€£¥]?[0-9][0-9., ]*(?:[eE][+-]?[0-9]+)?[%$€£¥]?$"
# Arrow's marker for the end of a stream.
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def to_csv(table: pa.Table) -> bytes:
    """UTF-8, with numbers that round-trip. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    names = _defused(pa.array(table.column_names, pa.string())).to_pylist()
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.table([_for_csv(column) for column in table.columns], names=names), sink)
    written = bytes(sink.getvalue().to_pybytes())
    if table.num_columns > 1 or b"\n\n" not in written:
        return written
    # Most readers skip an empty line, which would shift the rows after it.
    return _QUOTED_OR_EMPTY_LINE.sub(lambda found: found[1] or b'""', written)


def csv_rows(table: pa.Table) -> bytes:
    """`to_csv` without the header, for a further part of a table."""
    return _plain_floats(table) or to_csv(table)[len(to_csv(table.slice(0, 0))) :]


def _plain_floats(table: pa.Table) -> bytes | None:
    """Finite floats, in a third of Arrow's time. The digits are the same, though exponents start at other sizes."""
    if set(table.schema.types) != {pa.float64()} or not len(table):
        return None
    values = np.column_stack([column.to_numpy() for column in table.columns]).ravel()
    if not np.isfinite(values).all():
        return None
    codes = np.frombuffer(orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)[1:].copy()
    codes[-1] = ord(",")  # In place of the closing bracket, so that a comma follows each value.
    codes[np.flatnonzero(codes == ord(","))[table.num_columns - 1 :: table.num_columns]] = ord("\n")
    lines = codes.tobytes()
    return lines.replace(b".0\n", b"\n").replace(b".0,", b",") if (values == np.rint(values)).any() else lines


def arrow_rows(table: pa.Table) -> bytes:
    """The record batches of an Arrow stream, which go between its schema and END_OF_STREAM. It has no dictionaries."""
    return b"".join(batch.serialize() for batch in table.to_batches() if batch.num_rows)


def to_arrow(table: pa.Table) -> bytes:
    """An Arrow IPC stream."""
    # BytesIO hands its bytes over without a copy, but each write to it is a call into Python.
    sink = io.BytesIO() if table.num_rows > _MANY_ROWS else pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_IPC_OPTIONS) as stream:
        stream.write_table(table, _MANY_ROWS)
    return bytes(sink.getvalue())


def iso_dates(timestamps: pa.Array) -> pa.Array:
    """UTC timestamps as `2024-01-10` at midnight, and otherwise as `2024-01-10T09:30:00Z`."""
    texts = pc.replace_substring_regex(timestamps.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    return pc.replace_substring_regex(texts, r" (.+)$", r"T\1Z")


def as_plain(column: pa.Array) -> pa.Array:
    """A column of any type as numbers, booleans or text. What is nested becomes JSON."""
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column
    if pa.types.is_timestamp(kind):
        return iso_dates(column.cast(pa.timestamp(kind.unit)))
    if not isinstance(kind, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.string())
    try:
        values = msgspec.to_builtins(column.to_pylist(), enc_hook=str)
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise InvalidError(
            "column_unusable", f"A column of type {quoted(str(kind))} cannot be written as text."
        ) from error
    texts = [each if each is None or type(each) is str else msgspec.json.encode(each).decode() for each in values]
    return pa.array(texts, pa.string())


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float32()) if column.type == pa.float16() else column
        return pc.if_else(pc.is_finite(column), column, None)
    plain = as_plain(column)
    return _defused(plain) if plain.type == pa.string() else plain


def _defused(texts: pa.Array) -> pa.Array:
    """A negative number is no formula, and stays as it is."""
    is_formula = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _NEGATIVE_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
