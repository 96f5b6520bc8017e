"""A preconditioner for poorly connected effects, such as those of workers who seldom change firm."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.sparse import coo_array

from fitline.arrays import Floats, Integers
from fitline.regression.solvers.effects.lanes import lanes_table
from fitline.regression.solvers.effects.laplacian import ApproximateCholesky

# A set this small costs conjugate gradients at most as many steps, however poorly it is connected.
_FEW_LEVELS = 64


class PairwiseFactors:
    """The sum of approximate solutions for each pair of large sets on its own.

    With one set's signs turned, the normal equations of a pair are the Laplacian of the graph in which each row joins
    its two levels. The arguments are as `ReducedSystem` holds them.
    """

    def __init__(
        self, ends: Integers, others: Sequence[Integers], sets: Sequence[slice], weights: Floats, inverse: Floats
    ) -> None:
        n_eliminated = len(ends) - 1
        eliminated = np.repeat(np.arange(n_eliminated, dtype=np.int32), np.diff(ends))
        sizes = [each.stop - each.start for each in sets]
        large = [k for k, size in enumerate(sizes) if size > _FEW_LEVELS or size == max(sizes)]
        codes = {k: others[k] - sets[k].start for k in large}
        weights = weights if len(weights) else np.ones(len(eliminated))
        self._pairs: list[tuple[slice | None, slice, ApproximateCholesky]] = [
            *((None, sets[k], _factor(eliminated, n_eliminated, codes[k], sizes[k], weights)) for k in large),
            *(
                (sets[j], sets[k], _factor(codes[j], sizes[j], codes[k], sizes[k], weights))
                for j, k in combinations(large, 2)
            ),
        ]
        self._inverse = inverse.copy()
        for k in large:
            self._inverse[sets[k]] = 0

    def __call__(self, residual: Floats) -> Floats:
        result = residual * self._inverse
        for first, second, factor in self._pairs:
            table = lanes_table(len(factor.order))
            middle = len(table) - (second.stop - second.start)
            table[middle:] = residual[second]
            if first:
                table[:middle] = -residual[first]
            factor.solve(table)
            result[second] += table[middle:]
            if first:
                result[first] -= table[:middle]
        return result


def _factor(first: Integers, n_first: int, second: Integers, n_second: int, weights: Floats) -> ApproximateCholesky:
    """The graph's vertices are the first set's levels, and then the second's."""
    # The conversion adds up the rows of each pair of levels.
    edges = coo_array((weights, (first, second)), shape=(n_first, n_second)).tocsr().tocoo()
    return ApproximateCholesky.of(n_first + n_second, np.column_stack([edges.row, edges.col + n_first]), edges.data)
