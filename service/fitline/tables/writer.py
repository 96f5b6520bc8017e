"""Tables as answers: CSV that is safe to open in a spreadsheet, and Arrow."""

import io
import re

import pyarrow as pa
from pyarrow import csv

from fitline.tables import compute as pc

_QUOTED_OR_EMPTY_LINE = re.compile(rb'("(?:[^"]|"")*+")|(?<=\n)(?=\n)')
# Left out, they would be read from the environment on every call.
_IPC_OPTIONS = pa.ipc.IpcWriteOptions()
_MANY_ROWS = 1 << 16
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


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


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), column, None)
    if pa.types.is_timestamp(column.type):
        return iso_dates(column)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column
    return _defused(column.cast(pa.string()))


def _defused(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _FORMULA, r"'\1", max_replacements=1)
