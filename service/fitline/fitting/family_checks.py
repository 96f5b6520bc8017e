"""The options that a family cannot take."""

from fitline.errors import InvalidError
from fitline.fitting.plan import Plan
from fitline.schemas.fit import GradientDescent


def check_family(plan: Plan) -> None:
    spec = plan.spec
    if isinstance(spec.solver, GradientDescent) and not plan.family.is_least_squares:
        detail = f"Gradient descent fits only family gaussian. Leave solver out: family {spec.family} needs no tuning."
        raise InvalidError("invalid_solver", detail)
    if spec.penalty and not plan.family.takes_penalty:
        raise InvalidError("invalid_penalty", f"Family {spec.family} takes no penalty. Leave penalty out.")
    if spec.family in ("huber", "quantile") and spec.covariance.type in ("HC2", "HC3"):
        detail = f"{spec.covariance.type} errors correct for leverage, which family {spec.family} lacks. Use HC1."
        raise InvalidError("invalid_covariance", detail)
