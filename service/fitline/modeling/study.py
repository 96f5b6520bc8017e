"""A plan set to work on its data: the design, and passes over the rows that map a task and merge its results."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from fitline.errors import InvalidError, quoted
from fitline.machine import cores
from fitline.modeling.blocks import UNUSED, Block, Scan, Tiler
from fitline.modeling.design import Design, check_averages
from fitline.modeling.engine import Engine, Threads, blas_threads
from fitline.modeling.levels import Levels
from fitline.modeling.memory import most_threads
from fitline.modeling.model import Progress
from fitline.modeling.plan import Plan
from fitline.modeling.split import Cells, Split
from fitline.modeling.survey import Survey, Surveyor, distinct_values
from fitline.modeling.weights import are_frequencies
from fitline.regression.doubled import Floats, Integers
from fitline.regression.moments import Moments, Products, TooFewDigitsError
from fitline.regression.tile import TARGET
from fitline.tables.source import Piece, Source

T = TypeVar("T")
Fills = Mapping[str, float]
Task = Callable[[Tiler, Iterable[Block]], T]

# Up to this many products, double-double takes milliseconds, so every digit is had for nothing.
_SMALL_PROBLEM = 10**7
# Below this many columns, BLAS's threads save little, and cost much on a busy machine.
_WIDE = 1500


class Meter:
    """Turns progress within a stage into the whole fit's, which never goes back."""

    def __init__(self, report: Callable[[Progress], None]) -> None:
        self._report = report
        self._start = self._end = 0.0
        self._latest = Progress()

    def stage(self, end: float) -> None:
        self._start, self._end = self._latest.fraction, end

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a pass that is no measure of the current stage."""
        end, self._end = self._end, self._start
        yield
        self._end = end

    def advance(self, share: float = 0.0, **losses: float | None) -> None:
        fraction = max(self._latest.fraction, self._start + share * (self._end - self._start))
        self._latest = self._latest.model_copy(update={"fraction": fraction, **losses})
        self._report(self._latest)


@dataclass(frozen=True)
class _Reading:
    scan: Scan
    pieces: Sequence[Piece]


class Study:
    def __init__(self, plan: Plan, data: Source, validation: Source | None, engine: Engine, meter: Meter) -> None:
        self.plan, self.engine, self.meter = plan, engine, meter
        meter.stage(0.05)
        self.levels = self._find_levels(data, validation)
        fold_column = plan.spec.validation and plan.spec.validation.fold_column
        named_folds = self._count_folds(fold_column) if isinstance(fold_column, str) else 0
        self.split = Split.of(plan.spec, plan.n_rows, named_folds)

        scan = Scan(plan.numeric, self.levels, frozenset(plan.required), plan.spec.weights, self.split)
        self._readings = [_Reading(scan, data.pieces)]
        if validation:
            self._readings.append(_Reading(self._second_scan(scan, validation), validation.pieces))
        self._take_survey()
        self.design = Design(plan.target, plan.terms, plan.spec.intercept, self.ranges, self.levels)
        if plan.spec.unseen == "average":
            check_averages(plan.terms, self.levels, plan.categories)
        threads = most_threads(plan, self.design.width, self.split.n_cells, self.split.has_folds)
        if isinstance(engine, Threads):
            self.engine = Threads(min(engine.count, threads))

        self.precise = plan.n_rows * self.design.n_values**2 <= _SMALL_PROBLEM
        self.shift = np.zeros(self.design.width)
        self._by_cell: Products | None = None
        if plan.spec.intercept:
            self.shift[TARGET : self.design.n_dense] = self._typical_row()[TARGET : self.design.n_dense]

    def with_enough_digits(self, work: Callable[["Study"], T]) -> T:
        """The work's result in float64 or, where that turns out not to be enough, in double-double."""
        with blas_threads(cores() if self.design.width > _WIDE else 1):
            try:
                return work(self)
            except TooFewDigitsError:
                self.precise, self._by_cell = True, None
            return work(self)

    def count(self, cells: Cells) -> int:
        """The number of observations: rows, or the sum of frequency weights."""
        if are_frequencies(self.plan.spec.weights):
            return round(float(self.survey.weight[list(cells)].sum()))
        return self.survey.n_rows(cells)

    def fills(self, cells: Cells) -> Fills:
        """What stands in for missing numbers when these cells train."""
        if self.plan.spec.missing != "impute":
            return {}
        return {name: mean for name, mean in self.survey.means(cells).items() if name != self.plan.target.column}

    @property
    def refills(self) -> bool:
        """Some training rows are imputed, so each training part needs a pass of its own."""
        spec, columns = self.plan.spec, self.plan.columns
        return spec.missing == "impute" and any(columns[name].missing for name in self.plan.numeric[1:])

    def moments(self, cells: Cells, slots: Integers, fills: Fills) -> Moments:
        """The moments of some training cells, over these slots, which run from the ones to the target."""
        if self.refills:
            return self.select(self.products(cells, fills), slots)
        if self._by_cell is None:
            training = self.split.training
            self._by_cell = self.run(partial(_sum_products, len(training)), [(cell,) for cell in training], fills)
        return self.select(self._by_cell, slots, cells)

    def products(self, cells: Cells, fills: Fills) -> Products:
        """The cross-products of these cells' rows, from a pass of their own."""
        return self.run(partial(_sum_products, 1), [cells], fills)

    def select(self, products: Products, slots: Integers, groups: Cells = (0,)) -> Moments:
        return Moments(products.total(groups, slots), self.shift[slots], self.precise)

    def run(self, task: Task[T], groups: Sequence[Cells], fills: Fills) -> T:
        """The sum of a task's results over the rows of these cells. Its tiles say which group they are from."""
        return _total(self.results(task, groups, fills, self.engine))

    def results(self, task: Task[T], groups: Sequence[Cells], fills: Fills, engine: Engine) -> Iterator[T]:
        visit = partial(task, self._tiler(groups))
        wanted = {cell for cells in groups for cell in cells}
        for reading in self._readings:
            if wanted.intersection(self.split.held_out if reading.scan.held_out else range(self.split.n_cells)):
                scan = replace(reading.scan, fills=fills, n_derived=len(self.design.derived))
                yield from self._map(partial(_visit, scan, visit), reading.pieces, engine)

    def _tiler(self, groups: Sequence[Cells]) -> Tiler:
        lookup = np.full(self.split.n_cells + 1, UNUSED, dtype=np.int16)
        for group, cells in enumerate(groups):
            lookup[list(cells)] = group
        shift = np.zeros(self.design.n_values)
        shift[: self.design.n_dense] = self.shift[: self.design.n_dense]
        return Tiler(self.design, shift, self.precise, lookup)

    def _map(self, task: Callable[[Piece], T], pieces: Sequence[Piece], engine: Engine) -> Iterator[T]:
        for done, result in enumerate(engine.map(task, pieces), 1):
            self.meter.advance(done / len(pieces))
            yield result

    def _find_levels(self, data: Source, validation: Source | None) -> dict[str, Levels]:
        plan, spec = self.plan, self.plan.spec
        labels = [spec.covariance.column, spec.validation and spec.validation.fold_column]
        names = dict.fromkeys([*plan.categories, *(name for name in labels if isinstance(name, str))])
        found: dict[str, set[Any]] = {name: set() for name in names}
        for source, wanted in ((data, list(names)), (validation, plan.categories)):
            task = partial(distinct_values, {name: Levels(plan.columns[name].type, []) for name in wanted})
            for values in self._map(task, source.pieces, self.engine) if source and wanted else ():
                for name in wanted:
                    found[name] |= values[name]
                plan.check_width({name: len(found[name]) for name in plan.categories})
        return {name: Levels.sorted(plan.columns[name].type, found[name], name not in plan.required) for name in names}

    def _count_folds(self, column: str) -> int:
        folds = len(self.levels[column])
        self.plan.check_folds(folds)
        if folds < 2:
            raise InvalidError("invalid_validation", f"Column {quoted(column)} names one fold; two or more are needed.")
        return folds

    def _second_scan(self, scan: Scan, validation: Source) -> Scan:
        """Validation rows need no cluster, and weigh the same where their dataset has no weights."""
        is_weighted = scan.weights and any(column.name == scan.weights.column for column in validation.summary.columns)
        levels = {name: self.levels[name] for name in self.plan.categories}
        return replace(scan, levels=levels, weights=scan.weights if is_weighted else None, held_out=True)

    def _take_survey(self) -> None:
        plan, split = self.plan, self.split
        is_summarised = plan.uses_every_row and not split.n_held_out and plan.spec.missing != "impute"
        numeric = [] if is_summarised else plan.numeric
        surveyor = Surveyor(plan, split, numeric, {name: len(self.levels[name]) for name in plan.categories})
        if is_summarised and len(split.training) == 1 and not self.levels:
            surveys = [surveyor([])]
            surveys[0].rows[0] = plan.n_rows
        else:
            surveys = [self._survey(surveyor, self._readings[0])]
        surveys += [self._survey(surveyor, reading) for reading in self._readings[1:]]
        self.missing, self.rows_dropped = surveys[0].missing, surveys[0].dropped
        self.incomplete_validation_rows = sum(survey.dropped for survey in surveys[1:])
        plan.check_losses(self.missing, self.rows_dropped, self.rows_dropped + int(surveys[0].rows.sum()))
        self.survey: Survey = _total(surveys)
        if not self.survey.n_rows(split.training):
            raise InvalidError("no_rows", "No complete row with a weight above 0 is left to train on.")

        self.ranges = {name: (plan.columns[name].min or 0.0, plan.columns[name].max or 0.0) for name in plan.numeric}
        for name, least, greatest in zip(numeric, self.survey.least, self.survey.greatest, strict=True):
            if np.isnan(least):
                raise InvalidError("missing_values", f"Column {quoted(name)} has no value in any training row.")
            self.ranges[name] = float(least), float(greatest)

    def _survey(self, surveyor: Surveyor, reading: _Reading) -> Survey:
        needs_numbers = surveyor.numeric or reading.scan.held_out
        scan = reading.scan if needs_numbers else replace(reading.scan, numeric=reading.scan.numeric[:1])
        return _total(chain([surveyor([])], self._map(partial(_visit, scan, surveyor), reading.pieces, self.engine)))

    def _typical_row(self) -> Floats:
        """The medians of a few training rows from the first piece that has any."""
        training, reading = self.split.training, self._readings[0]
        scan = replace(reading.scan, fills=self.fills(training), n_derived=len(self.design.derived))
        task = partial(_visit, scan, partial(_medians, self._tiler([training])))
        rows = (row for piece in reading.pieces for row in list(self.engine.map(task, [piece])))
        return next(row for row in rows if row is not None)


def _total(results: Iterable[T]) -> T:
    return reduce(operator.iadd, results)


def _visit(scan: Scan, task: Callable[[Iterable[Block]], T], piece: Piece) -> T:
    # Whole columns are transformed, unused rows too, and those may hold anything.
    with np.errstate(all="ignore"):
        return task(scan.blocks(piece))


def _sum_products(n_groups: int, tiler: Tiler, blocks: Iterable[Block]) -> Products:
    products = Products(n_groups, tiler.design.width)
    for block in blocks:
        for group, rows, tile in tiler.tiles(block):
            products.add(group, tile, block.weights_of(rows))
    return products


def _medians(tiler: Tiler, blocks: Iterable[Block]) -> Floats | None:
    for block in blocks:
        used = np.flatnonzero(tiler.groups.take(block.cells) != UNUSED)
        if len(used):
            cells = np.full_like(block.cells, UNUSED)
            sample = used[:: -(-len(used) // 31)]
            cells[sample] = block.cells[sample]
            _, _, tile = next(tiler.tiles(replace(block, cells=cells)))
            medians: Floats = np.sort(tile.values)[:, len(sample) // 2]
            return medians
    return None
