"""From an upload to a stored dataset."""

from pathlib import Path

import orjson
import pyarrow as pa
from pyarrow import csv

from fitline.errors import InvalidError
from fitline.limits import Limits
from fitline.tables.options import Reading, ReadOptions
from fitline.tables.schema import ColumnType, Summary
from fitline.tables.storing import DatasetWriter

STORED = {"number": pa.float64(), "category": pa.string(), "boolean": pa.bool_(), "date": pa.timestamp("us")}


class Ingested(Summary):
    reading: Reading


def decode(data: bytes) -> tuple[pa.Table, Reading]:
    try:
        if data.startswith(b"\xff\xff\xff\xff"):
            return pa.ipc.open_stream(data).read_all(), Reading(format="arrow")
        if data.lstrip()[:1] not in (b"{", b"["):
            options = csv.ConvertOptions(strings_can_be_null=True)
            return csv.read_csv(pa.BufferReader(data), convert_options=options), Reading(format="csv")
        document = orjson.loads(data)
        if "columns" in document:
            return pa.table(document["columns"]), Reading(format="json")
        rows = document["rows"] if isinstance(document, dict) else document
        return pa.Table.from_struct_array(pa.array(rows)), Reading(format="json")
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidError("malformed_table", f"The table cannot be read: {error}") from error


def _type_of(kind: pa.DataType) -> ColumnType:
    if pa.types.is_temporal(kind):
        return "date"
    return "boolean" if kind == pa.bool_() else "category" if kind == pa.string() else "number"


def ingest(body: Path, media_type: str | None, options: ReadOptions, destination: Path, limits: Limits) -> Ingested:
    table, reading = decode(body.read_bytes())
    if not table.num_rows:
        raise InvalidError("empty_table", "The table has no rows.")
    types = {field.name: _type_of(field.type) for field in table.schema}
    with DatasetWriter(destination, types) as writer:
        writer.write([table[name].combine_chunks().cast(STORED[kind]) for name, kind in types.items()])
    return Ingested(n_rows=writer.n_rows, columns=[each.column() for each in writer.summarisers], reading=reading)
