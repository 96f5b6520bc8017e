"""The compiled loops of many regressions at once, one for each group of rows.

Tiles come unshifted, as `high`, `low` and `slots`; an empty `low` means float64. `groups` (rows,) has each row's group,
and `shifts` (groups, width) each group's typical row. Cross-products are lower triangles, packed row by row.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fitline.arrays import Flags, Floats, Integers
from fitline.regression.compiling import compiled
from fitline.regression.linalg.double_double import two_sum
from fitline.regression.linalg.kernels import add_product, eliminate, helper
from fitline.regression.linalg.tile import ONES, TARGET

# The columns of `add_errors`' sums. The target is summed as its distance from the group's first.
ROWS, WEIGHT, SQUARED_ERROR, ABSOLUTE_ERROR, ORIGIN, DISTANCE, SQUARED_DISTANCE = range(7)
N_ERROR_SUMS = 7
# A group's numbers are asked for this many rows before their use, and at most this many bytes of them.
_ROWS_AHEAD = 6
_MOST_AHEAD = 2048


def _prefetch_address(_typing: Any, address: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        # For reading, into every level of the cache, as data.
        builder.call(prefetch, [builder.inttoptr(values[0], cgutils.voidptr_t), word(0), word(3), word(1)])

    return numba.void(address), emit


_prefetch = intrinsic(_prefetch_address)


@helper
def _fetch(table: int, size: int, group: int) -> None:
    """Start loading a group's `size` bytes of the table at this address. An array would be counted at each call.

    Groups come in no order that the processor could foresee, so waiting for memory would take most of the time.
    """
    for line in range(0, min(size + 56, _MOST_AHEAD), 64):
        _prefetch(np.int64(table) + group * size + line)


@helper
def _slot(slots: Integers, n_dense: int, value: int, row: int) -> int:
    return value if value < n_dense else int(slots[value - n_dense, row])


@compiled
def choose_rows(codes: Integers, groups: Integers, fold_ids: Integers, parts: Integers) -> tuple[Integers, Integers]:
    """The rows whose code has a group in `groups` and whose fold a part in `parts`, and their groups. -1 is none."""
    rows = np.empty(len(codes), np.int64)
    found = np.empty(len(codes), np.int64)
    count = 0
    for r in range(len(codes)):
        # Without a branch, since the processor could not foresee it.
        rows[count] = r
        found[count] = groups[codes[r]]
        count += (found[count] >= 0) & (parts[fold_ids[r]] >= 0)
    return rows[:count], found[:count]


@compiled
def take_first_rows(high: Floats, n_dense: int, groups: Integers, counts: Integers, shifts: Floats) -> None:
    """Count each group's rows, and make its first row its shift, in the dense slots after the ones."""
    for r in range(len(groups)):
        g = groups[r]
        if not counts[g]:
            for j in range(ONES + 1, n_dense):
                shifts[g, j] = high[j, r]
        counts[g] += 1


@compiled
def add_products(
    high: Floats, slots: Integers, weights: Floats, groups: Integers, shifts: Floats, sums: Floats
) -> None:
    """Add each shifted row's weighted products to its group's in `sums` (groups, triangle), in float64."""
    # Unsigned indices need no check for wrapping around, which would keep the loops from vectorising.
    n_values = np.uint64(len(high))
    n_dense = np.uint64(len(high) - len(slots))
    one = np.uint64(1)
    row = np.empty(len(high))
    for r in range(len(groups)):
        ahead = groups[min(r + _ROWS_AHEAD, len(groups) - 1)]
        _fetch(shifts.ctypes.data, shifts.strides[0], ahead)
        _fetch(sums.ctypes.data, sums.strides[0], ahead)
        g = np.uint64(groups[r])
        for j in range(n_dense):
            row[j] = high[j, r] - shifts[g, j]
        start = np.uint64(0)
        for i in range(n_dense):
            weighted = row[i] * weights[r]
            for j in range(i + one):
                sums[g, start + j] += weighted * row[j]
            start += i + one
        for i in range(n_dense, n_values):
            weighted = high[i, r] * weights[r]
            at = slots[i - n_dense, r]
            start = np.uint64(at * (at + 1) // 2)
            for j in range(n_dense):
                sums[g, start + j] += weighted * row[j]
            for j in range(n_dense, i + one):
                sums[g, start + np.uint64(slots[j - n_dense, r])] += weighted * high[j, r]


@helper
def _shifted(high: float, low: float, shift: float) -> tuple[float, float]:
    value, lost = two_sum(high, -shift)
    return two_sum(value, lost + low)


@compiled
def add_precise_products(
    high: Floats, low: Floats, slots: Integers, weights: Floats, groups: Integers, shifts: Floats, sums: Floats
) -> None:
    """As `add_products`, in double-double. `sums` is (2, groups, triangle)."""
    n_dense = len(high) - len(slots)
    row = np.empty((2, len(high)))
    for r in range(len(groups)):
        g = groups[r]
        for i in range(len(high)):
            at = _slot(slots, n_dense, i, r)
            row[0, i], row[1, i] = _shifted(high[i, r], low[i, r], shifts[g, at])
            a, a_low = add_product(0.0, 0.0, row[0, i], row[1, i], weights[r], 0.0)
            for j in range(i + 1):
                to = at * (at + 1) // 2 + _slot(slots, n_dense, j, r)
                sums[0, g, to], sums[1, g, to] = add_product(
                    sums[0, g, to], sums[1, g, to], a, a_low, row[0, j], row[1, j]
                )


@compiled
def multiply(
    high: Floats, low: Floats, slots: Integers, groups: Integers, shifts: Floats, factors: Floats, products: Floats
) -> None:
    """Each shifted row times its group's factor, of (halves, groups, width, q), into the zeros `products` (rows, q)."""
    n_dense = len(high) - len(slots)
    q = products.shape[1]
    lost = np.empty(q)
    for r in range(len(groups)):
        g = groups[r]
        lost[:] = 0.0
        for j in range(len(high)):
            at = _slot(slots, n_dense, j, r)
            if len(low):
                a, a_low = _shifted(high[j, r], low[j, r], shifts[g, at])
                for k in range(q):
                    products[r, k], lost[k] = add_product(
                        products[r, k], lost[k], a, a_low, factors[0, g, at, k], factors[1, g, at, k]
                    )
            else:
                a = high[j, r] - shifts[g, at]
                for k in range(q):
                    products[r, k] += a * factors[0, g, at, k]


@compiled
def subtract_fits(
    high: Floats, slots: Integers, weights: Floats, groups: Integers, shifts: Floats, factors: Floats, gradients: Floats
) -> Floats:
    """The rows' residuals in float64, by `factors` (groups, width). Their w·r·x is added to `gradients`, the same."""
    n_dense = len(high) - len(slots)
    residuals = np.empty(len(groups))
    row = np.empty(n_dense)
    for r in range(len(groups)):
        g = np.uint64(groups[r])
        residual = 0.0
        for j in range(n_dense):
            row[j] = high[j, r] - shifts[g, j]
            residual += row[j] * factors[g, j]
        for j in range(len(slots)):
            residual += high[n_dense + j, r] * factors[g, slots[j, r]]
        residuals[r] = residual
        score = residual * weights[r]
        for j in range(n_dense):
            gradients[g, j] += score * row[j]
        for j in range(len(slots)):
            gradients[g, slots[j, r]] += score * high[n_dense + j, r]
    return residuals


@compiled
def add_errors(target: Floats, residuals: Floats, weights: Floats, groups: Integers, sums: Floats) -> None:
    """Add each row to its group's row of `sums` (groups, N_ERROR_SUMS)."""
    for r in range(len(groups)):
        g = np.uint64(groups[r])
        if not sums[g, ROWS]:
            sums[g, ORIGIN] = target[r]
        distance = target[r] - sums[g, ORIGIN]
        sums[g, ROWS] += 1
        sums[g, WEIGHT] += weights[r]
        sums[g, SQUARED_ERROR] += weights[r] * residuals[r] * residuals[r]
        sums[g, ABSOLUTE_ERROR] += weights[r] * abs(residuals[r])
        sums[g, DISTANCE] += weights[r] * distance
        sums[g, SQUARED_DISTANCE] += weights[r] * distance * distance


@compiled
def eliminate_each(
    groups: Integers,
    sums: Floats,
    norms: Floats,
    columns: Integers,
    tolerance: float,
    kept: Flags,
    whiteners: Floats,
    effects: Floats,
    residuals: Floats,
    relations: Floats,
    squared_errors: Floats,
) -> None:
    """`eliminate` for each of these groups, on the slots in its row of `columns` (groups, k), which -1 pads.

    sums: (halves, groups, triangle). norms: (groups, width). The rest come as zeros, and are filled as in `Solution`:
    kept, effects: (groups, k). whiteners: (halves, groups, width, k). residuals: (2, groups, width).
    relations: (groups, k, 2, width), one for each column that is not kept. squared_errors: (groups,).
    """
    most = columns.shape[1] + 1
    space = np.empty(4 * most * most)
    slots = np.empty(most, np.int64)
    own_norms = np.empty(most)
    own_kept = np.empty(most, np.bool_)
    for g in groups:
        k = 0
        while k < most - 1 and columns[g, k] >= 0:
            slots[k] = columns[g, k]
            k += 1
        slots[k] = TARGET
        n = k + 1
        space[: 4 * n * n] = 0.0
        rows = space[: 4 * n * n].reshape((2, n, 2 * n))
        for i in range(n):
            # The other columns' norms already count their offsets.
            own_norms[i] = 0.0 if slots[i] == ONES else norms[g, slots[i]]
            rows[0, i, n + i] = 1.0
            for j in range(i, n):
                later = slots[i] if slots[i] > slots[j] else slots[j]
                for half in range(len(sums)):
                    rows[half, i, j] = sums[half, g, later * (later - 1) // 2 + slots[i] + slots[j]]
        eliminate(rows, own_norms[:n], tolerance, own_kept[:n])
        squared_errors[g] = rows[0, k, k]
        for i in range(n):
            if own_kept[i]:
                kept[g, i] = True
                effects[g, i] = rows[0, i, k]
            for j in range(i + 1):
                for half in range(2):
                    if i == k:
                        residuals[half, g, slots[j]] = rows[half, i, n + j]
                    elif not own_kept[i]:
                        relations[g, i, half, slots[j]] = rows[half, i, n + j]
                    elif half < len(whiteners):
                        whiteners[half, g, slots[j], i] = rows[half, i, n + j]
