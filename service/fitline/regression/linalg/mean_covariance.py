"""What the iterative and penalised solvers know of the data, and what they give back."""

from dataclasses import dataclass

from fitline.arrays import Floats
from fitline.regression.linalg.double_double import DoubleDouble


@dataclass(frozen=True)
class MeanCovariance:
    """The weighted means and population covariances of p columns and, last, the target.

    All are in working units, chosen so that nothing overflows: a value in the data is its working value times its
    entry in `units`, a power of two. A constant column's variance and covariances are exactly 0.
    """

    weight: float
    mean: DoubleDouble  # (p + 1,)
    covariance: DoubleDouble  # (p + 1, p + 1)
    units: Floats  # (p + 1,)
    deviations: Floats | None = None  # (p + 1,), to standardise by, where the columns have lost absorbed effects


@dataclass(frozen=True)
class Coefficients:
    """Coefficients in working units. A model without an intercept has 0 there."""

    intercept: float
    slopes: Floats  # (p,)


@dataclass(frozen=True)
class CentredRows:
    """The training rows, for mini-batch descent, which may overwrite them."""

    values: Floats  # (n, p + 1), C-contiguous, in working units, less `MeanCovariance.mean`; the target is last
    weights: Floats | None  # (n,), all positive
