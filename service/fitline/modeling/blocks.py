"""From stored rows to blocks of NumPy columns, and from those to tiles of the design."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fitline.modeling.design import Design, transformed
from fitline.modeling.levels import Levels
from fitline.modeling.spec import Weights
from fitline.modeling.split import Split
from fitline.modeling.weights import check_weights
from fitline.regression.doubled import Doubled, Flags, Floats, Integers
from fitline.regression.moments import Columns
from fitline.regression.tile import Tile
from fitline.tables.frame import as_floats
from fitline.tables.source import Piece

UNUSED = -1
# Values in a tile, which then stays in the cache, and in a block's derived columns.
_TILE_VALUES = 2**18
_BLOCK_VALUES = 2**21
# Up to this many groups, looking for each one's rows beats sorting them.
_FEW_GROUPS = 8


@dataclass(frozen=True)
class Block:
    """Consecutive rows. `cells` is UNUSED for those that are incomplete or weigh nothing."""

    offset: int
    numbers: Mapping[str, Floats]
    codes: Mapping[str, Integers]
    weights: Floats | None
    cells: Integers
    gaps: Mapping[str, Flags]

    def __len__(self) -> int:
        return len(self.cells)

    def weights_of(self, rows: Integers | Flags | slice) -> Floats | None:
        return None if self.weights is None else self.weights[rows]


@dataclass(frozen=True)
class Scan:
    """How to read one dataset for a fit. A second dataset is all `held_out`."""

    numeric: list[str]
    levels: Mapping[str, Levels]
    required: frozenset[str]
    weights: Weights | None
    split: Split
    held_out: bool = False
    fills: Mapping[str, float] = field(default_factory=dict)
    n_derived: int = 0

    def blocks(self, piece: Piece) -> Iterator[Block]:
        names = list(dict.fromkeys([*self.numeric, *self.levels, *([self.weights.column] if self.weights else [])]))
        offset, step = piece.offset, max(_BLOCK_VALUES // (self.n_derived + 1), 512)
        for batch in piece.read(names):
            for start in range(0, len(batch), step):
                rows = batch.slice(start, step) if len(batch) > step else batch
                yield self._block(dict(zip(names, rows.columns, strict=True)), offset + start, len(rows))
            offset += len(batch)

    def _block(self, columns: Mapping[str, pa.Array], offset: int, count: int) -> Block:
        numbers = {name: as_floats(columns[name]) for name in self.numeric}
        codes = {name: levels.encode(as_labels(columns[name], levels)) for name, levels in self.levels.items()}
        gaps = {
            name: np.isnan(numbers[name]) if name in numbers else column.is_null().to_numpy(zero_copy_only=False)
            for name, column in columns.items()
            if column.null_count and name in self.required
        }
        for name, fill in self.fills.items():
            if columns[name].null_count:
                numbers[name] = np.where(np.isnan(numbers[name]), fill, numbers[name])

        if self.held_out:
            cells: Integers = np.full(count, self.split.held_out[0], dtype=np.int16)
        else:
            fold_column = self.split.validation and self.split.validation.fold_column
            cells = self.split.cells(offset, count, codes[fold_column] if isinstance(fold_column, str) else None)
        weights = None
        if self.weights:
            weights = as_floats(columns[self.weights.column])
            check_weights(self.weights, weights, lambda row: f"row {offset + row}")
            cells[weights == 0] = UNUSED
            gaps = {name: gap & (weights != 0) for name, gap in gaps.items()}
        if gaps:
            cells[np.logical_or.reduce(list(gaps.values()))] = UNUSED
        return Block(offset, numbers, codes, weights, cells, gaps)


def as_labels(column: pa.Array, levels: Levels) -> pa.Array | Floats:
    if levels.type != "category":
        return as_floats(column)
    # A second dataset's empty column has no type of its own.
    return pa.nulls(len(column), pa.string()) if column.null_count == len(column) else column


def grouped_rows(cells: Integers, groups: Integers, n_values: int) -> Iterator[tuple[int, Integers]]:
    """Each group's rows, a tile's worth at a time. `groups` maps cells, and last UNUSED, to groups or to UNUSED."""
    # BLAS needs more rows than columns to run well.
    size = max(_TILE_VALUES // n_values, 2 * n_values)
    for group, rows in _stretches(cells, groups, size):
        # An odd multiple of 8 keeps a tile's columns off each other's cache sets.
        step = len(rows) // max(round(len(rows) / size), 1) // 16 * 16 + 24
        for first in range(0, len(rows), step):
            yield group, rows[first : first + step]


def _stretches(cells: Integers, groups: Integers, size: int) -> Iterator[tuple[int, Integers]]:
    """Groups take turns within a stretch of rows, so that the stretch is fetched from memory once."""
    # Most blocks are all one cell. Each NumPy call saved here is one less wait for the interpreter's lock.
    if cells.tobytes() == cells[:1].tobytes() * len(cells):
        if groups[cells[0]] != UNUSED:
            yield int(groups[cells[0]]), _all_rows(len(cells))
        return
    present, by_row = range(groups.max() + 1), groups.take(cells)
    stretch = size * min(len(present), 64) if len(present) > 1 else len(cells)
    for start in range(0, len(cells), stretch):
        for group, rows in enumerate(_rows_by_group(by_row[start : start + stretch], present)):
            yield group, rows + start if start else rows


@lru_cache(maxsize=4)
def _all_rows(count: int) -> Integers:
    return np.arange(count)


@lru_cache(maxsize=4)
def _ones(count: int) -> Floats:
    return np.ones(count)


def _rows_by_group(groups: Integers, present: range) -> Sequence[Integers]:
    if len(present) <= _FEW_GROUPS:
        return [(groups == group).nonzero()[0] for group in present]
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.searchsorted(groups[order], np.array(present, dtype=groups.dtype)))[1:]


@dataclass(frozen=True)
class Tiler:
    """Cuts blocks into tiles. `shift` is by tile value, and `groups` is as in `grouped_rows`."""

    design: Design
    shift: Floats
    precise: bool
    groups: Integers

    def target(self, block: Block) -> Floats:
        return transformed(self.design.target, block.numbers[self.design.target.column])

    def tiles(self, block: Block) -> Iterator[tuple[int, Integers, Tile]]:
        """(group, rows of the block, tile) until every row that is in a group has come once."""
        design, ones = self.design, _ones(len(block))
        exact = design.derive(block.numbers, Doubled.of(ones)) if self.precise else []
        derived = [value.high for value in exact] if self.precise else design.derive(block.numbers, ones)
        columns = Columns([ones, self.target(block), *(block.numbers[name] for name in design.plain_columns), *derived])
        slots = design.slots(block.codes, len(block))
        inexact = [(at, value.low) for at, value in enumerate(exact, design.n_values - len(exact)) if value.low.any()]
        for group, rows in grouped_rows(block.cells, self.groups, design.n_values):
            high, low = columns.take(rows, design.scales, self.shift, self.precise)
            if low is not None:
                values = Doubled(high, low)
                for at, remainder in inexact:
                    values[at] += remainder[rows]
            yield group, rows, Tile(high, slots.take(rows, axis=1), low)
