"""A table as a request's body: a file as it is, and a table in memory as Arrow, a piece at a time."""

import io
import json
import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from fitline.client.frames import to_arrow
from fitline.limits import MIB

JSON = "application/json"
ARROW = "application/vnd.apache.arrow.stream"

File = str | os.PathLike[str] | bytes | BinaryIO

# httpcore copies what is left of a piece after each partial write, so one huge piece takes quadratic time.
_PIECE_BYTES = MIB
_BATCH_BYTES = 32 * MIB
_BATCH_ROWS = 65_536
_FEW_ROWS = 16
_PLAIN = (float, int, str, bool, type(None))


class Body(NamedTuple):
    content: bytes | Iterator[bytes]
    headers: dict[str, str]


def body_of(table: Any) -> Body:
    # The service tells a file's format from its bytes, but one JSON Lines row looks like any JSON.
    media_type = "application/octet-stream"
    if isinstance(table, str | os.PathLike):
        pieces = _path_pieces(path := Path(table).expanduser())
        media_type = "application/jsonl" if {".jsonl", ".ndjson"} & set(path.suffixes) else media_type
    elif isinstance(table, bytes):
        pieces = _file_pieces(io.BytesIO(table))
    elif hasattr(table, "read"):
        pieces = _file_pieces(table)
    elif document := _few_rows(table):
        return Body(document, {"Content-Type": JSON})
    else:
        pieces, media_type = _arrow_pieces(to_arrow(table)), ARROW
    # A body that comes whole takes the service's quickest route.
    first = list(islice(pieces, 2))
    return Body(chain(first, pieces) if len(first) > 1 else b"".join(first), {"Content-Type": media_type})


def _few_rows(table: Any) -> bytes | None:
    """A few rows of plain values as JSON, which for them is quicker at both ends."""
    rows = [table] if type(table) is dict else table
    if type(rows) is not list or not 0 < len(rows) <= _FEW_ROWS or any(type(row) is not dict for row in rows):
        return None
    if not all(type(value) in _PLAIN for row in rows for value in row.values()):
        return None
    try:
        return json.dumps(rows, allow_nan=False).encode()
    except (TypeError, ValueError):
        return None


def _path_pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from _file_pieces(file)


def _file_pieces(file: BinaryIO) -> Iterator[bytes]:
    while piece := file.read(_PIECE_BYTES):
        if not isinstance(piece, bytes):
            raise TypeError("Open the file in binary mode, or give its path.")
        yield piece


def _arrow_pieces(table: pa.Table) -> Iterator[bytes]:
    rows = _BATCH_BYTES * table.num_rows // max(table.get_total_buffer_size(), 1)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        for batch in table.to_batches(min(max(rows, 1024), _BATCH_ROWS)):
            writer.write_batch(batch)
            if sink.tell() >= _PIECE_BYTES:
                yield from _drained(sink)
    yield from _drained(sink)


def _drained(sink: io.BytesIO) -> Iterator[bytes]:
    """What has been written since the last time. The sink keeps its memory for the next batch."""
    size = sink.tell()
    sink.seek(0)
    while left := size - sink.tell():
        yield sink.read(min(left, _PIECE_BYTES))
    sink.seek(0)
