"""What the fits with a link share, penalised or not: the null model, a start, and Newton's iterations from there."""

from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError
from fitline.fitting.deviance import Deviance, Rows
from fitline.fitting.estimators.base import TrainingPart, columns_of
from fitline.fitting.null_model import NullModel, fit_null
from fitline.fitting.passes import PassRunner
from fitline.fitting.separation import SeparationSearch, separation
from fitline.fitting.split import FoldIds
from fitline.fitting.start import SampleFit, TargetSurvey, greatest_sizes, sample_fit, survey
from fitline.regression.families.exponential import ExponentialFamily
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import Moments, TooFewDigitsError
from fitline.regression.linalg.tile import ONES
from fitline.regression.solvers.newton import ColumnPenalties, Derivatives, Newton
from fitline.schemas.fit import PENALTY_ADVICE
from fitline.schemas.results import finite
from fitline.terms.design import DesignColumn

_MOST_ITERATIONS = 200
# The last step leaves the estimates with its square for an error, and the Hessian before it with the step itself.
_TOLERANCE = 1e-9
# Where each pass takes noticeable time. Standard errors then keep six digits or more, and estimates all of theirs.
_TOLERANCE_OF_MANY_ROWS = 1e-6
_MANY_VALUES = 2**21
# From this iteration on, rows that still move so far are a sign of separation.
_FIRST_SUSPICION = 3
_STILL_MOVING = 0.5


@dataclass(frozen=True)
class LikelihoodProblem:
    """One training part, as far as it is known before Newton's first pass, and the mean loss by iteration."""

    deviance: Deviance
    regressors: list[DesignColumn]
    found: TargetSurvey
    null: NullModel
    losses: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, passes: PassRunner, fold_ids: FoldIds) -> "LikelihoodProblem":
        data = passes.data
        family = data.family
        assert isinstance(family, ExponentialFamily)
        regressors, slots = columns_of(data, fold_ids)
        rows = Rows(passes, fold_ids, data.fills(fold_ids))
        found = survey(rows)
        bounds = (0.0, 0.0)
        if data.plan.spec.intercept:
            mean = found.total / found.weight
            if not np.isfinite(mean):
                raise _overflow()
            if mean in family.limits:
                raise separation(rows, f"the target is {mean:g} in every row", "Fit rows with other targets too.")
            bounds = family.link(mean) - found.greatest_offset, family.link(mean) - found.least_offset
        free = np.arange(not data.plan.spec.intercept, len(slots) - 1)
        return cls(Deviance(rows, family, slots, free), regressors, found, fit_null(rows, family, bounds))

    def null_point(self) -> DoubleDouble:
        return DoubleDouble.of(np.where(self.deviance.free == ONES, self.null.intercept, 0.0))

    def start(self, penalty: ColumnPenalties) -> tuple[DoubleDouble, Derivatives, Floats]:
        """The sample's fit, or as much of it as is no worse than the null model. Then as `Deviance.first`."""
        null = self.null_point()
        self._report(self.null.value)
        sampled = sample_fit(self.deviance, self.found, self.null, null, penalty)
        self.found.sample.clear()
        from_sample = (self._approach(sampled, penalty) if sampled.moments else sampled.point) - null
        for share in (1.0, 0.25, 0.0):
            point = null + from_sample * share
            at, totals = self.deviance.first(point)
            if at.value + penalty.at(point) <= self.null.value * (1 + 1e-9):
                break
        if not (np.isfinite(at.value) and np.isfinite(at.descent.high).all()):
            raise _overflow()
        self._report(at.value)
        return point, at, totals

    def _approach(self, sampled: SampleFit, penalty: ColumnPenalties) -> DoubleDouble:
        """Passes for the gradient alone, with the sample's Hessian."""
        at = self.deviance(sampled.point, None, with_hessian=False)
        if not at.value + penalty.at(sampled.point) <= self.null.value:
            return sampled.point
        self._report(at.value)
        at = replace(self.deviance.over(replace(at, moments=sampled.moments)), descent=at.descent)
        newton = Newton(self.deviance, sampled.point, at, self.deviance.rows.passes.data.progress.advance, False)
        for _ in newton.approach(penalty, _TOLERANCE_OF_MANY_ROWS * 0.8, greatest_sizes(self.deviance)):
            self._report(newton.at.value)
        return newton.proposal

    def descend(self, newton: Newton, penalty: ColumnPenalties, search: SeparationSearch | None) -> dict[str, Floats]:
        """To the minimum. Returns the curves of `History`, which start at the null model."""
        tolerance = _TOLERANCE_OF_MANY_ROWS if self.deviance.rows.n_values > _MANY_VALUES else _TOLERANCE
        steps = newton.steps(penalty, tolerance, greatest_sizes(self.deviance))
        before = newton.point
        for iteration, _ in enumerate(islice(steps, _MOST_ITERATIONS), 1):
            if not np.isfinite(newton.at.value):
                raise _overflow()
            self._report(newton.at.value)
            if search and iteration >= _FIRST_SUSPICION and newton.at.moved > _STILL_MOVING:
                search.check((newton.point - before).high)
            before = newton.point
        if newton.converged:
            return {"epoch": np.arange(len(self.losses), dtype=np.float64), "train_loss": np.array(self.losses)}
        if search:
            # Where every row is separated, the coefficients themselves may prove it though no step does.
            search.check(newton.point.high)
        if not self.deviance.rows.passes.precise:
            raise TooFewDigitsError
        raise InvalidError(
            "not_converged",
            f"After {len(self.losses) - 1} iterations, a step still changed the linear predictor by {newton.size:.2g}. "
            "The features all but separate the target, or some rows lie very far from the rest. Take the logarithm of "
            "skewed features, leave some out, or add a stronger penalty.",
            advice=PENALTY_ADVICE,
        )

    def residual(self, point: DoubleDouble) -> DoubleDouble:
        """`Estimate.residual`."""
        residual = DoubleDouble.of(np.eye(1, len(self.deviance.slots), len(self.deviance.slots) - 1)[0])
        residual[self.deviance.free] = -point
        return residual

    def part(self, moments: Moments) -> TrainingPart:
        rows = self.deviance.rows
        return TrainingPart(rows.fold_ids, rows.fills, self.regressors, self.deviance.slots, moments)

    def _report(self, value: float) -> None:
        """Keep an iteration's mean loss, which the job shows too unless this is a fold's fit."""
        loss = 2 * value / self.deviance.family.deviance_per_loss / self.found.weight
        iteration = len(self.losses)
        self.losses.append(loss)
        data = self.deviance.rows.passes.data
        if self.deviance.rows.fold_ids == data.split.training:
            data.progress.advance(1 - 0.75**iteration, epoch=iteration, train_loss=finite(loss))


def _overflow() -> InvalidError:
    return InvalidError(
        "overflow",
        "The deviance, or some row's prediction, lies beyond the range of float64. Take the logarithm of any feature "
        "with values very far from the rest, or rescale the target or the offset.",
    )
