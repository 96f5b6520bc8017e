"""The pass that scores training rows, held-out rows and folds."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.passes import PassRunner
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills
from fitline.regression.families import Family, FittedRows
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import TARGET, Relations, Tile
from fitline.regression.residuals import ResidualSteps
from fitline.regression.scores import ErrorSums, weighted_sum
from fitline.terms.weights import are_frequencies


@dataclass(frozen=True)
class FoldScorer:
    """What scoring needs of a fitted part. Factors are by slot, for shifted tiles.

    unseen: by category, the levels that the training part lacks. The factors take them at the average level.
    """

    residual: DoubleDouble
    unseen: Mapping[str, Flags]
    relations: Relations | None
    family: Family

    def fitted_rows(self, tiler: Tiler, block: RowBlock, rows: Integers, tile: Tile) -> FittedRows:
        return tiler.fitted_rows(block, rows, tile, self.residual)

    def caveats(self, block: RowBlock, rows: Integers, tile: Tile) -> Counter[str]:
        """How many of these rows have an unseen level, and how many break a collinearity of the training part."""
        n_unseen = np.count_nonzero(self.unseen_rows(block, rows)) if self.unseen else 0
        n_broken = np.count_nonzero(self.relations.broken(tile)) if self.relations else 0
        return Counter(unseen_levels=int(n_unseen), not_estimable=int(n_broken))

    def unseen_rows(self, block: RowBlock, rows: Integers) -> Flags:
        is_unseen = np.zeros(len(rows), dtype=np.bool_)
        for name, unseen in self.unseen.items():
            is_unseen |= unseen[block.codes[name][rows]]
        return is_unseen


@dataclass(frozen=True)
class ScoringGroup:
    """Folds, and what scores them: the fit that they trained, or one that never saw them, or both."""

    fold_ids: FoldIds
    trained: FoldScorer | None = None
    out_of_fold: FoldScorer | None = None


@dataclass
class FitScores:
    """Sums in working units. `gradient` is the training rows' sum of w·r·x, by slot.

    `caveats` counts validation rows by the code of their warning. `steps` are of least squares' training residuals.
    `exponentials` is the sum of w·exp(r) in the data's units, for a log target.
    """

    gradient: Floats
    train: ErrorSums = field(default_factory=ErrorSums)
    validation: ErrorSums = field(default_factory=ErrorSums)
    caveats: Counter[str] = field(default_factory=Counter)
    steps: ResidualSteps = field(default_factory=ResidualSteps)
    exponentials: float = 0.0

    def __add__(self, other: "FitScores") -> "FitScores":
        return FitScores(
            self.gradient + other.gradient,
            self.train + other.train,
            self.validation + other.validation,
            self.caveats + other.caveats,
            self.steps + other.steps,
            self.exponentials + other.exponentials,
        )


def score(passes: PassRunner, groups: Sequence[ScoringGroup], fills: Fills) -> FitScores:
    """One pass over the rows of these groups."""
    return passes.run(
        partial(_score, groups, are_frequencies(passes.data.plan.spec.weights)),
        [group.fold_ids for group in groups],
        fills,
    )


def _score(groups: Sequence[ScoringGroup], repeats: bool, tiler: Tiler, blocks: Iterable[RowBlock]) -> FitScores:
    scored = FitScores(np.zeros(tiler.design.width))
    tiler = replace(tiler, prefers_views=True)
    are_in_order = sum(group.trained is not None for group in groups) == 1
    is_log = tiler.design.target.function in ("log", "log1p")
    for block in blocks:
        # Folds take turns, so their residuals must be put back in the order of the rows.
        residuals = np.full(0 if are_in_order else len(block), np.nan)
        for number, rows, tile in tiler.tiles(block):
            group = groups[number]
            if group.trained:
                family = group.trained.family
                fitted = group.trained.fitted_rows(tiler, block, rows, tile)
                scored.train += family.error_sums(fitted)
                scored.gradient += tile.weighted_sums(family.working(fitted).scores, tiler.design.width)
                if is_log:
                    scored.exponentials += weighted_sum(
                        np.exp(fitted.residuals * tiler.design.units[TARGET]), fitted.weights
                    )
                if family.is_least_squares and are_in_order:
                    scored.steps += ResidualSteps.of(_standardised(fitted, repeats))
                elif family.is_least_squares:
                    residuals[rows] = _standardised(fitted, repeats)
            if group.out_of_fold:
                fitted = group.out_of_fold.fitted_rows(tiler, block, rows, tile)
                scored.validation += group.out_of_fold.family.error_sums(fitted)
                scored.caveats += group.out_of_fold.caveats(block, rows, tile)
        scored.steps += ResidualSteps.of(residuals[~np.isnan(residuals)])
    return scored


def _standardised(fitted: FittedRows, repeats: bool) -> Floats:
    """The residuals at equal variance. `repeats` says that weights are frequencies, which leave that as it is."""
    return fitted.residuals if fitted.weights is None or repeats else fitted.residuals * np.sqrt(fitted.weights)
