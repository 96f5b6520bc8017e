"""The scales that a model can answer on: its target's, its link's, and that of the column behind `log(price)`."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, quoted
from fitline.expressions import Expression, apply
from fitline.prediction.model import FittedModel
from fitline.regression.families import Family
from fitline.schemas.predict import ScaleName

Interval = Literal["confidence", "prediction"]
# Its result is added as a float is: numbers by row, or an expression.
Pick = Callable[[Floats], Any]


@dataclass(frozen=True)
class Scale:
    """The target's own scale. `target` names what is predicted. Methods take the linear predictor, (rows,)."""

    target: str
    family: Family
    # Whether the function of the target is undone.
    is_inverse: ClassVar[bool] = False

    def predictions(self, linear: Floats) -> Floats:
        return self.family.mean(linear)

    def expression(self, linear: Expression) -> Expression:
        """`predictions`, for the exports."""
        return self.family.mean_expression(linear)

    def limits(self, lower: Floats, upper: Floats, interval: Interval) -> tuple[Floats, Floats]:
        return self.predictions(lower), self.predictions(upper)

    def by_group(self, smearing: Floats, pick: Pick) -> "Scale":
        """With each group's own `Internals.smearing`. `pick` gives each row its group's entry of such a table."""
        return self


class _Link(Scale):
    def predictions(self, linear: Floats) -> Floats:
        return linear

    def expression(self, linear: Expression) -> Expression:
        return linear


@dataclass(frozen=True)
class _FromLog(Scale):
    """Duan's smearing estimate, exp(ŷ)·mean(exp r). The column is that less `shift`, which is 1 for log1p."""

    log_smearing: float
    shift: float
    is_inverse: ClassVar[bool] = True

    def predictions(self, linear: Floats) -> Floats:
        return self._inverse(self.family.mean(linear) + self.log_smearing)

    def expression(self, linear: Expression) -> Expression:
        mean = apply("exp", self.family.mean_expression(linear) + self.log_smearing)
        return mean - self.shift if self.shift else mean

    def limits(self, lower: Floats, upper: Floats, interval: Interval) -> tuple[Floats, Floats]:
        if interval == "confidence":
            return super().limits(lower, upper, interval)
        return self._inverse(lower), self._inverse(upper)

    def by_group(self, smearing: Floats, pick: Pick) -> Scale:
        return replace(self, log_smearing=pick(np.log(np.maximum(smearing, sys.float_info.min))))

    def _inverse(self, values: Floats) -> Floats:
        return np.expm1(values) if self.shift else np.exp(values)


@dataclass(frozen=True)
class _FromSquareRoot(Scale):
    """ŷ² + mean(r²)."""

    smearing: float
    is_inverse: ClassVar[bool] = True

    def predictions(self, linear: Floats) -> Floats:
        return self.family.mean(linear) ** 2 + self.smearing

    def expression(self, linear: Expression) -> Expression:
        return self.family.mean_expression(linear) ** 2 + self.smearing

    def limits(self, lower: Floats, upper: Floats, interval: Interval) -> tuple[Floats, Floats]:
        if interval == "prediction":
            # No root is negative, and squaring a negative limit would turn the interval around.
            return np.maximum(lower, 0) ** 2, np.maximum(upper, 0) ** 2
        lower, upper = self.family.mean(lower), self.family.mean(upper)
        return np.clip(0, lower, upper) ** 2 + self.smearing, np.maximum(lower**2, upper**2) + self.smearing

    def by_group(self, smearing: Floats, pick: Pick) -> Scale:
        return replace(self, smearing=pick(smearing))


class _RootQuantile(Scale):
    """A quantile of the root, squared, is that quantile of the column. It cannot lie below 0."""

    is_inverse = True

    def predictions(self, linear: Floats) -> Floats:
        return np.maximum(linear, 0) ** 2

    def expression(self, linear: Expression) -> Expression:
        return ((linear + apply("abs", linear)) / 2) ** 2


def scale_of(model: FittedModel, name: ScaleName | None) -> Scale:
    family = model.family
    if name != "original":
        return (_Link if name == "link" else Scale)(model.spec.target, family)
    variable = model.terms().target.variable
    if variable.function is None and variable.computation is None:
        return Scale(model.spec.target, family)
    if variable.function not in ("log", "log1p", "sqrt"):
        cause = f"Only log, log1p and sqrt can be undone, and the target is {quoted(model.spec.target)}"
        raise InvalidError("no_original_scale", f"{cause}. Leave scale out.")
    shift = float(variable.function == "log1p")
    if model.spec.family == "quantile":
        # An increasing function moves each quantile to the same quantile, so nothing is to be corrected.
        is_root = variable.function == "sqrt"
        return _RootQuantile(variable.column, family) if is_root else _FromLog(variable.column, family, 0.0, shift)
    smearing = model.internals.smearing
    if smearing is None:
        cause = "was imported as plain coefficients" if model.is_plain else "was stored without a usable one"
        detail = f"The mean of {quoted(variable.column)} needs a summary of the training residuals, and this model"
        raise InvalidError("no_original_scale", f"{detail} {cause}. Fit it again, or leave scale out.")
    if variable.function == "sqrt":
        return _FromSquareRoot(variable.column, family, smearing)
    return _FromLog(variable.column, family, math.log(max(smearing, sys.float_info.min)), shift)
