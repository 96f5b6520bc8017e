"""Rows to predict from, in the form that a model takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import Notice

MICROSECONDS_PER_DAY = 86_400_000_000


@dataclass(slots=True)
class InputBatch:
    """The columns that a model asked for, in the order in which it asked.

    numbers: (rows, k), C-contiguous; the number, boolean and date columns. Finite, or NaN where missing.
    texts: the category columns, with None or null where missing.
    unreadable: for each row that holds a value not of its column's type, the cause: column, row or line, and value.
    lines: each row's line in the file, where it came from one.
    first_row: the position of its first row, where it is one batch of a stored dataset.
    warnings: the rows of the file that were left out, such as totals.
    """

    numbers: NDArray[np.float64]
    texts: Sequence[Sequence[str | None] | pa.Array]
    unreadable: Mapping[int, str]
    lines: Sequence[int] | NDArray[np.int64] | None = None
    first_row: int = 0
    warnings: Sequence[Notice] = ()

    def place(self, row: int) -> str:
        return f"row {self.first_row + row}" if self.lines is None else f"line {self.lines[row]}"

    def sampled(self, n_rows: int) -> "InputBatch":
        """The values of this many of its rows: one at random from each of equal stretches."""
        rows = spread_sample(len(self.numbers), n_rows, np.random.default_rng())
        texts = [each.take(rows) if isinstance(each, pa.Array) else [each[row] for row in rows] for each in self.texts]
        return InputBatch(self.numbers[rows], texts, {})


def spread_sample(n_rows: int, size: int, generator: np.random.Generator) -> NDArray[np.int64]:
    """`size` row numbers in order, which cover a sorted table as evenly as a shuffled one."""
    starts = np.arange(size + 1) * (n_rows / size)
    bounds = np.rint(starts).astype(np.int64)
    return generator.integers(bounds[:-1], bounds[1:])


def as_floats(column: pa.Array) -> NDArray[np.float64]:
    """A stored number, boolean or date column as float64, NaN where missing. Complete numbers are not copied."""
    floats: NDArray[np.float64]
    if column.type == pa.float64():
        floats = column.to_numpy(zero_copy_only=False)
    elif column.type == pa.bool_():
        floats = as_floats(column.cast(pa.float64()))
    else:
        floats = as_floats(column.cast(pa.int64()).cast(pa.float64(), safe=False)) / MICROSECONDS_PER_DAY
    return floats


def as_arrow(floats: NDArray[np.float64]) -> pa.Array:
    """With null for NaN. Unlike `pa.array`, this does not load pandas wherever that happens to be installed."""
    present = floats == floats
    is_complete = np.count_nonzero(present) == len(floats)
    validity = None if is_complete else pa.py_buffer(np.packbits(present, bitorder="little"))
    return pa.Array.from_buffers(pa.float64(), len(floats), [validity, pa.py_buffer(np.ascontiguousarray(floats))])
