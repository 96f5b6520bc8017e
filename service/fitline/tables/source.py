"""A stored table as fits read it: in partitions that any thread or machine can open on its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from fitline.tables.schema import Summary


class Partition(Protocol):
    """A run of consecutive rows. Picklable, and holds no rows itself."""

    @property
    def offset(self) -> int:
        """The number of its first row in the whole table."""

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Its rows, with just these columns in this order.

        Numbers are finite float64, booleans bool, dates timestamp[us], categories strings or dictionaries of strings.
        A missing value is a null, never a NaN.
        """


@dataclass(frozen=True)
class Source:
    summary: Summary
    partitions: Sequence[Partition]
