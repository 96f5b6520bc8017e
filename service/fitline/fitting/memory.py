"""What a fit holds in memory at its peak. That is a number of matrices as wide and as high as the design is wide."""

from fitline.fitting.plan import Plan
from fitline.limits import MIB

# In bytes for each pair of the design's columns, as measured on a category of 1,500 levels.
_CROSS_PRODUCTS = 16
_LEAST_SQUARES = 128
_OTHER_SOLVER_OR_ERRORS = 192
_CHOOSING_ALPHA = 304
_ANOTHER_FOLD = 64
_HELD_DURING_A_PASS = 96
# Beside each thread's own cross-products, a pass holds their total and those that wait to be added to it.
_SHARED_COPIES = 2
_TILES_OF_A_THREAD = 8 * MIB


def most_threads(plan: Plan, width: int, n_fold_ids: int, has_folds: bool) -> int:
    """How many threads may sum cross-products at once within the limit. Refuses a fit that even one would overrun."""
    spec, copy = plan.spec, n_fold_ids * _CROSS_PRODUCTS
    if spec.penalty and spec.penalty.alpha == "cv":
        solving = _CHOOSING_ALPHA
    elif plan.is_penalized or spec.solver.method == "gd" or spec.covariance.type != "classical":
        solving = _OTHER_SOLVER_OR_ERRORS
    else:
        solving = _LEAST_SQUARES
    least = max(copy + solving + has_folds * _ANOTHER_FOLD, (1 + _SHARED_COPIES) * copy + _HELD_DURING_A_PASS)
    way_out = "Use fewer folds, or fewer features and levels." if n_fold_ids > 1 else "Use fewer features or levels."
    plan.check_memory(least * width**2, f"A fit of {width - 2:,} columns", way_out)
    spare = plan.limits.max_fit_bytes - (_HELD_DURING_A_PASS + _SHARED_COPIES * copy) * width**2
    return max(spare // (copy * width**2 + _TILES_OF_A_THREAD), 1)
