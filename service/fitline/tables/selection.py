"""Some of a dataset's rows as a dataset of their own, without a copy: each partition keeps one bit for each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Integers
from fitline.tables import compute as pc
from fitline.tables.source import Partition
from fitline.tables.storage.reading import without_dictionaries


@dataclass(frozen=True, eq=False)
class SelectedPartition:
    """The rows of a partition whose bits are set, lowest bit first. `offset` counts only selected rows."""

    whole: Partition
    bits: bytes
    offset: int

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        rows = _selected_rows(self.bits)
        start = 0
        for batch in self.whole.read(columns):
            first, last = rows.searchsorted([start, start + len(batch)])
            if first < last:
                yield _taken(batch, rows[first:last] - start)
            if last == len(rows):
                return
            start += len(batch)


def packed(selected: Flags) -> bytes:
    return np.packbits(selected, bitorder="little").tobytes()


def whole_partition(partition: object) -> object:
    return partition.whole if isinstance(partition, SelectedPartition) else partition


def row_numbers(partition: Partition, places: Integers) -> Integers:
    """The numbers in the whole dataset of a partition's rows, which `places` counts as its `offset` does."""
    if not isinstance(partition, SelectedPartition):
        return places
    return partition.whole.offset + _selected_rows(partition.bits)[places - partition.offset]


def take_rows(partitions: Sequence[Partition], names: list[str], rows: Integers) -> dict[str, pa.Array]:
    """These rows, which are in order, of each column."""
    taken = []
    for partition in partitions if names else ():
        offset = partition.offset
        for batch in partition.read(names):
            first, last = rows.searchsorted([offset, offset + batch.num_rows])
            taken.append(
                batch if len(rows) == batch.num_rows == last - first else batch.take(rows[first:last] - offset)
            )
            offset += batch.num_rows
    if len(taken) > 1:
        taken = [pa.concat_batches([without_dictionaries(batch) for batch in taken])]
    return {name: taken[0][name] for name in names}


@lru_cache(maxsize=4)
def _selected_rows(bits: bytes) -> Integers:
    return np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").view(np.bool_))


def _taken(batch: pa.RecordBatch, rows: Integers) -> pa.RecordBatch:
    """A window of a sorted table is one run of rows, which needs no copy."""
    if rows[-1] - rows[0] == len(rows) - 1:
        return batch.slice(rows[0], len(rows))
    return pc.take(batch, pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]), boundscheck=False)
