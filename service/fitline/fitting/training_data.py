"""A plan's datasets, and all that is learned of their rows before anything is solved."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import TypeVar

import numpy as np

from fitline.engine import Engine
from fitline.errors import InvalidError, quoted
from fitline.fitting.absorbing.checks import check_effects_memory
from fitline.fitting.absorbing.levels import AbsorbedLevels
from fitline.fitting.blocks import RowBlock, Scan
from fitline.fitting.columns import roles
from fitline.fitting.computed import ComputedColumns
from fitline.fitting.latest import first_held_out
from fitline.fitting.markers import Markers
from fitline.fitting.plan import Plan
from fitline.fitting.progress import ProgressTracker
from fitline.fitting.split import FoldIds, Split
from fitline.fitting.stats import StatsCollector, TrainingStats, distinct_values
from fitline.fitting.target_levels import with_target_levels
from fitline.fitting.where import apply_where
from fitline.tables.source import Partition, Source
from fitline.terms.average import check_averages
from fitline.terms.design import Design
from fitline.terms.levels import Levels
from fitline.terms.weights import are_frequencies

T = TypeVar("T")
Fills = Mapping[str, float]
# The total, and those of the partitions that are being read or wait to be added to it.
_COPIES_OF_COUNTS = 16


@dataclass(frozen=True)
class DatasetScan:
    """One dataset's partitions, and how to read them."""

    scan: Scan
    partitions: Sequence[Partition]


class TrainingData:
    """The levels, the split, the statistics by fold and the design. None of them changes once it is built.

    dates: the dataset's columns of dates, used or not.
    scans: the training dataset, and then any validation dataset.
    missing: by column, the rows of the training dataset that were dropped for lacking it.
    literal_texts: as in `Internals`.
    """

    def __init__(
        self, plan: Plan, data: Source, validation: Source | None, engine: Engine, progress: ProgressTracker
    ) -> None:
        plan, data = apply_where(plan, data, engine)
        self.plan = plan = with_target_levels(plan, data, engine)
        self.dates = [each.name for each in data.summary.columns if each.type == "date" and not each.problem]
        self.family = plan.family
        self.engine = engine
        self.progress = progress
        progress.stage(0.05)
        sources = (name for variable in plan.computed.values() for name in variable.sources)
        texts = frozenset(name for name in sources if plan.columns[name].type == "category")
        self._computed = ComputedColumns(plan.computed, texts)
        self.absorbed = AbsorbedLevels(plan, data, engine) if plan.terms.absorbed else None
        unlisted = ("weights", "groups", "clusters") if self.absorbed else ("weights", "groups")
        labels = (name for name, role in roles(plan.spec).items() if role not in unlisted)
        unknown = {name: self._levels(name, ()) for name in (*plan.categories, *labels)}
        found = self._with_levels_of(data, {name: self._levels(name, ()) for name in texts} | unknown, Markers())
        self.levels = {name: found[name] for name in unknown}
        self.literal_texts = {
            name: each for name in sorted({*texts, *plan.pooled}) if (each := found[name].looking_missing())
        }
        if validation:
            categories = {name: self.levels[name] for name in plan.categories}
            markers = Markers.of(plan.columns, {name: found[name] for name in (*texts, *categories)})
            self.levels |= self._with_levels_of(validation, categories, markers)
        self.levels |= {name: category.ordered(self.levels[name]) for name, category in plan.terms.categories.items()}
        fold_column = plan.spec.validation and plan.spec.validation.fold_column
        named_folds = self._count_folds(fold_column) if isinstance(fold_column, str) else 0
        self.split = Split.of(plan.spec, plan.n_rows, named_folds, first_held_out(plan.spec.validation, data, engine))

        scan = Scan(
            plan.numeric,
            self.levels,
            frozenset(plan.required),
            plan.spec.weights,
            self.split,
            computed=self._computed,
            labels=plan.grouped_by,
            absorbed=self.absorbed.rows if self.absorbed else None,
        )
        self.scans = [DatasetScan(scan, data.partitions)]
        if validation:
            self.scans.append(DatasetScan(self._validation_scan(scan, validation, markers), validation.partitions))
        self._collect_stats()
        self._settle_levels()
        self.terms = plan.learned_terms(self.ranges, self.stats.samples)
        self.design = Design(self.terms, plan.spec.intercept, self.levels)
        if self.absorbed:
            check_effects_memory(plan, len(self.absorbed), self.design.width, self.split)
        if plan.spec.unseen == "average":
            check_averages(plan.features, self.levels, plan.categories)

    def count(self, fold_ids: FoldIds) -> int:
        """The number of observations: rows, or the sum of frequency weights."""
        if are_frequencies(self.plan.spec.weights):
            return round(float(self.stats.weight[list(fold_ids)].sum()))
        return self.stats.n_rows(fold_ids)

    def n_codes(self, column: str) -> int:
        """How many codes a column has in `RowBlock.codes`."""
        return len(
            self.absorbed.indexes[column] if self.absorbed and column not in self.levels else self.levels[column]
        )

    def fills(self, fold_ids: FoldIds) -> Fills:
        """What stands in for missing numbers when these folds train."""
        if self.plan.spec.missing != "impute":
            return {}
        means = self.stats.means(fold_ids)
        return {name: means[name] for name in self.plan.filled}

    @property
    def imputes_training_rows(self) -> bool:
        """Some training rows are imputed, so each training part needs a pass of its own."""
        return any(self.plan.columns[name].missing for name in self.plan.filled)

    def map(self, task: Callable[[Partition], T], partitions: Sequence[Partition], engine: Engine) -> Iterator[T]:
        """Each partition's result, with progress reported."""
        for done, result in enumerate(engine.map(task, partitions), 1):
            self.progress.advance(done / len(partitions))
            yield result

    def _with_levels_of(self, source: Source, known: Mapping[str, Levels], markers: Markers) -> dict[str, Levels]:
        """The `known` levels and a dataset's own. Its `OSLO` is a known `Oslo`, where spellings are merged."""
        found = {name: set(levels.values) for name, levels in known.items()}
        wanted = {name: Levels(levels.type, []) for name, levels in known.items()}
        task = partial(distinct_values, wanted, markers, self._computed)
        for values in self.map(task, source.partitions, self.engine) if known else ():
            for name, levels in known.items():
                found[name].update(levels.others(values[name]))
            self.plan.check_width(
                {name: len(found[name]) for name in self.plan.categories if name not in self.plan.pooled}
            )
        return {name: self._levels(name, values) for name, values in found.items()}

    def _levels(self, name: str, values: Iterable[str | float | None]) -> Levels:
        column = self.plan.column(name)
        keeps_missing = any(source not in self.plan.required for source in self._computed.stored([name]))
        return Levels.sorted(column.type, values, keeps_missing, column.format)

    def _settle_levels(self) -> None:
        """Pools rare levels and checks references, now that the training rows of each level are known."""
        plan = self.plan
        training = self.split.training
        rows = self.stats.level_counts(training)
        pooled = {name: category.pooled(self.levels[name], rows[name]) for name, category in plan.pooled.items()}
        plan.check_width({name: len(pooled.get(name, self.levels[name])) for name in plan.categories})
        for name, levels in pooled.items():
            self.stats.recode(name, levels.codes_of(self.levels[name]), len(levels))
        self.levels = self.levels | pooled
        self.scans = [
            replace(each, scan=replace(each.scan, levels={**each.scan.levels, **pooled})) for each in self.scans
        ]
        present = self.stats.present(training)
        for name, category in plan.terms.categories.items():
            category.check_reference(self.levels[name].among(present[name]))

    def _count_folds(self, column: str) -> int:
        folds = len(self.levels[column])
        self.plan.check_folds(folds)
        if folds < 2:
            raise InvalidError("invalid_validation", f"Column {quoted(column)} names one fold; two or more are needed.")
        return folds

    def _validation_scan(self, scan: Scan, validation: Source, markers: Markers) -> Scan:
        """Validation rows need no cluster, and weigh the same where their dataset has no weights."""
        is_weighted = scan.weights and any(column.name == scan.weights.column for column in validation.summary.columns)
        levels = {name: self.levels[name] for name in self.plan.categories}
        absorbed = self.absorbed.rows_of(validation) if self.absorbed else None
        weights = scan.weights if is_weighted else None
        return replace(scan, levels=levels, weights=weights, held_out=True, markers=markers, absorbed=absorbed)

    def _collect_stats(self) -> None:
        plan = self.plan
        split = self.split
        is_summarised = plan.uses_every_row and not split.holds_out_rows and plan.spec.missing != "impute"
        sampled = {basis.variable.column for basis in plan.terms.bases if basis.needs_sample}
        is_summarised &= not sampled and plan.computed.keys().isdisjoint(plan.numeric)
        numeric = [] if is_summarised else plan.numeric
        n_levels = {name: len(self.levels[name]) for name in plan.categories}
        counts = 8 * split.n_fold_ids * sum(n_levels.values())
        plan.check_memory(_COPIES_OF_COUNTS * counts, "Counting each level's rows by fold", "Use fewer folds.")
        collector = StatsCollector(plan, split, numeric, n_levels, sampled)
        if is_summarised and len(split.training) == 1 and not self.levels:
            parts = [collector([])]
            parts[0].rows[0] = plan.n_rows
        else:
            parts = [self._collect(collector, self.scans[0])]
        parts += [self._collect(collector, dataset) for dataset in self.scans[1:]]
        self.missing = parts[0].missing
        self.rows_dropped = parts[0].dropped
        self.incomplete_validation_rows = sum(stats.dropped for stats in parts[1:])
        plan.check_dropped(self.missing, self.rows_dropped, self.rows_dropped + int(parts[0].rows.sum()))
        self.stats: TrainingStats = total(parts)
        if not self.stats.n_rows(split.training):
            raise InvalidError("no_rows", "No complete row with a weight above 0 is left to train on.")

        measured = self.stats
        if self.imputes_training_rows and not plan.computed.keys().isdisjoint(numeric):
            # What is computed from a fill can lie outside the range of the complete rows.
            filled = replace(self.scans[0], scan=replace(self.scans[0].scan, fills=self.fills(split.training)))
            measured = self._collect(replace(collector, sampled=()), filled)
        self.ranges = {name: (plan.column(name).min or 0.0, plan.column(name).max or 0.0) for name in plan.numeric}
        for name, least, greatest in zip(numeric, measured.least, measured.greatest, strict=True):
            if np.isnan(least):
                raise InvalidError("missing_values", f"Column {quoted(name)} has no value in any training row.")
            self.ranges[name] = float(least), float(greatest)

    def _collect(self, collector: StatsCollector, dataset: DatasetScan) -> TrainingStats:
        needs_numbers = collector.numeric or dataset.scan.held_out
        scan = dataset.scan if needs_numbers else replace(dataset.scan, numeric=dataset.scan.numeric[:1])
        return total(chain([collector([])], self.map(partial(visit, scan, collector), dataset.partitions, self.engine)))


def total(results: Iterable[T]) -> T:
    return reduce(operator.iadd, results)


def visit(scan: Scan, task: Callable[[Iterable[RowBlock]], T], partition: Partition) -> T:
    # Whole columns are transformed, unused rows too, and those may hold anything.
    with np.errstate(all="ignore"):
        return task(scan.blocks(partition))
