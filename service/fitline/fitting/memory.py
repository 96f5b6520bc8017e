"""What a fit holds in memory at its peak. That is a number of matrices as wide and as high as the design is wide."""

from fitline.fitting.plan import Plan
from fitline.fitting.split import Split
from fitline.limits import MIB

# In bytes for each pair of the design's columns, as measured on a category of 1,500 levels.
_CROSS_PRODUCTS = 16
_ROBUST_ERRORS = 192
_ANOTHER_FOLD = 64
_HELD_DURING_A_PASS = 96
# Beside each thread's own cross-products, a pass holds their total and those that wait to be added to it.
_SHARED_COPIES = 2
_TILES_OF_A_THREAD = 8 * MIB


def check_fit_memory(plan: Plan, width: int, split: Split, solving: int) -> None:
    """Refuse a fit that would overrun the limit even on one thread. `solving` is as `Estimator.bytes_per_pair`."""
    copy = split.n_fold_ids * _CROSS_PRODUCTS
    if plan.spec.covariance.type != "classical":
        solving = max(solving, _ROBUST_ERRORS)
    least = max(copy + solving + split.has_folds * _ANOTHER_FOLD, (1 + _SHARED_COPIES) * copy + _HELD_DURING_A_PASS)
    fewer = "folds, features or levels" if split.n_fold_ids > 1 else "features or levels"
    way_out = f"Use fewer {fewer}, or list a category of many levels in absorb."
    plan.check_memory(least * width**2, f"A fit of {width - 2:,} columns", way_out)


def most_threads(plan: Plan, width: int, split: Split) -> int:
    """How many threads may sum cross-products at once within the limit."""
    copy = split.n_fold_ids * _CROSS_PRODUCTS
    spare = plan.limits.max_fit_bytes - (_HELD_DURING_A_PASS + _SHARED_COPIES * copy) * width**2
    return max(spare // (copy * width**2 + _TILES_OF_A_THREAD), 1)
