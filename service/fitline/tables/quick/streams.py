"""A short Arrow stream as one record batch. Applications send the same schema each time, so it is read once."""

import struct
from functools import lru_cache

import pyarrow as pa

from fitline.limits import MIB
from fitline.tables.formats.ipc import message_size
from fitline.tables.formats.logical_types import EXTENSION_NAME

_MAX_SCHEMA_BYTES = MIB


def only_batch(body: bytes, most_rows: int) -> tuple[pa.RecordBatch, list[str]] | None:
    """The validated rows and their columns' names. None for a stream that is empty, long, compressed or damaged."""
    # The schema comes first, after a marker and its length.
    end = 8 + int.from_bytes(body[4:8], "little")
    buffer = pa.py_buffer(body)
    try:
        if end > _MAX_SCHEMA_BYTES or (head := _plain_schema(body[:end])) is None:
            return None
        schema, names = head
        messages = list(pa.ipc.MessageReader.open_stream(buffer.slice(end)))
        sizes = list(map(message_size, messages))
        if any(size.n_bytes for size in sizes) or not 0 < sum(size.n_rows for size in sizes) <= most_rows:
            return None
        if len(messages) == 1:
            batch = pa.ipc.read_record_batch(messages[0], schema)
            batch.validate(full=True)
        else:
            table = pa.ipc.open_stream(buffer).read_all()
            table.validate(full=True)
            (batch,) = table.combine_chunks().to_batches()
    except (pa.ArrowException, OSError, ValueError, EOFError, struct.error):  # The ways in which damage shows.
        return None
    return batch, names


@lru_cache(maxsize=16)
def _plain_schema(message: bytes) -> tuple[pa.Schema, list[str]] | None:
    """None where names repeat, bytes are in another order than ours, or an extension gives values another meaning."""
    if EXTENSION_NAME in message:
        return None
    schema = pa.ipc.read_schema(pa.py_buffer(message))
    names = schema.names
    return (schema, names) if len(set(names)) == len(names) and schema == pa.schema(list(schema)) else None
