"""The compiled loops of least squares. They are few and allocate nothing, because the first fit waits for them."""

import math
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

from fitline.arrays import Flags, Floats, Integers
from fitline.regression.compiling import Function, compiled
from fitline.regression.linalg.double_double import two_sum

# Rows eliminated together, so that each earlier row is fetched from memory once for all of them.
_PANEL = 16


def helper(function: Function) -> Function:
    return cast(Function, register_jitable(function))


def _fused_multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    return numba.float64(a, b, c), lambda _context, builder, _signature, values: builder.fma(*values)


def _float_pointer(_typing: Any, address: Any) -> Any:
    pointer = numba.types.CPointer(numba.float64)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(address), emit


fma = intrinsic(_fused_multiply_add)
float_pointer = intrinsic(_float_pointer)
helper(two_sum)


@helper
def add_product(high: float, low: float, a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """high + a·b in double-double."""
    product = a * b
    total, lost = two_sum(high, product)
    lost += low + fma(a, b_low, fma(a_low, b, fma(a, b, -product)))
    high = total + lost
    return high, lost - (high - total)


@compiled
def address_of(column: Floats) -> int:
    """Six times as quick as in Python, where it is asked of each column of each block."""
    return column.ctypes.data


@compiled
def gather(addresses: Integers, rows: Integers, scale: Floats, shift: Floats, high: Floats, low: Floats) -> None:
    """high[j] = column j's ascending `rows` × scale[j] - shift[j]; `low`, unless empty, takes the rounding error.

    Columns come as addresses because they lie apart, in mapped files, and Numba takes no cheap list of arrays.
    """
    count, first = len(rows), rows[0]
    consecutive = rows[count - 1] - first == count - 1
    for j in range(len(addresses)):
        column, factor, offset = float_pointer(addresses[j]), scale[j], shift[j]
        if len(low):
            for r in range(count):
                high[j, r], low[j, r] = two_sum(column[rows[r]] * factor, -offset)
        elif consecutive:
            for r in range(count):
                high[j, r] = column[first + r] * factor - offset
        else:
            for r in range(count):
                high[j, r] = column[rows[r]] * factor - offset


@compiled
def add_products(
    high: Floats, low: Floats, slots: Integers, weights: Floats, first: int, sums: Floats, row: Floats
) -> None:
    """Add a tile's weighted products, from its value `first` on, to the lower triangle of `sums` (2, width, width).

    `row` (2, values) is scratch space. An empty `low` stands for zeros.
    """
    n_values = len(high)
    n_dense = n_values - len(slots)
    for r in range(len(weights)):
        for j in range(n_values):
            row[0, j], row[1, j] = high[j, r], low[j, r] if len(low) else 0.0
        for i in range(first, n_values):
            a, a_low = add_product(0.0, 0.0, row[0, i], row[1, i], weights[r], 0.0)
            at = i if i < n_dense else slots[i - n_dense, r]
            for j in range(i + 1 if i < n_dense else n_dense):
                sums[0, at, j], sums[1, at, j] = add_product(
                    sums[0, at, j], sums[1, at, j], a, a_low, row[0, j], row[1, j]
                )
            for j in range(n_dense, i + 1):
                to = slots[j - n_dense, r]
                sums[0, at, to], sums[1, at, to] = add_product(
                    sums[0, at, to], sums[1, at, to], a, a_low, row[0, j], row[1, j]
                )


@compiled
def add_by_group(values: Floats, slots: Integers, weights: Floats, groups: Integers, sums: Floats) -> None:
    """Add each of a tile's rows, weighted, to its group's row of `sums`."""
    n_dense = len(values) - len(slots)
    for r in range(len(weights)):
        for j in range(len(values)):
            sums[groups[r], j if j < n_dense else slots[j - n_dense, r]] += weights[r] * values[j, r]


@compiled
def add_into(total: Floats, addend: Floats) -> None:
    """total += addend, both double-doubles of shape (2, size)."""
    for j in range(total.shape[1]):
        total[0, j], total[1, j] = add_product(total[0, j], total[1, j], 1.0, 0.0, addend[0, j], addend[1, j])


@compiled
def eliminate(rows: Floats, norms: Floats, tolerance: float, kept: Flags) -> None:
    """Cholesky elimination of the double-double [G | I], shape (2, n, 2n), in place and in the columns' order.

    When column i's turn comes, the right half of its row holds its regression on the kept columns before it, and its
    pivot the residual sum of squares. If that is rounding, or i is last, the row stays so. Otherwise it is divided by
    the pivot's root and becomes a row of [Lᵀ | L⁻¹].
    """
    n = len(norms)
    for start in range(0, n, _PANEL):
        stop = start + _PANEL if start + _PANEL < n else n
        for i in range(stop):
            if i >= start:
                magnitude = 0.0
                for j in range(i + 1):
                    magnitude += abs(rows[0, i, n + j]) * norms[j]
                pivot, pivot_low = rows[0, i, i], rows[1, i, i]
                kept[i] = i < n - 1 and pivot > 0 and math.sqrt(pivot) > tolerance * magnitude
                if kept[i]:
                    # One Newton step takes the reciprocal root from 16 digits to 32.
                    root = 1 / math.sqrt(pivot)
                    a, a_low = add_product(0.0, 0.0, pivot, pivot_low, root, 0.0)
                    root_low = add_product(1.0, 0.0, a, a_low, -root, 0.0)[0] * root / 2
                    for j in range(i, n + i + 1):
                        rows[0, i, j], rows[1, i, j] = add_product(
                            0.0, 0.0, rows[0, i, j], rows[1, i, j], root, root_low
                        )
            for later in range(start if start > i else i + 1, stop if kept[i] else 0):
                a, a_low = -rows[0, i, later], -rows[1, i, later]
                # Unsigned indices need no check for wrapping around, which would keep the loop from vectorising.
                for k in range(np.uint64(later), np.uint64(n + i + 1)):
                    rows[0, later, k], rows[1, later, k] = add_product(
                        rows[0, later, k], rows[1, later, k], a, a_low, rows[0, i, k], rows[1, i, k]
                    )
