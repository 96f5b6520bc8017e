"""Double-double arithmetic against exact fractions."""

import operator
from fractions import Fraction

import numpy as np
import pytest

from fitline.regression.linalg.double_double import DoubleDouble

fractions = np.vectorize(Fraction, otypes=[object])


def exact(value):
    return fractions(value.high) + fractions(value.low)


def random(rng, *shape):
    return DoubleDouble.of(rng.normal(size=shape) * 10.0 ** rng.integers(-3, 3, shape)) / 3.0


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_keeps_thirty_digits(operation):
    rng = np.random.default_rng(0)
    a, b = random(rng, 200), random(rng, 200)
    assert np.abs(exact(operation(a, b)) / operation(exact(a), exact(b)) - 1).max() < 1e-29


@pytest.mark.parametrize("inner", [1, 7, 700])
def test_matrix_products_keep_their_digits_through_cancellation(inner):
    rng = np.random.default_rng(inner)
    a, b = random(rng, 3, inner), random(rng, inner, 2)
    scale = np.outer(np.abs(a.high).max(axis=1), np.abs(b.high).max(axis=0))
    assert np.abs((exact(a @ b) - exact(a) @ exact(b)) / scale).max() < 1e-29 * inner
