"""From stored rows to blocks of NumPy columns, and from those to tiles of the design."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats, Integers
from fitline.fitting.absorbing.levels import RowLevels
from fitline.fitting.computed import ComputedColumns, as_labels
from fitline.fitting.fold_kernels import permuted_quickly, rows_by_group
from fitline.fitting.markers import Markers
from fitline.fitting.split import Split
from fitline.regression.families import Family, FittedRows
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import Columns
from fitline.regression.linalg.tile import TARGET, Tile
from fitline.regression.linalg.tile_view import TileView
from fitline.schemas.fit import Weights
from fitline.tables.batch import as_floats
from fitline.tables.selection import row_numbers
from fitline.tables.source import Partition
from fitline.terms.design import Design
from fitline.terms.levels import Levels
from fitline.terms.weights import check_weights, counted_rows

UNUSED = -1
# Values in a tile, which then stays in the cache, and in a block's derived columns.
_TILE_VALUES = 2**18
_BLOCK_VALUES = 2**21
# A view takes no memory, and the fewer they are, the less threads wait for the interpreter's lock between NumPy calls.
_VIEW_VALUES = 2**20


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows, from row `offset` on. Every array is (rows,).

    fold_ids: UNUSED for the rows that do not count. gaps: by column, the rows that are dropped for lacking it.
    numbers: with the computed columns, and the numbers that they are computed from. texts: their other sources.
    levels: (sets, rows), where effects are absorbed.
    """

    offset: int
    numbers: Mapping[str, Floats]
    codes: Mapping[str, Integers]
    weights: Floats | None
    fold_ids: Integers
    gaps: Mapping[str, Flags]
    partition: Partition
    texts: Mapping[str, pa.Array] = field(default_factory=dict)
    levels: Integers | None = None

    def __len__(self) -> int:
        return len(self.fold_ids)

    def levels_of(self, rows: Integers) -> Integers:
        """(sets, rows), for some ascending rows."""
        assert self.levels is not None
        is_run = rows[-1] - rows[0] == len(rows) - 1
        return self.levels[:, rows[0] : rows[-1] + 1].copy() if is_run else self.levels.take(rows, axis=1)

    def dataset_row(self, row: int) -> int:
        """The number by which users know one of its rows. `offset` counts only those that `where` selects."""
        return _dataset_row(self.partition, self.offset + row)

    def weights_of(self, rows: Integers | Flags | slice) -> Floats | None:
        return None if self.weights is None else self.weights[rows]


@dataclass(frozen=True)
class Scan:
    """How to read one dataset for a fit. A validation dataset is all `held_out`.

    required: the columns that a row is dropped for lacking. fills: what stands in for other missing numbers.
    n_derived: the number of columns that the design computes, which bounds a block's rows.
    labels: further columns, which are read only for their gaps.
    """

    numeric: list[str]
    levels: Mapping[str, Levels]
    required: frozenset[str]
    weights: Weights | None
    split: Split
    held_out: bool = False
    fills: Mapping[str, float] = field(default_factory=dict)
    n_derived: int = 0
    markers: Markers = field(default_factory=Markers)
    computed: ComputedColumns = field(default_factory=ComputedColumns)
    absorbed: RowLevels | None = None
    labels: Sequence[str] = ()

    def blocks(self, partition: Partition) -> Iterator[RowBlock]:
        others = (
            self.weights and self.weights.column,
            self.split.validation and self.split.validation.by,
            *self.labels,
        )
        names = self.computed.stored([*self.numeric, *self.levels, *(name for name in others if isinstance(name, str))])
        offset = partition.offset
        step = max(_BLOCK_VALUES // (self.n_derived + 1), 512)
        for batch in self.markers.read(partition, names):
            for start in range(0, len(batch), step):
                rows = batch.slice(start, step) if len(batch) > step else batch
                yield self._block(dict(zip(names, rows.columns, strict=True)), partition, offset + start, len(rows))
            offset += len(batch)

    def _block(self, columns: Mapping[str, pa.Array], partition: Partition, offset: int, count: int) -> RowBlock:
        computed = self.computed
        numbers = {name: as_floats(columns[name]) for name in self.numeric if name in columns}
        # A category is computed before missing numbers are filled in, since it has a level for them.
        unfilled = computed.sources([*self.numeric, *self.levels], columns)
        labels = computed.values(self.levels, unfilled)
        codes = {
            name: levels.encode(labels[name] if name in labels else as_labels(columns[name], levels))
            for name, levels in self.levels.items()
        }
        gaps = {
            name: np.isnan(numbers[name]) if name in numbers else column.is_null().to_numpy(zero_copy_only=False)
            for name, column in columns.items()
            if column.null_count and name in self.required
        }
        absorbed = self.absorbed and self.absorbed.among(slice(offset, offset + count))
        if absorbed:
            codes = {**absorbed.clusters, **codes}
            gaps |= absorbed.gaps
        for name, fill in self.fills.items():
            if columns[name].null_count:
                numbers[name] = np.where(np.isnan(numbers[name]), fill, numbers[name])

        fold_ids = self._fold_ids(columns, codes, offset, count)
        weights = None
        if self.weights:
            weights = as_floats(columns[self.weights.column])
            check_weights(self.weights, weights, lambda row: f"row {_dataset_row(partition, offset + row)}")
        if gaps or weights is not None:
            counted, gaps = counted_rows(count, weights, gaps)
            fold_ids[~counted] = UNUSED
        filled = unfilled | numbers
        values = computed.values(self.numeric, filled)
        texts = {name: column for name, column in unfilled.items() if name in computed.texts}
        block = RowBlock(
            offset,
            numbers | values,
            codes,
            weights,
            fold_ids,
            gaps,
            partition,
            texts,
            absorbed.levels if absorbed else None,
        )
        computed.check(labels, unfilled, fold_ids, block.dataset_row)
        computed.check(values, filled, fold_ids, block.dataset_row)
        return block

    def _fold_ids(
        self, columns: Mapping[str, pa.Array], codes: Mapping[str, Integers], offset: int, count: int
    ) -> Integers:
        if self.held_out:
            return np.full(count, self.split.held_out[0], dtype=np.int16)
        validation = self.split.validation
        parts = None
        if validation and validation.by is not None:
            parts = self.split.latest(as_floats(columns[validation.by]))
        elif validation and isinstance(validation.fold_column, str):
            parts = codes[validation.fold_column]
        return self.split.fold_ids(offset, count, parts, permuted_quickly)


def _dataset_row(partition: Partition, place: int) -> int:
    return int(row_numbers(partition, np.array(place)))


def grouped_rows(
    fold_ids: Integers, groups: Integers, n_values: int, chosen: Integers | None = None, as_views: bool = False
) -> Iterator[tuple[int, Integers]]:
    """Each group's rows, a tile's worth at a time. `groups` maps fold ids, and last UNUSED, to groups or UNUSED.

    Rows that are already `chosen` stand for group 0, and there is no other.
    """
    # BLAS needs more rows than columns to run well.
    size = max((_VIEW_VALUES if as_views else _TILE_VALUES) // n_values, 2 * n_values)
    for group, rows in _runs_by_group(fold_ids, groups, size) if chosen is None else [(0, chosen)]:
        # An odd multiple of 8 keeps a tile's columns off each other's cache sets.
        step = len(rows) // max(round(len(rows) / size), 1) // 16 * 16 + 24
        for first in range(0, len(rows), step):
            yield group, rows[first : first + step]


def _runs_by_group(fold_ids: Integers, groups: Integers, size: int) -> Iterator[tuple[int, Integers]]:
    """Groups take turns within a stretch of rows, so that the stretch is fetched from memory once."""
    # Most blocks are all one fold. Each NumPy call saved here is one less wait for the interpreter's lock.
    if _is_one_fold(fold_ids):
        if groups[fold_ids[0]] != UNUSED:
            yield int(groups[fold_ids[0]]), _all_rows(len(fold_ids))
        return
    n_groups = int(groups.max()) + 1
    stretch = size * min(n_groups, 64) if n_groups > 1 else len(fold_ids)
    for start in range(0, len(fold_ids), stretch):
        yield from enumerate(rows_by_group(fold_ids[start : start + stretch], groups, start))


def _is_one_fold(fold_ids: Integers) -> bool:
    return fold_ids.tobytes() == fold_ids[:1].tobytes() * len(fold_ids)


@lru_cache(maxsize=4)
def _all_rows(count: int) -> Integers:
    return np.arange(count)


@lru_cache(maxsize=4)
def _ones(count: int) -> Floats:
    return np.ones(count)


@dataclass(frozen=True)
class Tiler:
    """Cuts blocks into tiles. `shift` is by tile value, and `groups` is as in `grouped_rows`.

    prefers_views: the tiles will only be multiplied by vectors, so a `TileView` is quicker wherever one can serve.
    """

    design: Design
    shift: Floats
    precise: bool
    groups: Integers
    family: Family
    prefers_views: bool = False

    def fitted_rows(self, block: RowBlock, rows: Integers, tile: Tile, residual: DoubleDouble) -> FittedRows:
        """A tile's rows beside the fit whose residuals this factor gives."""
        target = tile.column(TARGET)
        weights = block.weights_of(rows)
        design = self.design
        if self.family.has_link:
            coefficients = design.with_offset(-residual, self.shift)
            coefficients.high[TARGET] = 0
            return self.family.fitted_rows(target, tile.times(coefficients), weights)
        shift = self.shift[TARGET]
        if design.offset:
            target = target + tile.column(design.offset_slot) * design.offset_factor
            shift += self.shift[design.offset_slot] * design.offset_factor
        return FittedRows(target, shift, tile.times(residual), weights)

    def absorbed_leverage(self, block: RowBlock, rows: Integers) -> Floats | float:
        """What effects that are no part of its tiles add to these rows' leverages, for each unit of weight."""
        return 0.0

    def target(self, block: RowBlock) -> Floats:
        return self.design.target.values(block.numbers[self.design.target.column])

    def offset(self, block: RowBlock) -> Floats | None:
        variable = self.design.offset
        return None if variable is None else variable.values(block.numbers[variable.column])

    def tiles(self, block: RowBlock) -> Iterator[tuple[int, Integers, Tile]]:
        """(group, rows of the block, tile) until every row that is in a group has come once."""
        return self.tiles_of(block, None)

    def tiles_of(self, block: RowBlock, chosen: Integers | None) -> Iterator[tuple[int, Integers, Tile]]:
        """As `tiles`, or of just the `chosen` rows.

        Without a link, a tile's target comes less any offset, so that estimators need not know of it.
        """
        target = self.target(block)
        if not self.family.has_link and (offset := self.offset(block)) is not None:
            target = target - offset
        design = self.design
        ones = _ones(len(block))
        exact = design.derive(block.numbers, DoubleDouble.of(ones)) if self.precise else []
        derived = [value.high for value in exact] if self.precise else design.derive(block.numbers, ones)
        columns = Columns([ones, target, *(block.numbers[name] for name in design.plain_columns), *derived])
        slots = design.slots(block.codes, len(block))
        inexact = [(at, value.low) for at, value in enumerate(exact, design.n_values - len(exact)) if value.low.any()]
        as_views = self.prefers_views and not self.precise and chosen is None and _is_one_fold(block.fold_ids)
        for group, rows in grouped_rows(block.fold_ids, self.groups, design.n_values, chosen, as_views):
            if as_views:
                yield group, rows, TileView(columns, rows, design.scales, self.shift, slots.take(rows, axis=1))
                continue
            high, low = columns.take(rows, design.scales, self.shift, self.precise)
            if low is not None:
                values = DoubleDouble(high, low)
                for at, remainder in inexact:
                    values[at] += remainder[rows]
            yield group, rows, Tile(high, slots.take(rows, axis=1), low)
