"""Extreme eigenvalues, and the condition number that a model reports."""

import math

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES

# Up to this size, all of a matrix's eigenvalues cost less than iterating for the largest.
_SMALL_MATRIX = 200


def condition_number(moments: Moments, kept: Integers, whitener: Floats, units: Floats) -> float:
    """The ratio of the weighted design's extreme singular values, in the data's units.

    The smallest is the reciprocal of the unshifted whitener's largest, which float64 resolves at any conditioning.
    """
    largest = largest_eigenvalue(_unshifted_products(moments, kept, units / units.max()))
    inverse_root = whitener * (units.min() / units)
    return math.sqrt(largest * largest_eigenvalue(inverse_root.T @ inverse_root)) * float(units.max() / units.min())


def _unshifted_products(moments: Moments, kept: Integers, scales: Floats) -> Floats:
    """In place, since a wide design's matrices decide how much memory its fit takes."""
    shift = moments.shift[kept]
    sums = moments.products.high[ONES, kept] + shift * moments.weight / 2
    products: Floats = moments.products.high.take(kept, axis=0).take(kept, axis=1)
    products += np.outer(shift, sums)
    products += np.outer(sums, shift)
    products *= np.outer(scales, scales)
    return products


def largest_eigenvalue(symmetric: Floats) -> float:
    if len(symmetric) <= _SMALL_MATRIX or not symmetric.any():
        return float(np.linalg.eigvalsh(symmetric).max(initial=0.0))
    from scipy.sparse.linalg import eigsh  # Slow to import, which small fits are spared.

    start = np.random.default_rng(0).normal(size=len(symmetric))
    return float(eigsh(symmetric, k=1, which="LA", v0=start, tol=1e-5, return_eigenvectors=False)[0])
