"""A table as a request's body: a file as it is, and anything else as Arrow, a piece at a time."""

import io
import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from fitline.client.frames import to_arrow
from fitline.limits import MIB

ARROW = "application/vnd.apache.arrow.stream"

File = str | os.PathLike[str] | bytes | BinaryIO

# httpcore copies what is left of a piece after each partial write, so one huge piece takes quadratic time.
_PIECE_BYTES = MIB
_BATCH_BYTES = 32 * MIB
_BATCH_ROWS = 65_536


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
    else:
        pieces, media_type = _arrow_pieces(to_arrow(table)), ARROW
    # A body that comes whole takes the service's quickest route.
    first = list(islice(pieces, 2))
    return Body(chain(first, pieces) if len(first) > 1 else b"".join(first), {"Content-Type": media_type})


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
