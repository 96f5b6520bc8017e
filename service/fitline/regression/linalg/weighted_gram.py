"""Weighted cross-products of a few columns. BLAS has no such routine, and is slow on so thin a matrix."""

from functools import partial

import numpy as np

from fitline.arrays import Floats, aligned_empty
from fitline.regression.compiling import compiled

# From about this many columns on, BLAS makes up for the weighted copy that it needs.
_MOST_COLUMNS = 160
# Compiling takes a second or two, once, which a few rows are spared.
_FEWEST_ROWS = 1024
# Rows at a time, so that all their columns stay in the cache.
_STRETCH = 512


def add_weighted_gram(values: Floats, weights: Floats | None, sums: Floats) -> None:
    """Add values·diag(weights)·valuesᵀ to the lower triangle of `sums`. `values` is (d, rows), and `sums` (d, d)."""
    d, n_rows = values.shape
    if d > _MOST_COLUMNS or n_rows < _FEWEST_ROWS:
        rooted = values if weights is None else values * np.sqrt(weights)
        # Unlike `@`, `dot` lets other threads run even where the result is small.
        sums += rooted.dot(rooted.T)
        return
    padded = np.zeros((d + 3, d + 3))
    weights = np.ones(n_rows) if weights is None else np.ascontiguousarray(weights)
    _add_blocks(np.ascontiguousarray(values), weights, aligned_empty(4, _STRETCH), padded)
    sums += padded[:d, :d]


@partial(compiled, fastmath={"reassoc", "contract"})
def _add_blocks(values: Floats, weights: Floats, weighted: Floats, sums: Floats) -> None:
    """Four columns against four, whose 16 sums stay in registers. Past the last column, that one stands in."""
    last = len(values) - 1
    for start in range(0, len(weights), _STRETCH):
        rows = slice(start, start + _STRETCH)
        own = weights[rows]
        for i in range(0, len(values), 4):
            for place in range(4):
                column = values[min(i + place, last), rows]
                for r in range(len(own)):
                    weighted[place, r] = column[r] * own[r]
            for j in range(0, i + 1, 4):
                first, second = values[j, rows], values[min(j + 1, last), rows]
                third, fourth = values[min(j + 2, last), rows], values[min(j + 3, last), rows]
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
                for r in range(len(own)):
                    a, b, c, d = weighted[0, r], weighted[1, r], weighted[2, r], weighted[3, r]
                    x0, x1, x2, x3 = first[r], second[r], third[r], fourth[r]
                    a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                    b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
                    c0, c1, c2, c3 = c0 + c * x0, c1 + c * x1, c2 + c * x2, c3 + c * x3
                    d0, d1, d2, d3 = d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3
                block = (a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3)
                for place in range(16):
                    sums[i + place // 4, j + place % 4] += block[place]
