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
from fitline.regression.covariance import CoefficientCovariance
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.mean_covariance import Coefficients
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES, TARGET, Relations, by_slot
from fitline.regression.solvers.least_squares import Solution
from fitline.schemas.results import Training
from fitline.terms.average import average_products, averaged_factor
from fitline.terms.design import DesignColumn
from fitline.terms.weights import are_frequencies


def columns_of(data: TrainingData, fold_ids: FoldIds) -> tuple[list[DesignColumn], Integers]:
    """The `regressors` and `slots` of these folds' `TrainingPart`."""
    if not data.stats.n_rows(fold_ids):
        raise InvalidError("invalid_validation", "All usable rows are in one fold, which leaves none to train on.")
    regressors = data.design.regressors(data.stats.present(fold_ids))
    slots = np.array([ONES, *(regressor.slot for regressor in regressors[data.plan.spec.intercept :]), TARGET])
    return regressors, slots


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
        regressors, slots = columns_of(data, fold_ids)
        fills = data.fills(fold_ids)
        return cls(fold_ids, fills, regressors, slots, passes.moments(fold_ids, slots, fills))

    @property
    def positions(self) -> slice:
        """Where the regressors are among the columns."""
        return slice(len(self.slots) - 1 - len(self.regressors), -1)

    def held_out_moments(self, passes: PassRunner, fold_ids: FoldIds) -> Moments:
        """The moments of other folds over this part's columns, with the levels that it lacks at the average."""
        design = passes.data.design
        counts = passes.data.stats.level_counts(self.fold_ids)
        if all(rows.all() for rows in counts.values()):
            return passes.moments(fold_ids, self.slots, self.fills)
        moments = passes.moments(fold_ids, np.arange(design.width), self.fills)
        average_products(design, moments.products, counts)
        return moments.of_columns(self.slots)


@dataclass(frozen=True)
class Estimate:
    """A fitted training part. Arrays run over the part's columns.

    residual: the factors of the shifted columns that give a row's residual: the negated coefficients, then 1.
    kept: the columns that have an estimate. relations: the collinearities for which the others have none.
    rank: the number of free coefficients, where that is a whole number.
    factorisation: of the part's moments, where it gives the estimates' covariance.
    curves, solver: the losses by epoch, and the settings that the solver chose, where it has any.
    covariance: of the factorisation's effects, where the family's dispersion does not give the classical one.
    bread: of a sandwich covariance, over the effects, where the loss's curvature is not that of the moments.
    scale: of the residuals, in working units, where the family's loss depends on it.
    statistics: fields of `Statistics` that only the estimator knows.
    n_absorbed: the number of free absorbed effects. n_nested: those of them that lie within clusters.
    means: the columns' means under the request's weights, where the part's moments have other weights.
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
    covariance: CoefficientCovariance | None = None
    bread: Floats | None = None
    scale: float | None = None
    statistics: Mapping[str, float] = field(default_factory=dict)
    n_absorbed: int = 0
    n_nested: int = 0
    means: DoubleDouble | None = None

    def scorer(self, data: TrainingData) -> FoldScorer:
        counts = data.stats.level_counts(self.part.fold_ids)
        relations = None

        def for_tiles(factor: DoubleDouble) -> DoubleDouble:
            return averaged_factor(data.design, by_slot(factor, self.part.slots, data.design.width), counts)

        if len(self.relations.sizes):
            shifted = self.part.moments.shifted(DoubleDouble.of(self.relations.factors.T)).transpose()
            relations = Relations(for_tiles(shifted).high, self.relations.sizes)
        unseen = {name: rows == 0 for name, rows in counts.items() if not rows.all()}
        family = data.family.configured(data.plan.spec.quantile, self.scale, are_frequencies(data.plan.spec.weights))
        return FoldScorer(for_tiles(self.residual), unseen, relations, family)


class Estimator(ABC):
    """A way to find coefficients. A fit calls it once for the model, and once for each fold's training part."""

    # The share of the whole fit's progress that is done once the model's moments are summed.
    share_of_moments = 0.6
    # Its peak memory in bytes for each pair of the design's columns, as measured on a category of 1,500 levels.
    bytes_per_pair = 192

    @abstractmethod
    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate: ...

    def refined(self, estimate: Estimate, gradient: Floats) -> Estimate:
        """The estimate, improved if it can be by the gradient (width,) that the scoring pass found at it."""
        return estimate


def residual_factor(moments: Moments, coefficients: Coefficients, balanced: bool) -> DoubleDouble:
    """Where residuals are known to sum to 0, that gives the intercept more digits than the coefficients hold."""
    residual = DoubleDouble.of(np.concatenate([[-coefficients.intercept], -coefficients.slopes, [1.0]]))
    if not balanced:
        return moments.shifted(residual)
    residual[ONES] = -(moments.products[ONES, 1:] @ residual[1:]) / moments.products[ONES, ONES]
    return residual
