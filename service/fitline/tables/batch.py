"""Rows to predict from, in the form that a model takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import Notice

MICROSECONDS_PER_DAY = 86_400_000_000
# A long table is read, predicted and written this many values at a time.
PIECE_CELLS = 1 << 18

_unseeded = np.random.default_rng()


@dataclass(slots=True)
class InputBatch:
    """The columns that a model asked for, in the order in which it asked.

    numbers: (rows, k), the number, boolean and date columns. Finite, or NaN where missing. They are C-contiguous,
        unless the reader was told `by_column`.
    texts: the category columns, with None or null where missing.
    unreadable: for each row that holds a value not of its column's type, the cause: column, row or line, and value.
    lines: each row's line in the file, where it came from one.
    first_row: the position of its first row, where it is one piece of a longer table.
    warnings: the rows of the file that were left out, such as totals.
    kept: the columns that go back with the answer, as they were sent.
    """

    numbers: NDArray[np.float64]
    texts: Sequence[Sequence[str | None] | pa.Array]
    unreadable: Mapping[int, str]
    lines: Sequence[int] | NDArray[np.int64] | None = None
    first_row: int = 0
    warnings: Sequence[Notice] = ()
    kept: Mapping[str, pa.Array | list[Any]] | None = None

    def place(self, row: int) -> str:
        return f"row {self.first_row + row}" if self.lines is None else f"line {self.lines[row]}"

    def parts(self, n_rows: int) -> Iterator["InputBatch"]:
        """Runs of at most this many rows, and at least one. The last has the warnings."""
        total = len(self.numbers)
        if total <= n_rows:
            yield self
            return
        bad = np.array(sorted(self.unreadable), np.int64)
        for start in range(0, total, n_rows):
            rows = slice(start, start + n_rows)
            first, last = bad.searchsorted([rows.start, rows.stop])
            yield InputBatch(
                self.numbers[rows],
                [column[rows] for column in self.texts],
                {row - start: self.unreadable[row] for row in bad[first:last].tolist()},
                None if self.lines is None else self.lines[rows],
                self.first_row + start,
                self.warnings if rows.stop >= total else (),
                self.kept and {name: column[rows] for name, column in self.kept.items()},
            )

    def sampled(self, n_rows: int) -> "InputBatch":
        """The values of this many of its rows: one at random from each of equal stretches."""
        rows = spread_sample(len(self.numbers), n_rows, _unseeded)
        texts = [each.take(rows) if isinstance(each, pa.Array) else [each[row] for row in rows] for each in self.texts]
        return InputBatch(self.numbers.take(rows, axis=0), texts, {})


def stored_batch(columns: Mapping[str, pa.Array], types: Mapping[str, str], n_rows: int) -> InputBatch:
    """From columns in their stored form, which have these types already. `types` gives their order."""
    numbers = [as_floats(columns[name]) for name, kind in types.items() if kind != "category"]
    texts = [columns[name] for name, kind in types.items() if kind == "category"]
    return InputBatch(np.array(numbers).reshape(len(numbers), n_rows).T.copy(), texts, {})


def spread_sample(n_rows: int, size: int, generator: np.random.Generator) -> NDArray[np.int64]:
    """`size` row numbers in order, which cover a sorted table as evenly as a shuffled one."""
    starts = np.arange(size + 1) * (n_rows / max(size, 1))
    bounds = np.rint(starts).astype(np.int64)
    rows: NDArray[np.int64] = bounds[:-1] + (generator.random(size) * np.diff(bounds)).astype(np.int64)
    return rows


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
