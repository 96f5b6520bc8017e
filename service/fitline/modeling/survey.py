"""What must be known of the rows before their moments are formed: levels, counts, ranges and means."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.errors import InvalidError
from fitline.modeling.blocks import UNUSED, Block, as_labels, grouped_rows
from fitline.modeling.design import domain_fault, outside_domain
from fitline.modeling.levels import Levels, numbers_as_arrow
from fitline.modeling.plan import Plan
from fitline.modeling.split import Cells, Split
from fitline.modeling.weights import are_frequencies
from fitline.regression.doubled import Flags, Floats
from fitline.regression.moments import Columns
from fitline.tables import compute as pc
from fitline.tables.source import Piece


def distinct_values(wanted: Mapping[str, Levels], piece: Piece) -> dict[str, set[str | float | None]]:
    found: dict[str, set[str | float | None]] = {name: set() for name in wanted}
    for batch in piece.read(list(wanted)):
        for (name, levels), column in zip(wanted.items(), batch.columns, strict=True):
            labels = as_labels(column, levels)
            distinct = pc.unique(numbers_as_arrow(labels) if isinstance(labels, np.ndarray) else labels)
            found[name].update(distinct.to_pylist())
    return found


@dataclass(frozen=True)
class Surveyor:
    """Takes a survey. `numeric` is empty where the dataset's summary already gives the training ranges."""

    plan: Plan
    split: Split
    numeric: list[str]
    n_levels: Mapping[str, int]

    def __call__(self, blocks: Iterable[Block]) -> "Survey":
        survey = Survey(self.split.n_cells, self.numeric, self.n_levels)
        for block in blocks:
            self._count(survey, block)
            self._check_domains(block)
            if self.numeric:
                self._measure(survey, block)
        return survey

    def _count(self, survey: "Survey", block: Block) -> None:
        used = block.cells != UNUSED
        cells, weights, n_cells = block.cells[used].astype(np.int64), block.weights_of(used), self.split.n_cells
        survey.rows += np.bincount(cells, minlength=n_cells) if n_cells > 1 else len(cells)
        if weights is not None:
            survey.weight += np.bincount(cells, weights, n_cells)
            survey.log_weight += np.bincount(cells, np.log(weights), n_cells)
        repeats = weights if weights is not None and are_frequencies(self.plan.spec.weights) else 1.0
        for name, counts in survey.by_level.items():
            np.add.at(counts.ravel(), cells * counts.shape[1] + block.codes[name][used], repeats)
        if block.gaps:
            survey.missing.update({name: int(np.count_nonzero(gap)) for name, gap in block.gaps.items()})
            survey.dropped += int(np.count_nonzero(np.logical_or.reduce(list(block.gaps.values()))))

    def _check_domains(self, block: Block) -> None:
        for variable in (v for v in self.plan.variables if v.transform and v.column in block.numbers):
            values = block.numbers[variable.column]
            wrong = np.flatnonzero(outside_domain(variable, values) & (block.cells != UNUSED))
            if len(wrong):
                fault = f"{domain_fault(variable, values[wrong[0]])} in row {block.offset + wrong[0]}"
                raise InvalidError("outside_domain", f"{fault}. Use the column as it is instead.")

    def _measure(self, survey: "Survey", block: Block) -> None:
        columns, k = Columns([block.numbers[name] for name in self.numeric]), len(self.numeric)
        imputes = self.plan.spec.missing == "impute"
        groups = np.full(self.split.n_cells + 1, UNUSED, dtype=np.int16)
        groups[list(self.split.training)] = self.split.training if imputes else 0
        for cell, rows in grouped_rows(block.cells, groups, k):
            values, _ = columns.take(rows, np.ones(k), np.zeros(k), precise=False)
            np.fmin(survey.least, np.fmin.reduce(values, axis=1), out=survey.least)
            np.fmax(survey.greatest, np.fmax.reduce(values, axis=1), out=survey.greatest)
            if imputes:
                known = values == values
                weights = (np.ones(len(rows)) if block.weights is None else block.weights[rows]) * self._shrink
                survey.imputed += len(rows) - np.count_nonzero(known, axis=1)
                survey.known_weight[cell] += known.dot(weights)
                survey.sums[cell] += np.where(known, values, 0).dot(weights)

    @property
    def _shrink(self) -> float:
        """A power of two that brings the total weight below 1, so that no weighted sum overflows."""
        weights = self.plan.spec.weights
        heaviest = (weights and self.plan.columns[weights.column].max) or 1.0
        return 2.0 ** -math.frexp(heaviest * self.plan.n_rows)[1]


class Survey:
    """Sums by cell, and the training rows' ranges."""

    def __init__(self, n_cells: int, numeric: list[str], n_levels: Mapping[str, int]) -> None:
        self.numeric = numeric
        self.rows = np.zeros(n_cells, dtype=np.int64)
        self.weight, self.log_weight = np.zeros(n_cells), np.zeros(n_cells)
        self.by_level = {name: np.zeros((n_cells, count)) for name, count in n_levels.items()}
        self.least, self.greatest = np.full(len(numeric), np.nan), np.full(len(numeric), np.nan)
        self.sums, self.known_weight = np.zeros((n_cells, len(numeric))), np.zeros((n_cells, len(numeric)))
        self.imputed = np.zeros(len(numeric), dtype=np.int64)
        self.missing: Counter[str] = Counter()
        self.dropped = 0

    def __iadd__(self, other: Self) -> Self:
        for total in ("rows", "weight", "log_weight", "sums", "known_weight", "imputed", "missing", "dropped"):
            setattr(self, total, getattr(self, total) + getattr(other, total))
        self.least, self.greatest = np.fmin(self.least, other.least), np.fmax(self.greatest, other.greatest)
        for name, counts in self.by_level.items():
            counts += other.by_level[name]
        return self

    def n_rows(self, cells: Cells) -> int:
        return int(self.rows[list(cells)].sum())

    def level_counts(self, cells: Cells) -> dict[str, Floats]:
        """Each category's rows in these cells, by level. A frequency weight counts as so many rows."""
        return {name: counts[list(cells)].sum(axis=0) for name, counts in self.by_level.items()}

    def present(self, cells: Cells) -> dict[str, Flags]:
        """Which of each category's levels these cells have."""
        return {name: counts > 0 for name, counts in self.level_counts(cells).items()}

    def means(self, cells: Cells) -> dict[str, float]:
        """Each numeric column's weighted mean over these cells. One with no value there gets its least value."""
        sums, weights = self.sums[list(cells)].sum(axis=0), self.known_weight[list(cells)].sum(axis=0)
        means = np.divide(sums, weights, out=self.least.copy(), where=weights > 0)
        return dict(zip(self.numeric, means.clip(self.least, self.greatest).tolist(), strict=True))
