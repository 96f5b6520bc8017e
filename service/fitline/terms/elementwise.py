"""Arithmetic that is written once for a column of rows, for a single row, and for the exports.

A single row is a Python float, because a call into NumPy costs as much as twenty operations on floats.
"""

from typing import TypeVar

import numpy as np

from fitline.arrays import Floats
from fitline.expressions import Expression, apply

Values = TypeVar("Values", Floats, float)
Operand = TypeVar("Operand", Floats, float, Expression)


def floor(x: Operand) -> Operand:
    if isinstance(x, float):
        return x // 1
    return apply("floor", x) if isinstance(x, Expression) else np.floor(x)


def modulo(x: Operand, divisor: float) -> Operand:
    """From 0 up to the divisor, also where x is negative. Databases differ on that, and NumPy's own is slow."""
    if isinstance(x, float):
        return x - x / divisor // 1 * divisor
    return x - floor(x / divisor) * divisor
