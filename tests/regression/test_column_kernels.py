import numpy as np
import pytest

from fitline.regression.linalg import weighted_gram
from fitline.regression.linalg.moments import Columns
from fitline.regression.linalg.ranges import ranges_among


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(1, 1024), (6, 1537), (127, 1100), (160, 1025)])
def test_the_compiled_cross_products_are_numpys(shape, weighted, monkeypatch):
    add_blocks, calls = weighted_gram._add_blocks, []
    monkeypatch.setattr(weighted_gram, "_add_blocks", lambda *arrays: calls.append(add_blocks(*arrays)))
    random = np.random.default_rng(shape)
    d, n_rows = shape
    # Whole numbers sum exactly in any order.
    values = random.integers(-99, 99, shape).astype(float)
    weights = random.integers(0, 9, n_rows).astype(float) if weighted else None
    sums = np.ones((d, d))

    weighted_gram.add_weighted_gram(values, weights, sums)

    expected = 1 + (values * weights if weighted else values) @ values.T
    assert len(calls) == 1
    assert np.array_equal(np.tril(sums), np.tril(expected))


@pytest.mark.parametrize("n_rows", [1, 255, 256, 257, 1000])
def test_ranges_pass_over_gaps_and_rows_that_are_not_chosen(n_rows):
    random = np.random.default_rng(n_rows)
    values = random.normal(size=(5, n_rows)) * [[1], [1e300], [1e-310], [1], [1]]
    values[3, random.random(n_rows) < 0.5] = np.nan
    chosen = random.random(n_rows) < 0.7
    values[4, chosen] = np.nan

    expected = [extreme.reduce(values[:, chosen], axis=1, initial=np.nan) for extreme in (np.fmin, np.fmax)]
    np.testing.assert_array_equal(ranges_among(Columns(list(values)), chosen), expected)
