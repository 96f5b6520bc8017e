"""The condition number that a model reports."""

import math

import numpy as np

from fitline.regression.doubled import Floats, Integers
from fitline.regression.moments import Moments
from fitline.regression.tile import ONES

# Up to this size, all of a matrix's eigenvalues cost less than iterating for the largest.
_SMALL_MATRIX = 300


def condition_number(moments: Moments, kept: Integers, whitener: Floats, units: Floats) -> float:
    """The ratio of the weighted design's extreme singular values, in the data's units.

    The smallest is the reciprocal of the unshifted whitener's largest, which float64 resolves at any conditioning.
    """
    shift, sums = moments.shift[kept], moments.products.high[ONES, kept]
    crossed = np.outer(shift, sums + shift * moments.weight / 2)
    products = moments.products.high.take(kept, axis=0).take(kept, axis=1) + crossed + crossed.T
    largest = _norm(products * np.outer(units / units.max(), units / units.max()))
    return math.sqrt(largest) * _norm(whitener * (units.min() / units)) * float(units.max() / units.min())


def _norm(matrix: Floats) -> float:
    """The largest singular value."""
    if len(matrix) <= _SMALL_MATRIX:
        return math.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1])
    from scipy.sparse.linalg import svds  # A tenth of a second to import, which small fits are spared.

    return float(svds(matrix, k=1, tol=1e-2, return_singular_vectors=False, rng=0)[0])
