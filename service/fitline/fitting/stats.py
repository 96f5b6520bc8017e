"""What must be known of the rows before their moments are formed: levels, counts, ranges and means."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import InvalidError
from fitline.fitting.blocks import UNUSED, RowBlock, grouped_rows
from fitline.fitting.computed import ComputedColumns, as_labels
from fitline.fitting.fold_kernels import fold_sizes
from fitline.fitting.markers import Markers
from fitline.fitting.plan import Plan
from fitline.fitting.split import FoldIds, Split
from fitline.regression.linalg.moments import Columns
from fitline.regression.linalg.ranges import ranges_among
from fitline.tables import compute as pc
from fitline.tables.source import Partition
from fitline.terms.levels import Levels, numbers_as_arrow
from fitline.terms.sample import ValueSample
from fitline.terms.weights import are_frequencies


def distinct_values(
    wanted: Mapping[str, Levels], markers: Markers, computed: ComputedColumns, partition: Partition
) -> dict[str, set[str | float | None]]:
    found: dict[str, set[str | float | None]] = {name: set() for name in wanted}
    names = computed.stored(wanted)
    for batch in markers.read(partition, names):
        columns = dict(zip(names, batch.columns, strict=True))
        values = computed.values(wanted, computed.sources(wanted, columns))
        for name, levels in wanted.items():
            labels = values[name] if name in values else as_labels(columns[name], levels)
            distinct = pc.unique(numbers_as_arrow(labels) if isinstance(labels, np.ndarray) else labels)
            found[name].update(distinct.to_pylist())
    return found


@dataclass(frozen=True)
class StatsCollector:
    """The task that takes `TrainingStats` from blocks. `numeric` is empty where the summary has the ranges.

    sampled: the numeric columns of which a basis needs a sample.
    """

    plan: Plan
    split: Split
    numeric: list[str]
    n_levels: Mapping[str, int]
    sampled: Collection[str] = ()

    def __call__(self, blocks: Iterable[RowBlock]) -> "TrainingStats":
        stats = TrainingStats(self.split.n_fold_ids, self.numeric, self.n_levels)
        for block in blocks:
            self._count(stats, block)
            self._check_domains(block)
            if self.numeric:
                self._measure(stats, block)
            if self.sampled:
                self._sample(stats, block)
        return stats

    def _count(self, stats: "TrainingStats", block: RowBlock) -> None:
        n_fold_ids = self.split.n_fold_ids
        stats.rows += fold_sizes(block.fold_ids, n_fold_ids)
        if block.gaps:
            stats.missing.update({name: int(np.count_nonzero(gap)) for name, gap in block.gaps.items()})
            stats.dropped += int(np.count_nonzero(np.logical_or.reduce(list(block.gaps.values()))))
        if block.weights is None and not stats.by_level:
            return
        used = block.fold_ids != UNUSED
        fold_ids = block.fold_ids[used].astype(np.int64)
        weights = block.weights_of(used)
        if weights is not None:
            stats.weight += np.bincount(fold_ids, weights, n_fold_ids)
            stats.log_weight += np.bincount(fold_ids, np.log(weights), n_fold_ids)
        repeats = weights if weights is not None and are_frequencies(self.plan.spec.weights) else 1.0
        for name, counts in stats.by_level.items():
            np.add.at(counts.ravel(), fold_ids * counts.shape[1] + block.codes[name][used], repeats)

    def _check_domains(self, block: RowBlock) -> None:
        for variable in (v for v in self.plan.variables if v.function and v.column in block.numbers):
            values = block.numbers[variable.column]
            wrong = np.flatnonzero(variable.outside_domain(values) & (block.fold_ids != UNUSED))
            if len(wrong):
                cause = f"{variable.domain_error(values[wrong[0]])} in row {block.dataset_row(wrong[0])}"
                way_out = (
                    "Leave such rows out with where" if variable.computation else "Use the column as it is instead"
                )
                raise InvalidError("outside_domain", f"{cause}. {way_out}.")

    def _measure(self, stats: "TrainingStats", block: RowBlock) -> None:
        columns = Columns([block.numbers[name] for name in self.numeric])
        least, greatest = ranges_among(columns, self.split.trains(block.fold_ids))
        np.fmin(stats.least, least, out=stats.least)
        np.fmax(stats.greatest, greatest, out=stats.greatest)
        if self.plan.spec.missing != "impute":
            return
        k = len(self.numeric)
        groups = np.full(self.split.n_fold_ids + 1, UNUSED, dtype=np.int16)
        groups[list(self.split.training)] = self.split.training
        for fold_id, rows in grouped_rows(block.fold_ids, groups, k):
            values, _ = columns.take(rows, np.ones(k), np.zeros(k), precise=False)
            known = values == values
            weights = (np.ones(len(rows)) if block.weights is None else block.weights[rows]) * self._shrink
            stats.imputed += len(rows) - np.count_nonzero(known, axis=1)
            stats.known_weight[fold_id] += known.dot(weights)
            stats.sums[fold_id] += np.where(known, values, 0).dot(weights)

    def _sample(self, stats: "TrainingStats", block: RowBlock) -> None:
        rows = np.flatnonzero(self.split.trains(block.fold_ids))
        repeats = block.weights_of(rows) if are_frequencies(self.plan.spec.weights) else None
        for name in self.sampled:
            stats.add_sample(
                name, ValueSample.of(block.numbers[name][rows], repeats, rows + block.offset, self.split.seed)
            )

    @property
    def _shrink(self) -> float:
        """A power of two that brings the total weight below 1, so that no weighted sum overflows."""
        weights = self.plan.spec.weights
        heaviest = (weights and self.plan.columns[weights.column].max) or 1.0
        return 2.0 ** -math.frexp(heaviest * self.plan.n_rows)[1]


class TrainingStats:
    """Sums by fold id, and the training rows' ranges. They merge by addition.

    rows, weight, log_weight: (fold ids,). by_level: by category, its rows as (fold ids, levels).
    least, greatest, imputed: (numeric,). sums, known_weight: (fold ids, numeric), over the values that are not missing.
    missing: by column, the rows that were dropped for lacking it.
    """

    def __init__(self, n_fold_ids: int, numeric: list[str], n_levels: Mapping[str, int]) -> None:
        self.numeric = numeric
        self.rows = np.zeros(n_fold_ids, dtype=np.int64)
        self.weight = np.zeros(n_fold_ids)
        self.log_weight = np.zeros(n_fold_ids)
        self.by_level = {name: np.zeros((n_fold_ids, count)) for name, count in n_levels.items()}
        self.least, self.greatest = np.full(len(numeric), np.nan), np.full(len(numeric), np.nan)
        self.sums = np.zeros((n_fold_ids, len(numeric)))
        self.known_weight = np.zeros((n_fold_ids, len(numeric)))
        self.imputed = np.zeros(len(numeric), dtype=np.int64)
        self.missing: Counter[str] = Counter()
        self.dropped = 0
        self.samples: dict[str, ValueSample] = {}

    def __iadd__(self, other: Self) -> Self:
        for total in ("rows", "weight", "log_weight", "sums", "known_weight", "imputed", "missing", "dropped"):
            setattr(self, total, getattr(self, total) + getattr(other, total))
        self.least, self.greatest = np.fmin(self.least, other.least), np.fmax(self.greatest, other.greatest)
        for name, counts in self.by_level.items():
            counts += other.by_level[name]
        for name, sample in other.samples.items():
            self.add_sample(name, sample)
        return self

    def add_sample(self, name: str, sample: ValueSample) -> None:
        self.samples[name] = self.samples[name] + sample if name in self.samples else sample

    def recode(self, name: str, codes: Integers, n_levels: int) -> None:
        """Adds each of a category's levels to the one with its code in `codes`, (levels,)."""
        self.by_level[name] = np.array([np.bincount(codes, rows, n_levels) for rows in self.by_level[name]])

    def n_rows(self, fold_ids: FoldIds) -> int:
        return int(self.rows[list(fold_ids)].sum())

    def level_counts(self, fold_ids: FoldIds) -> dict[str, Floats]:
        """Each category's rows in these folds, by level. A frequency weight counts as so many rows."""
        return {name: counts[list(fold_ids)].sum(axis=0) for name, counts in self.by_level.items()}

    def present(self, fold_ids: FoldIds) -> dict[str, Flags]:
        """Which of each category's levels these folds have."""
        return {name: counts > 0 for name, counts in self.level_counts(fold_ids).items()}

    def means(self, fold_ids: FoldIds) -> dict[str, float]:
        """Each numeric column's weighted mean over these folds. One with no value there gets its least value."""
        sums = self.sums[list(fold_ids)].sum(axis=0)
        weights = self.known_weight[list(fold_ids)].sum(axis=0)
        means = np.divide(sums, weights, out=self.least.copy(), where=weights > 0)
        return dict(zip(self.numeric, means.clip(self.least, self.greatest).tolist(), strict=True))
