"""What the iterative and penalised solvers know of the data, and what they give back."""

from dataclasses import dataclass

from fitline.regression.doubled import Doubled, Floats


@dataclass(frozen=True)
class Spread:
    """The weighted means and population covariances of p columns and, last, the target.

    All are in working units, chosen so that nothing overflows: a value in the data is its working value times its
    entry in `units`, a power of two. A constant column's variance and covariances are exactly 0.
    """

    weight: float
    mean: Doubled  # (p + 1,)
    covariance: Doubled  # (p + 1, p + 1)
    units: Floats  # (p + 1,)


@dataclass(frozen=True)
class Line:
    """Coefficients in working units. A model without an intercept has 0 there."""

    intercept: float
    slopes: Floats  # (p,)


@dataclass(frozen=True)
class Rows:
    """The training rows, for mini-batch descent, which may overwrite them."""

    values: Floats  # (n, p + 1), C-contiguous, in working units, less `Spread.mean`; the target is last
    weights: Floats | None  # (n,), all positive
