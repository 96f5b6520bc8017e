"""Extreme eigenvalues, and the condition number that a model reports."""

import math
from collections.abc import Callable

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.regression.linalg.moments import Moments
from fitline.regression.linalg.tile import ONES

# Up to this size, all of a matrix's eigenvalues cost less than iterating for the largest.
_SMALL_MATRIX = 200
# A symmetric matrix, as the function that multiplies some rows by it.
_Multiplier = Callable[[Floats], Floats]


def condition_number(moments: Moments, kept: Integers, whitener: Floats, units: Floats) -> float:
    """The ratio of the weighted design's extreme singular values, in the data's units.

    The smallest is the reciprocal of the unshifted whitener's largest, which float64 resolves at any conditioning.
    """
    largest = _largest_eigenvalue(_unshifted_products(moments, kept, units / units.max()), len(kept))
    inverse_root = whitener * (units.min() / units)
    inverse = _largest_eigenvalue(lambda rows: rows @ inverse_root.T @ inverse_root, len(kept))
    return math.sqrt(largest * inverse) * float(units.max() / units.min())


def _unshifted_products(moments: Moments, kept: Integers, scales: Floats) -> _Multiplier:
    """They are never formed, since a wide design's matrices decide how much memory its fit takes."""
    products = moments.products.high
    shift = moments.shift
    sums = products[ONES] + shift * moments.weight / 2

    def multiply(rows: Floats) -> Floats:
        scaled = np.zeros((len(rows), len(shift)))
        scaled[:, kept] = rows * scales
        product: Floats = scaled @ products + np.outer(scaled @ shift, sums) + np.outer(scaled @ sums, shift)
        return product[:, kept] * scales

    return multiply


def largest_eigenvalue(symmetric: Floats) -> float:
    return _largest_eigenvalue(lambda rows: rows @ symmetric, len(symmetric)) if symmetric.any() else 0.0


def _largest_eigenvalue(multiply: _Multiplier, size: int) -> float:
    if size <= _SMALL_MATRIX:
        return float(np.linalg.eigvalsh(multiply(np.eye(size))).max(initial=0.0))
    from scipy.sparse.linalg import LinearOperator, eigsh  # Slow to import, which small fits are spared.

    matrix = LinearOperator((size, size), lambda vector: multiply(vector.reshape(1, size))[0], dtype=np.float64)
    start = np.random.default_rng(0).normal(size=size)
    return float(eigsh(matrix, k=1, which="LA", v0=start, tol=1e-5, return_eigenvectors=False)[0])
