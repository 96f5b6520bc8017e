"""Some of a dataset's rows as a dataset of their own, without a copy: each partition keeps one bit for each row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Integers
from fitline.engine import Engine, Threads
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
        return _read_rows(self.whole, columns, _selected_rows(self.bits))


def packed(selected: Flags) -> bytes:
    return np.packbits(selected, bitorder="little").tobytes()


def whole_partition(partition: object) -> object:
    return partition.whole if isinstance(partition, SelectedPartition) else partition


def row_numbers(partition: Partition, places: Integers) -> Integers:
    """The numbers in the whole dataset of a partition's rows, which `places` counts as its `offset` does."""
    if not isinstance(partition, SelectedPartition):
        return places
    return partition.whole.offset + _selected_rows(partition.bits)[places - partition.offset]


def take_rows(
    partitions: Sequence[Partition], names: list[str], rows: Integers, engine: Engine | None = None
) -> dict[str, pa.Array]:
    """These rows of each column. There must be some, in ascending order. Any `engine` does the reading."""
    ends = rows.searchsorted([partition.offset for partition in partitions[1:]])
    pairs = zip(partitions, np.split(rows, ends), strict=True)
    wanted = [(partition, own) for partition, own in pairs if names and len(own)]
    task = partial(_take_own, names, {partition.offset: own for partition, own in wanted})
    found = (engine or Threads(1)).map(task, [partition for partition, _ in wanted])
    taken = [batch for batches in found for batch in batches]
    if len(taken) > 1:
        taken = [pa.concat_batches([without_dictionaries(batch) for batch in taken])]
    return {name: taken[0][name] for name in names}


def _take_own(names: list[str], by_offset: Mapping[int, Integers], partition: Partition) -> list[pa.RecordBatch]:
    whole = partition.whole if isinstance(partition, SelectedPartition) else partition
    return list(_read_rows(whole, names, row_numbers(partition, by_offset[partition.offset]) - whole.offset))


def _read_rows(partition: Partition, columns: Sequence[str], rows: Integers) -> Iterator[pa.RecordBatch]:
    """`rows` ascend, and count from the partition's first."""
    start = 0
    for batch in partition.read(columns):
        first, last = rows.searchsorted([start, start + len(batch)])
        if first < last:
            yield _taken(batch, rows[first:last] - start if start else rows[first:last])
        if last == len(rows):
            return
        start += len(batch)


@lru_cache(maxsize=4)
def _selected_rows(bits: bytes) -> Integers:
    return np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").view(np.bool_))


def _taken(batch: pa.RecordBatch, rows: Integers) -> pa.RecordBatch:
    """A window of a sorted table is one run of rows, which needs no copy. A sample may repeat a row."""
    if rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return batch.slice(rows[0], len(rows))
    return pc.take(batch, pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]), boundscheck=False)
