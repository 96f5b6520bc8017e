"""What Huber and quantile regression share: least squares picks the columns, and a solver iterates over the rows."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, Notice
from fitline.fitting.estimators.base import Estimate, Estimator
from fitline.fitting.estimators.least_squares import LeastSquares
from fitline.fitting.passes import PassRunner
from fitline.fitting.row_matrix import row_matrix
from fitline.fitting.split import FoldIds
from fitline.fitting.training_data import TrainingData
from fitline.regression.covariance import CoefficientCovariance
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.rows import RowMatrix
from fitline.regression.linalg.tile import TARGET, by_slot
from fitline.regression.solvers.convergence import NotConvergedError
from fitline.regression.solvers.least_squares import Solution
from fitline.schemas.results import Training, finite
from fitline.terms.weights import are_frequencies

# Past this sum of variance inflation factors, the solver gets orthonormal columns, at a product for each row.
_ILL_CONDITIONED = 1e7


@dataclass
class RowProblem:
    """A training part as a solver sees it, and the mean loss after each of its iterations.

    whitener: (k, k), which makes the weighted columns orthonormal. least_squares: (k,), its coefficients.
    n: the number of observations, which is the sum of the weights where those are frequencies.
    """

    data: TrainingData
    rows: RowMatrix
    whitener: Floats
    least_squares: Floats
    n: int
    losses: list[float] = field(default_factory=list)

    @property
    def repeats(self) -> bool:
        return are_frequencies(self.data.plan.spec.weights)

    @property
    def df(self) -> int:
        return self.n - len(self.whitener)

    @property
    def unit(self) -> float:
        return float(self.data.design.units[TARGET])

    def on_iteration(self, loss: float) -> None:
        self.losses.append(loss * self.data.family.loss_unit(self.unit))
        done = len(self.losses)
        self.data.progress.advance(done / (done + 10), epoch=done, train_loss=finite(self.losses[-1]))

    def whitened_products(self, weights: Floats) -> Floats:
        """Xᵀ·diag(w)·X of the orthonormal columns."""
        return self.whitener @ self.rows.normal_equations(weights, weights)[0] @ self.whitener.T


@dataclass(frozen=True)
class RowSolution:
    """The coefficients (k,), and fields of `Estimate`. Without a `covariance` there are no standard errors."""

    coefficients: Floats
    scale: float
    covariance: CoefficientCovariance | None = None
    bread: Floats | None = None
    statistics: dict[str, float] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)


class MEstimator(Estimator):
    """Minimises a loss of the residuals that is not their square."""

    share_of_moments = 0.15
    method: ClassVar[Literal["irls", "interior_point"]]
    # The numbers that it holds for each row, at its peak.
    numbers_per_row: ClassVar[int]

    @abstractmethod
    def solve(self, problem: RowProblem, needs_errors: bool) -> RowSolution: ...

    def fit(self, passes: PassRunner, fold_ids: FoldIds) -> Estimate:
        data = passes.data
        family = data.plan.spec.family
        size = 8 * self.numbers_per_row * data.stats.n_rows(fold_ids)
        data.plan.check_memory(size, f"The residuals of family {family}", "Use fewer rows.")
        start = LeastSquares().fit(passes, fold_ids)
        factorisation = start.factorisation
        if factorisation is None or not start.rank:
            return start
        is_model = fold_ids == data.split.training
        if is_model:
            data.progress.stage(0.5 if data.split.has_folds else 0.95)
        problem, basis = _problem(passes, start, factorisation)
        try:
            found = self.solve(problem, needs_errors=is_model and problem.df > 0)
        except NotConvergedError:
            detail = (
                f"Family {family} did not reach its optimum in {len(problem.losses):,} iterations. Look for "
                "features that are nearly collinear, and for values that are far larger than the rest of their column."
            )
            raise InvalidError("not_converged", detail) from None
        residual = -(basis @ DoubleDouble.of(found.coefficients))
        residual.high[-1] = 1
        return replace(
            start,
            residual=residual,
            training=Training(method=self.method, epochs=len(problem.losses), precision=passes.precision),
            factorisation=factorisation.at(residual, start.part.moments) if found.covariance else None,
            curves={"epoch": np.arange(1.0, len(problem.losses) + 1), "train_loss": np.array(problem.losses)},
            warnings=found.warnings,
            covariance=found.covariance,
            bread=found.bread,
            scale=found.scale,
            statistics=found.statistics,
        )


def _problem(passes: PassRunner, start: Estimate, factorisation: Solution) -> tuple[RowProblem, DoubleDouble]:
    """With the solver's columns as combinations of the part's: (the part's columns, k)."""
    part = start.part
    kept = factorisation.kept
    n = passes.data.count(part.fold_ids)
    if factorisation.inflation(part.moments).sum() < _ILL_CONDITIONED:
        rows = row_matrix(passes, part.fold_ids, part.fills, part.slots[kept])
        problem = RowProblem(passes.data, rows, factorisation.whitener.high[:, kept], -start.residual.high[kept], n)
        return problem, DoubleDouble.of(np.eye(len(kept))[:, kept])
    basis = factorisation.whitener.transpose()
    rows = row_matrix(passes, part.fold_ids, part.fills, by_slot(basis, part.slots, passes.data.design.width))
    return RowProblem(passes.data, rows, np.eye(len(factorisation.effects)), factorisation.effects, n), basis
