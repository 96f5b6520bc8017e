"""Reads a validation dataset with the training data's markers of missing values, such as -999, as predictions do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fitline.tables.batch import as_floats
from fitline.tables.schema import Column
from fitline.tables.sniffing.trained import marker_values
from fitline.tables.source import Partition, Source
from fitline.terms.levels import MISSING, Levels


def without_markers(validation: Source, trained: Mapping[str, Column], levels: Mapping[str, Levels]) -> Source:
    """The dataset with a null for each marker. `trained` and `levels` are the training data's columns and levels."""
    numbers = {
        name: marker_values(column.type, column.format.missing)
        for name, column in trained.items()
        if column.type != "category" and column.format and column.format.missing
    }
    # Without the missing level, which would take the markers for its own.
    texts = {
        name: each.among(np.array([value is not None for value in each.values]))
        for name, each in levels.items()
        if each.type == "category"
    }
    return Source(validation.summary, [_Unmarked(partition, numbers, texts) for partition in validation.partitions])


@dataclass(frozen=True)
class _Unmarked:
    """A partition. `numbers` has each numeric column's markers, and the levels in `texts` know their own."""

    stored: Partition
    numbers: Mapping[str, list[float]]
    texts: Mapping[str, Levels]

    @property
    def offset(self) -> int:
        return self.stored.offset

    def read(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in self.stored.read(columns):
            yield pa.RecordBatch.from_arrays(list(map(self._unmarked, columns, batch.columns)), names=list(columns))

    def _unmarked(self, name: str, column: pa.Array) -> pa.Array:
        if name in self.numbers:
            is_marker = np.isin(as_floats(column), self.numbers[name])
        elif name in self.texts and column.null_count < len(column):
            is_marker = self.texts[name].encode(column) == MISSING
        else:
            return column
        return column.take(pa.array(np.arange(len(column)), mask=is_marker)) if is_marker.any() else column
