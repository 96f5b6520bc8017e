"""The training data's markers of missing values, such as -999, which hold in a validation dataset too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from fitline.tables.batch import as_floats
from fitline.tables.parsing.parser import marker_values
from fitline.tables.schema import Column
from fitline.tables.source import Partition
from fitline.terms.levels import MISSING, Levels


@dataclass(frozen=True)
class Markers:
    """`numbers` has each numeric column's markers, and the levels in `texts` know their own. By default, none."""

    numbers: Mapping[str, list[float]] = field(default_factory=dict)
    texts: Mapping[str, Levels] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, Column], levels: Mapping[str, Levels]) -> Self:
        """From the training data's columns and levels."""
        numbers = {
            name: marker_values(column.type, column.format)
            for name, column in columns.items()
            if column.type != "category" and column.format and column.format.missing
        }
        # Without the missing level, which would take the markers for its own.
        texts = {
            name: each.among(np.array([value is not None for value in each.values]))
            for name, each in levels.items()
            if each.type == "category"
        }
        return cls(numbers, texts)

    def read(self, partition: Partition, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """As `Partition.read`, with a null for each marker."""
        if not (self.numbers or self.texts):
            return partition.read(columns)
        return (
            pa.RecordBatch.from_arrays(list(map(self._unmarked, columns, batch.columns)), names=list(columns))
            for batch in partition.read(columns)
        )

    def _unmarked(self, name: str, column: pa.Array) -> pa.Array:
        if name in self.numbers:
            is_marker = np.isin(as_floats(column), self.numbers[name])
        elif name in self.texts and column.null_count < len(column):
            is_marker = self.texts[name].encode(column) == MISSING
        else:
            return column
        return column.take(pa.array(np.arange(len(column)), mask=is_marker)) if is_marker.any() else column
