"""A table as a request's body: a file as it is, and a table in memory as Arrow, a chunk at a time."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, runtime_checkable

from fitline.client.deferred import pa
from fitline.client.options import as_json
from fitline.client.tables import Table, to_arrow
from fitline.limits import MIB

JSON = "application/json"
ARROW = "application/vnd.apache.arrow.stream"

File = str | os.PathLike[str] | bytes | BinaryIO

# httpcore copies what is left of a chunk after each partial write, so one huge chunk takes quadratic time.
_CHUNK_BYTES = MIB
_BATCH_BYTES = 32 * MIB
_BATCH_ROWS = 65_536
_FEW_ROWS = 16
_PLAIN = (float, int, str, bool, type(None))


class RequestBody(NamedTuple):
    """Its content can be sent again, unless that is an iterator."""

    content: bytes | Iterable[bytes]
    headers: dict[str, str]


class _Repeatable:
    """Chunks that come from `begun` the first time, and from `again` after that."""

    def __init__(self, begun: Iterator[bytes], again: Callable[[], Iterator[bytes]]) -> None:
        self._begun = [begun]
        self._again = again

    def __iter__(self) -> Iterator[bytes]:
        return self._begun.pop() if self._begun else self._again()


@runtime_checkable
class Exportable(Protocol):
    """A model of the library's, which the client does not import."""

    def export(self) -> bytes: ...


Importable = File | Mapping[str, Any] | Exportable


def body_of(table: Table) -> RequestBody:
    if is_file(table):
        again = _rereading(table)
        chunks = file_chunks(table)
        media_type = media_type_of(table)
    elif document := few_rows(table):
        return RequestBody(document, {"Content-Type": JSON})
    else:
        again = partial(_arrow_chunks, to_arrow(table))
        chunks = again()
        media_type = ARROW
    # A body that comes whole takes the service's quickest route.
    first = list(islice(chunks, 2))
    headers = {"Content-Type": media_type}
    if len(first) < 2:
        return RequestBody(b"".join(first), headers)
    return RequestBody(_Repeatable(chain(first, chunks), again) if again else chain(first, chunks), headers)


def _rereading(file: File) -> Callable[[], Iterator[bytes]] | None:
    """A function that gives a file's chunks again, from where it stands now. A pipe has none."""
    if isinstance(file, str | os.PathLike):
        return partial(file_chunks, file) if Path(file).expanduser().is_file() else None
    if isinstance(file, bytes):
        return partial(file_chunks, file)
    if not (hasattr(file, "seekable") and file.seekable()):
        return None
    start = file.tell()

    def again() -> Iterator[bytes]:
        file.seek(start)
        return file_chunks(file)

    return again


def model_document(model: Importable) -> File:
    """The JSON that an import takes, as a file."""
    if isinstance(model, Mapping):
        # A pandas Series of coefficients has their names in its index.
        return as_json({key: dict(value) if hasattr(value, "keys") else value for key, value in model.items()})
    if isinstance(model, Exportable):
        return model.export()
    if not is_file(model):
        raise TypeError(f"A {type(model).__name__} is no model. Give a LinearModel, its export, or a dict.")
    return model


def is_file(table: Table) -> bool:
    # A pandas frame has each of its columns as an attribute, and one may be named `read`.
    return isinstance(table, str | os.PathLike | bytes) or callable(getattr(table, "read", None))


def media_type_of(file: File) -> str:
    """The service tells a file's format from its bytes, but one JSON Lines row looks like any JSON."""
    is_json_lines = isinstance(file, str | os.PathLike) and {".jsonl", ".ndjson"} & set(Path(file).suffixes)
    return "application/jsonl" if is_json_lines else "application/octet-stream"


def few_rows(table: Table) -> bytes | None:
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


def file_chunks(file: File) -> Iterator[bytes]:
    if isinstance(file, str | os.PathLike):
        with Path(file).expanduser().open("rb") as opened:
            yield from _read_chunks(opened)
    else:
        yield from _read_chunks(io.BytesIO(file) if isinstance(file, bytes) else file)


def _read_chunks(file: BinaryIO) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        if not isinstance(chunk, bytes):
            raise TypeError("Open the file in binary mode, or give its path.")
        yield chunk


def _arrow_chunks(table: pa.Table) -> Iterator[bytes]:
    rows = _BATCH_BYTES * table.num_rows // max(table.get_total_buffer_size(), 1)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        for batch in table.to_batches(min(max(rows, 1024), _BATCH_ROWS)):
            writer.write_batch(batch)
            if sink.tell() >= _CHUNK_BYTES:
                yield from _drained(sink)
    yield from _drained(sink)


def _drained(sink: io.BytesIO) -> Iterator[bytes]:
    """What has been written since the last time. The sink keeps its memory for the next batch."""
    size = sink.tell()
    sink.seek(0)
    while left := size - sink.tell():
        yield sink.read(min(left, _CHUNK_BYTES))
    sink.seek(0)
