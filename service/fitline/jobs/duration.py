"""A rough forecast of how long a fit takes, from its plan alone. It need only tell seconds from minutes."""

import math

from fitline.fitting.plan import Plan
from fitline.schemas.fit import GradientDescent

SHORT_SECONDS = 10.0

# On one core: a multiply-add inside a product of matrices, a value that comes from memory, and a step of descent.
_PRODUCT_SECONDS = 1e-10
_VALUE_SECONDS = 5e-9
_STEP_SECONDS = 1e-6
# The optimizer `auto` stops by itself, and a path of penalties is fitted in about as many rounds.
_USUAL_ROUNDS = 100
_USUAL_ITERATIONS = 4
_COLUMNS_OF_A_STEP = 8
# Grouped passes and double-double products take this many times as long as plain ones, and a group's penalty this long.
_GROUPED_PASSES = 4
_DOUBLE_DOUBLE = 10
_PENALTY_SECONDS = 2e-3
_USUAL_GROUP_ROWS = 100


def expected_seconds(plan: Plan) -> float:
    spec = plan.spec
    solver = spec.solver
    # A row holds a category as one code, but each of its levels has a coefficient.
    values = 2 + sum(term.width({}) for term in plan.features)
    n_levels = plan.known_levels
    width = 2 + sum(term.width(n_levels) for term in plan.features)
    passes = plan.n_rows * values * (2 * _VALUE_SECONDS + values * _PRODUCT_SECONDS)
    if not plan.family.is_least_squares:
        # Moments cannot be reused, so each fold and each alpha takes passes of its own.
        alphas = _USUAL_ROUNDS if spec.penalty and spec.penalty.alpha == "cv" else 1
        passes *= _USUAL_ITERATIONS * alphas * (1 + _folds(plan))
    if spec.absorb:
        # Each fold has effects of its own, and each step towards them is a pass over the rows' levels.
        steps = _USUAL_ROUNDS * (len(spec.absorb) - 1) * math.ceil(width / _COLUMNS_OF_A_STEP)
        passes = (passes + plan.n_rows * (steps + _USUAL_ITERATIONS * width) * _VALUE_SECONDS) * (1 + _folds(plan))
    solving = width**3 * _PRODUCT_SECONDS
    epoch = _STEP_SECONDS + width**2 * _VALUE_SECONDS
    if spec.penalty and (spec.penalty.alpha == "cv" or spec.penalty.l1_ratio):
        solving += _USUAL_ROUNDS * 10 * epoch
    if isinstance(solver, GradientDescent):
        if solver.batch_size and solver.batch_size < plan.n_rows:
            epoch = plan.n_rows * (width * _VALUE_SECONDS + _STEP_SECONDS / solver.batch_size)
        stops_early = solver.optimizer == "auto" and solver.tolerance != 0
        solving += epoch * (_USUAL_ROUNDS if stops_early else solver.epochs or _USUAL_ROUNDS)
    if spec.group_by is not None:
        # Each fold has passes of its own. The summary counts only some columns' values, so groups may be guessed.
        passes *= _GROUPED_PASSES * (1 + _folds(plan))
        n_groups = plan.columns[spec.group_by].distinct or plan.n_rows / _USUAL_GROUP_ROWS
        solving = n_groups * (_DOUBLE_DOUBLE * width**3 * _PRODUCT_SECONDS + plan.is_penalized * _PENALTY_SECONDS)
    return passes + solving * (1 + _folds(plan))


def _folds(plan: Plan) -> int:
    validation = plan.spec.validation
    if validation and validation.fold_column:
        return plan.columns[validation.fold_column].distinct or 10
    return (validation and validation.folds) or 0
