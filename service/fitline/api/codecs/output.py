"""Encoding an answer: whole in memory, or, where it is given a `spool`, some rows at a time into that file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from fitline.api.codecs import media_types
from fitline.arrays import Floats
from fitline.tables import writer

_CHUNK_VALUES = 1 << 18


def as_json(document: dict[str, Any], spool: Path | None) -> bytes | Path:
    """The document may hold one-dimensional NumPy arrays, whose NaN becomes null."""
    if spool is None:
        return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    return _appended(spool, json_chunks(document))


def as_table(table: pa.Table, media_type: str, spool: Path | None) -> bytes | Path:
    """As CSV or Arrow."""
    if spool is None:
        return writer.to_csv(table) if media_type == media_types.CSV else writer.to_arrow(table)
    n_rows = max(_CHUNK_VALUES // table.num_columns, 1)
    if media_type == media_types.CSV:
        return _appended(spool, _csv_chunks(table, n_rows))
    with spool.open("wb") as file, pa.ipc.new_stream(file, table.schema) as stream:
        stream.write_table(table, n_rows)
    return spool


def with_arrays(content: bytes | Path, arrays: Iterable[Floats]) -> bytes | Path:
    """The content, followed by each array's little-endian bytes."""
    blocks = (np.ascontiguousarray(array, "<f8").data for array in arrays)
    return b"".join([content, *blocks]) if isinstance(content, bytes) else _appended(content, blocks)


def size_of(content: bytes | Path) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _appended(path: Path, chunks: Iterable[bytes | memoryview]) -> Path:
    with path.open("ab") as file:
        file.writelines(chunks)
    return path


def json_chunks(value: object) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        for index, (key, item) in enumerate(value.items()):
            yield (b"," if index else b"") + orjson.dumps(key) + b":"
            yield from json_chunks(item)
        yield b"}"
    elif isinstance(value, list):
        yield b"["
        for index, item in enumerate(value):
            yield b"," if index else b""
            yield from json_chunks(item)
        yield b"]"
    elif isinstance(value, np.ndarray):
        yield b"["
        for start in range(0, len(value), _CHUNK_VALUES):
            yield b"," if start else b""
            yield orjson.dumps(value[start : start + _CHUNK_VALUES], option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        yield b"]"
    else:
        yield orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _csv_chunks(table: pa.Table, n_rows: int) -> Iterator[bytes]:
    yield writer.to_csv(table.slice(0, 0))
    for start in range(0, table.num_rows, n_rows):
        yield writer.csv_rows(table.slice(start, n_rows))
