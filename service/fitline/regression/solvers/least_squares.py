"""The closed form: a Cholesky factorisation of the moments that reveals their rank."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from fitline.arrays import Flags, Floats
from fitline.regression.linalg import kernels
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.moments import RANK_TOLERANCE, Moments, TooFewDigitsError
from fitline.regression.linalg.tile import ONES, squared_norms

# The sum of variance inflation factors bounds the scaled moments' inverse, and so the digits that rounding costs.
_MOST_INFLATION = 1e6


@dataclass(frozen=True)
class Solution:
    """Least squares on the shifted columns [1, p columns, target], of which k are kept. G = L·Lᵀ is their moments.

    kept: (p + 2,). Never the target, nor the ones in a fit without an intercept.
    residual: (p + 2,), the factors that give a row's residual: the negated coefficients, then 1.
    whitener: (k, p + 2), L⁻¹. It makes the kept columns orthonormal, so ‖whitener·x‖² is xᵀG⁻¹x.
    effects: (k,), the target's coordinates in that basis.
    relations: (dropped, p + 2), each dropped column less its regression on the kept ones before it.
    """

    kept: Flags
    residual: DoubleDouble
    whitener: DoubleDouble
    effects: Floats
    relations: DoubleDouble

    def inflation(self, moments: Moments) -> Floats:
        """Gⱼⱼ·(G⁻¹)ⱼⱼ for each column."""
        inflation: Floats = squared_norms(self.whitener.high.T) * moments.products.high.diagonal()
        return inflation

    def at(self, residual: DoubleDouble, moments: Moments) -> "Solution":
        """The same factorisation of these moments, with the effects of coefficients that were found another way."""
        products = moments.products[:, :-1] @ -residual[:-1]
        return replace(self, residual=residual, effects=(self.whitener @ products).high)

    def refined(self, gradient: Floats) -> DoubleDouble:
        """`residual` after one step of iterative refinement, given the rows' sum of w·r·x."""
        return self.residual - self.whitener.high.T @ (self.whitener.high @ gradient)


def solve(moments: Moments, intercept: bool, *, rounded_columns: bool = False) -> Solution:
    """Raises TooFewDigitsError unless the moments are precise or float64 is clearly enough.

    `rounded_columns` says that some columns are powers or products, which float64 moments hold only rounded.
    """
    candidates = np.ones(len(moments.shift), dtype=np.bool_)
    candidates[ONES] = intercept
    if moments.precise:
        kept, inverse, effects = _eliminate_precisely(moments, candidates)
    else:
        kept, inverse, effects = _eliminate_quickly(moments.products.high, candidates)
    dropped = np.flatnonzero(candidates & ~kept)[:-1]
    # A view of the last row would keep all of the elimination's memory alive.
    solution = Solution(kept, inverse[[-1]][0], inverse[kept], effects, inverse[dropped])
    if not moments.precise:
        _check_digits(solution, moments, rounded_columns)
    return solution


def check_conditioning(products: Floats) -> None:
    """Raise TooFewDigitsError unless a system of these float64 products can be solved to about 10 digits."""
    if len(products) and squared_norms(_factorise(products)[1].T) @ products.diagonal() > _MOST_INFLATION:
        raise TooFewDigitsError


def _eliminate_precisely(moments: Moments, candidates: Flags) -> tuple[Flags, DoubleDouble, Floats]:
    n = len(candidates)
    rows = np.zeros((2, n, 2 * n))
    rows[0, :, :n] = moments.products.high
    rows[1, :, :n] = moments.products.low
    rows[0, :, n:] = np.eye(n)
    rows[:, ~candidates, :n] = 0
    norms = moments.norms()
    # The other columns' norms already count their offsets.
    norms[ONES] = 0
    kept = np.zeros(n, dtype=np.bool_)
    kernels.eliminate(rows, norms, RANK_TOLERANCE, kept)
    return kept, DoubleDouble(rows[0, :, n:], rows[1, :, n:]), rows[0, kept, n - 1]


def _eliminate_quickly(products: Floats, candidates: Flags) -> tuple[Flags, DoubleDouble, Floats]:
    """Drops only columns of zeros, as constant ones are once shifted. Closer calls need double-double."""
    kept = candidates & (products.diagonal() > 0)
    used = np.append(np.flatnonzero(kept[:-1]), len(kept) - 1)
    lower, whitener = _factorise(products.take(used, axis=0).take(used, axis=1))
    whitener[-1] /= whitener[-1, -1]
    inverse = np.eye(len(kept))
    inverse[np.ix_(used, used)] = whitener
    kept[-1] = False
    return kept, DoubleDouble.of(inverse), lower[-1, :-1]


def _factorise(products: Floats) -> tuple[Floats, Floats]:
    """L, and the solution of the triangular system L·F = I."""
    lower, failed = lapack.dpotrf(products, lower=True)
    if failed:
        raise TooFewDigitsError
    return lower, lapack.dtrtri(lower, lower=True)[0]


def _check_digits(solution: Solution, moments: Moments, rounded_columns: bool) -> None:
    products = moments.products.high
    residual = solution.residual.high
    inflation = solution.inflation(moments).sum()
    terms = residual**2 @ products.diagonal()
    magnitude = (np.abs(solution.whitener.high[:, 1:]) @ moments.norms()[1:]).max(initial=0.0)
    if not has_enough_digits(inflation, terms, residual @ products @ residual, magnitude, rounded_columns):
        raise TooFewDigitsError


def has_enough_digits(
    inflation: Floats, terms: Floats, squared_error: Floats, magnitude: Floats, rounded_columns: bool
) -> Flags:
    """Whether float64 moments are clearly enough, for one solution or for each of many.

    inflation: the sum of the variance inflation factors. terms: the sum of squares of the residuals' separate terms.
    magnitude: the greatest ratio of a column's terms to its residual on the columns before it.
    """
    # Residuals are small differences of large terms, and inherit the coefficients' error too.
    cancellation = terms * np.maximum(inflation, 1e3)
    closest_call = 1e-6 if rounded_columns else 100 * RANK_TOLERANCE
    return (inflation < _MOST_INFLATION) & (cancellation < 1e13 * squared_error) & (magnitude * closest_call <= 1)
