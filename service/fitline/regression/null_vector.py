"""The test of whether the training rows determine a row's prediction, where effects are absorbed.

A null vector is a sum of the design's columns and of effects that is 0 in every training row. A model keeps a random
mix of all such sums, so a row that breaks any of them breaks that one.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.regression.linalg.tile import Tile

# The vector's terms vary by about 1. This is well above the solver's error, and below all but a millionth of gaps.
_TOLERANCE = 1e-6
_ROUNDING = 1e-11


def null_terms(factors: Floats, tile: Tile) -> Floats:
    """(2, rows): the design's part of the sum, and the size of its terms."""
    return np.array([tile.times(factors), Tile(np.abs(tile.values), tile.slots).times(np.abs(factors))])


def breaks_null_vector(effects: Sequence[Floats], terms: Floats | None = None) -> Flags:
    """The rows whose sum is not 0. `effects` has their part (rows,) from each set."""
    gaps: Floats = reduce(np.add, effects)
    if terms is None:
        return np.abs(gaps) > _TOLERANCE
    return np.asarray(np.abs(gaps + terms[0]) > _TOLERANCE + _ROUNDING * terms[1])
