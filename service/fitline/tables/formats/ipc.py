"""The sizes that Arrow IPC messages declare, read before any is decompressed. PyArrow has no call for this.

Field numbers are those of Message.fbs and File.fbs in the Arrow format.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

STREAM_START = b"\xff\xff\xff\xff"


class BatchSize(NamedTuple):
    """A dictionary has no rows. A batch that is not compressed is read in place, and has no bytes."""

    n_rows: int
    n_bytes: int
    is_dictionary: bool


def batch_sizes(buffer: pa.Buffer, *, is_file: bool) -> list[BatchSize]:
    return list(sizes_in_order(buffer, is_file=is_file))


def sizes_in_order(source: pa.Buffer | pa.NativeFile, *, is_file: bool) -> Iterator[BatchSize]:
    """A stream is read only as far as its sizes are asked for."""
    try:
        for message in _file_messages(source) if is_file else pa.ipc.MessageReader.open_stream(source):
            if message.type != "schema":
                yield message_size(message)
    except (struct.error, EOFError) as error:
        raise ValueError("a message points outside itself") from error


class _FlatBufferTable:
    """A FlatBuffers table."""

    def __init__(self, data: memoryview, pointer: int) -> None:
        self._data = data
        self._start = self._follow(pointer)
        self._offsets = self._start - self._read("<i", self._start)

    def locate(self, field: int) -> int:
        """Where a field lies; 0 if it is absent."""
        entry = 4 + 2 * field
        offset = self._read("<H", self._offsets + entry) if entry < self._read("<H", self._offsets) else 0
        return offset and self._start + offset

    def number(self, field: int) -> int:
        return (at := self.locate(field)) and self._read("<q", at)

    def table(self, field: int) -> "_FlatBufferTable":
        return _FlatBufferTable(self._data, self.locate(field))

    def structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        if not (at := self.locate(field)):
            return iter(())
        start = self._follow(at) + 4
        return struct.iter_unpack(
            layout, self._data[start : start + self._read("<I", start - 4) * struct.calcsize(layout)]
        )

    def _follow(self, pointer: int) -> int:
        return pointer + self._read("<I", pointer)

    def _read(self, layout: str, at: int) -> int:
        number: int = struct.unpack_from(layout, self._data, at)[0]
        return number


def _file_messages(buffer: pa.Buffer) -> Iterator[pa.Message]:
    data = memoryview(buffer)
    footer = _FlatBufferTable(data[-10 - struct.unpack_from("<i", data, len(data) - 10)[0] :], 0)
    for blocks in (2, 3):
        for (offset,) in footer.structs(blocks, "<q16x"):
            yield pa.ipc.read_message(buffer.slice(min(max(offset, 0), len(data))))


def message_size(message: pa.Message) -> BatchSize:
    """Raises struct.error where the message points outside itself."""
    header = _FlatBufferTable(memoryview(message.metadata), 0).table(2)
    is_dictionary = message.type == "dictionary"
    batch = header.table(1) if is_dictionary else header
    n_rows = 0 if is_dictionary else max(batch.number(0), 0)
    if not batch.locate(3):
        return BatchSize(n_rows, 0, is_dictionary)
    # Each compressed buffer starts with its full length.
    starts = (offset for offset, length in batch.structs(2, "<qq") if length)
    n_bytes = sum(max(struct.unpack_from("<q", message.body, start)[0], 0) for start in starts)
    return BatchSize(n_rows, n_bytes, is_dictionary)
