"""The Estimator seam: from one training part to one kind of result, whatever the method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import InvalidError, Notice
from fitline.fitting.passes import PassRunner
from fitline.fitting.scoring import FoldScorer
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import Fills, TrainingData
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.mean_covariance import Coefficients
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES, TARGET, Relations, by_slot
from fitline.regression.solvers.least_squares import Solution
from fitline.schemas.results import Training
from fitline.terms.design import DesignColumn


@dataclass(frozen=True)
class TrainingPart:
    """The rows of some folds, as an estimator sees them. Levels and fills are learned from these rows alone.

    Its columns are [ones, regressors but the intercept, target], and `slots` has their slots in the design.
    """

    fold_ids: FoldIds
    fills: Fills
    regressors: list[DesignColumn]
    slots: Integers
    moments: Moments

    @classmethod
    def of(cls, passes: PassRunner, fold_ids: FoldIds) -> Self:
        data = passes.data
        regressors = data.design.regressors(data.stats.present(fold_ids))
        _check_rows(data, fold_ids, len(regressors))
        slots = np.array([ONES, *(regressor.slot for regressor in regressors[data.plan.spec.intercept :]), TARGET])
        fills = data.fills(fold_ids)
        return cls(fold_ids, fills, regressors, slots, passes.moments(fold_ids, slots, fills))

    @property
    def positions(self) -> slice:
        """Where the regressors are among the columns."""
        return slice(len(self.slots) - 1 - len(self.regressors), -1)


@dataclass(frozen=True)
class Estimate:
    """A fitted training part. Arrays run over the part's columns.

    residual: the factors of the shifted columns that give a row's residual: the negated coefficients, then 1.
    kept: the columns that have an estimate. relations: the collinearities for which the others have none.
    rank: the number of free coefficients, where that is a whole number.
    factorisation: of the part's moments, where it gives the estimates' covariance.
    curves, solver: the losses by epoch, and the settings that the solver chose, where it has any.
    """

    part: TrainingPart
    residual: DoubleDouble
    kept: Flags
    relations: Relations
    training: Training
    rank: int | None = None
    factorisation: Solution | None = None
    curves: Mapping[str, Floats] = field(default_factory=dict)
    solver: Mapping[str, float | None] = field(default_factory=dict)
    warnings: Sequence[Notice] = ()

    def scorer(self, data: TrainingData) -> FoldScorer:
        counts = data.stats.level_counts(self.part.fold_ids)
        relations = None

        def for_tiles(factor: DoubleDouble) -> DoubleDouble:
            return data.design.averaged(by_slot(factor, self.part.slots, data.design.width), counts)

        if len(self.relations.sizes):
            shifted = self.part.moments.shifted(DoubleDouble.of(self.relations.factors.T)).transpose()
            relations = Relations(for_tiles(shifted).high, self.relations.sizes)
        unseen = {name: rows == 0 for name, rows in counts.items() if not rows.all()}
        return FoldScorer(for_tiles(self.residual), unseen, relations)


class Estimator(ABC):
    """A way to find coefficients. A fit calls it once for the model, and once for each fold's training part."""

    # The share of the whole fit's progress that is done once the model's moments are summed.
    share_of_moments = 0.6

    @abstractmethod
    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate: ...

    def refined(self, estimate: Estimate, gradient: Floats) -> Estimate:
        """The estimate, improved if it can be by the gradient (width,) that the scoring pass found at it."""
        return estimate


def _check_rows(data: TrainingData, fold_ids: FoldIds, n_coefficients: int) -> None:
    n = data.count(fold_ids)
    if not n:
        raise InvalidError("invalid_validation", "All usable rows are in one fold, which leaves none to train on.")
    if n_coefficients > n and not data.plan.is_penalized:
        part = "training rows" if fold_ids == data.split.training else "rows of a fold's training part"
        raise InvalidError(
            "too_few_rows",
            f"{n:,} {part} cannot determine {n_coefficients:,} coefficients. "
            'Use fewer features or more rows, or add a penalty, such as {"alpha": "cv"}.',
        )


def residual_factor(moments: Moments, coefficients: Coefficients, balanced: bool) -> DoubleDouble:
    """Where residuals are known to sum to 0, that gives the intercept more digits than the coefficients hold."""
    residual = DoubleDouble.of(np.concatenate([[-coefficients.intercept], -coefficients.slopes, [1.0]]))
    if not balanced:
        return moments.shifted(residual)
    residual[ONES] = -(moments.products[ONES, 1:] @ residual[1:]) / moments.products[ONES, ONES]
    return residual
