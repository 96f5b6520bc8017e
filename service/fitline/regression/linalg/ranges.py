"""Each column's least and greatest value among some rows, read where the columns lie."""

import numpy as np

from fitline.arrays import Flags, Floats, Integers, aligned_empty
from fitline.regression.compiling import compiled
from fitline.regression.linalg.kernels import float_pointer
from fitline.regression.linalg.moments import Columns

_LANES = 256


def ranges_among(columns: Columns, chosen: Flags) -> Floats:
    """(2, columns): the least and the greatest values in the `chosen` rows, or NaN where all of those are NaN."""
    ranges = np.empty((2, len(columns.addresses)))
    _find_ranges(columns.addresses, chosen, aligned_empty(1, len(chosen))[0], aligned_empty(2, _LANES), ranges)
    return np.where(ranges[0] <= ranges[1], ranges, np.nan)


@compiled
def _find_ranges(addresses: Integers, chosen: Flags, mask: Floats, lanes: Floats, ranges: Floats) -> None:
    """A single running minimum would not be vectorised, because of NaN. So rows take turns among many.

    `mask` (rows,) and `lanes` are scratch space. `min` and `max` pass over a second argument that is NaN.
    """
    for row in range(len(chosen)):
        mask[row] = 0.0 if chosen[row] else np.nan
    least, greatest = lanes[0], lanes[1]
    for j in range(len(addresses)):
        for lane in range(_LANES):
            least[lane], greatest[lane] = np.inf, -np.inf
        for start in range(0, len(chosen), _LANES):
            column = float_pointer(addresses[j] + 8 * start)
            own = mask[start : start + _LANES]
            for lane in range(len(own)):
                value = column[lane] - own[lane]
                least[lane] = min(least[lane], value)
                greatest[lane] = max(greatest[lane], value)
        low, high = np.inf, -np.inf
        for lane in range(_LANES):
            low, high = min(low, least[lane]), max(high, greatest[lane])
        ranges[0, j], ranges[1, j] = low, high
