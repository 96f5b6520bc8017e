"""The estimators, a file for each, and the one choice among them."""

from fitline.fitting.estimators.absorbing import Absorbing
from fitline.fitting.estimators.base import Estimate, Estimator, TrainingPart
from fitline.fitting.estimators.descent import Descent
from fitline.fitting.estimators.huber import HuberRegression
from fitline.fitting.estimators.least_squares import LeastSquares
from fitline.fitting.estimators.maximum_likelihood import MaximumLikelihood
from fitline.fitting.estimators.penalized import Penalized
from fitline.fitting.estimators.penalized_likelihood import PenalizedLikelihood
from fitline.fitting.estimators.quantile import QuantileRegression
from fitline.fitting.plan import Plan
from fitline.schemas.fit import GradientDescent

__all__ = ["Estimate", "Estimator", "TrainingPart", "estimator_for"]


def estimator_for(plan: Plan) -> Estimator:
    """The estimator for a request's family, solver and penalty."""
    spec = plan.spec
    if plan.family.has_link:
        return PenalizedLikelihood(spec.penalty) if spec.penalty and plan.is_penalized else MaximumLikelihood()
    if spec.family == "huber":
        return HuberRegression()
    if spec.quantile is not None:
        return QuantileRegression(spec.quantile)
    exact = Penalized(spec.penalty) if spec.penalty and plan.is_penalized else LeastSquares()
    if spec.absorb:
        return Absorbing(exact)
    return Descent(spec.solver, exact) if isinstance(spec.solver, GradientDescent) else exact
