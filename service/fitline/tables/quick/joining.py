"""Short chunks of a columnar table as longer ones, since each costs as much to predict as some thousand rows."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from fitline.limits import MIB
from fitline.tables.formats.raw import Chunk
from fitline.tables.quick.columns import NotPlainError

_JOINED_ROWS = 4096
_JOINED_BYTES = MIB


def joined(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    run: list[Chunk] = []
    n_rows = n_bytes = 0
    for chunk in chunks:
        run.append(chunk)
        n_rows += len(chunk)
        if n_rows < _JOINED_ROWS:
            n_bytes += _size(chunk.columns)
        if n_rows >= _JOINED_ROWS or n_bytes >= _JOINED_BYTES:
            yield _as_one(run, n_rows)
            run = []
            n_rows = n_bytes = 0
    if run:
        yield _as_one(run, n_rows)


def _size(columns: Mapping[str, pa.Array]) -> int:
    return sum(column.nbytes for column in columns.values())


def _as_one(run: list[Chunk], n_rows: int) -> Chunk:
    first = run[0]
    if len(run) == 1:
        return first
    try:
        columns = {name: pa.concat_arrays([chunk.columns[name] for chunk in run]) for name in first.columns}
        sent = {name: pa.concat_arrays([chunk.sent[name] for chunk in run]) for name in first.sent}
    except pa.ArrowInvalid:  # One has another type, as where a date lies beyond the year 9999.
        raise NotPlainError from None
    return Chunk(columns, range(first.numbers[0], first.numbers[0] + n_rows), sent=sent)
