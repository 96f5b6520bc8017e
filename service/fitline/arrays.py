"""Names for the types of NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def aligned_empty(n_rows: int, n_columns: int) -> Floats:
    """It starts on a line of the cache, as `np.empty` does not. A vector that straddles two lines takes two loads."""
    size = n_rows * n_columns
    padded = np.empty(size + 7)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size].reshape(n_rows, n_columns)
