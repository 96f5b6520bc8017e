"""Signs that a target does not suit the family that it was fitted with."""

import math
from collections.abc import Iterator

from fitline.errors import Notice, quoted
from fitline.fitting.estimators import Estimate
from fitline.fitting.training_data import TrainingData
from fitline.regression.linalg.tile import TARGET
from fitline.regression.residuals import chi_squared_tail
from fitline.regression.scores import ErrorSums

# Standard errors are then a tenth too small. The excess must also be beyond chance, at this level.
_OVERDISPERSED = 1.2
_CHANCE = 0.001


def family_warnings(data: TrainingData, fitted: Estimate, train: ErrorSums) -> Iterator[Notice]:
    if not data.family.has_link and _is_binary(data, train):
        cause = (
            f"The target {quoted(data.plan.spec.target)} is 0 or 1, and a line predicts chances below 0 and above 1."
        )
        yield Notice.of("binary_target", cause, advice='For yes or no, set family to "binomial".')
    if data.family.has_z_tests and data.plan.spec.covariance.type == "classical" and fitted.rank:
        yield from _overdispersion(data, data.count(fitted.part.fold_ids) - fitted.rank, train)


def _is_binary(data: TrainingData, train: ErrorSums) -> bool:
    """Of all values from 0 to 1 with the mean m, only zeros and ones have a variance as large as m·(1 - m)."""
    variable = data.plan.target
    if variable.function or data.ranges[variable.column] != (0, 1):
        return False
    unit = float(data.design.units[TARGET])
    # The sums are of the target less a typical value of it. If that is 1, this is 1 - m, which serves as well.
    mean = abs(train.origin + train.mean) * unit
    return math.isclose(train.variation / train.weight * unit**2, mean * (1 - mean), rel_tol=1e-10)


def _overdispersion(data: TrainingData, df: int, train: ErrorSums) -> Iterator[Notice]:
    # Single yeses and noes cannot vary more than their mean says. Shares can, and only they add target terms.
    if (
        df
        and train.target_terms
        and train.pearson > _OVERDISPERSED * df
        and chi_squared_tail(train.pearson, df) < _CHANCE
    ):
        ratio = train.pearson / df
        cause = (
            f"The target varies {ratio:.3g} times as much as family {data.plan.spec.family} assumes, so the standard "
            f"errors are about {math.sqrt(ratio):.2g} times too small. The estimates stand."
        )
        yield Notice.of("overdispersion", cause, advice='Ask for robust errors: {"covariance": {"type": "HC1"}}.')
