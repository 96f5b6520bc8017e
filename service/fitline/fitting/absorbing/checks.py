"""The options that absorbed effects do not combine with, and the memory that they take."""

from fitline.errors import InvalidError
from fitline.fitting.plan import Plan
from fitline.fitting.split import Split
from fitline.schemas.fit import GradientDescent

# As measured. By row: its codes as they are found, kept and sorted, and its edges where a pair of sets is factorised.
_BYTES_PER_ROW = 16
_BYTES_PER_ROW_AND_SET = 32
# By level: its label, counts and the solver's vectors; its sums and effects for each column; a fold's effects.
_BYTES_PER_LEVEL = 200
_BYTES_PER_LEVEL_AND_COLUMN = 16
_BYTES_PER_LEVEL_AND_FOLD = 17


def check_absorbing(plan: Plan) -> None:
    spec = plan.spec
    if not spec.absorb:
        return
    if spec.family != "gaussian":
        detail = f"Only family gaussian takes absorb, and not {spec.family}. List those categories in features instead."
        raise InvalidError("invalid_absorb", detail)
    if isinstance(spec.solver, GradientDescent):
        raise InvalidError("invalid_solver", "Gradient descent does not take absorb. Leave solver out.")
    if spec.penalty and spec.penalty.alpha == "cv":
        raise InvalidError("invalid_penalty", 'With absorb, alpha cannot be "cv". Give it as a number.')
    if spec.covariance.type in ("HC2", "HC3") and len(spec.absorb) > 1:
        detail = f"{spec.covariance.type} errors need each row's leverage, which is known for one set in absorb"
        raise InvalidError("invalid_covariance", f"{detail} but not for several. Use HC1, or clusters.")
    check_effects_memory(plan, 0, 0, None)


def check_effects_memory(plan: Plan, n_levels: int, width: int, split: Split | None) -> None:
    n_sets = len(plan.spec.absorb)
    n_folds = split.parts if split and split.has_folds else 0
    by_row = _BYTES_PER_ROW + _BYTES_PER_ROW_AND_SET * n_sets
    by_level = _BYTES_PER_LEVEL + _BYTES_PER_LEVEL_AND_COLUMN * width + _BYTES_PER_LEVEL_AND_FOLD * n_folds
    what = (
        f"Absorbing {n_levels:,} levels from {width - 2:,} columns" if n_levels else f"Absorbing {plan.n_rows:,} rows"
    )
    way_out = (
        "Use fewer features or folds, or absorb the widest category too." if n_levels else "Use fewer rows or sets."
    )
    plan.check_memory(plan.n_rows * by_row + n_levels * by_level, what, way_out)
