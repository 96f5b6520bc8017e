import numpy as np
import pytest

from fitline.regression.linalg.moments import Columns
from fitline.regression.linalg.tile import TARGET, Tile
from fitline.regression.linalg.tile_view import TileView


@pytest.mark.parametrize("n_categories", [0, 2])
@pytest.mark.parametrize("n_dense", [2, 3, 4, 5, 11])
def test_a_view_multiplies_as_its_copy_does_without_making_one(n_dense, n_categories):
    random = np.random.default_rng(n_dense)
    # Only a shift that is taken from each value leaves any digits of these.
    far = 2.0**45 + random.integers(-9, 9, (n_dense - 1, 500))
    columns = Columns([np.ones(500), *far, *random.normal(size=(n_categories, 500))])
    scale = np.r_[1.0, np.full(n_dense - 1, 0.25), np.ones(n_categories)]
    shift = np.r_[0.0, np.full(n_dense - 1, 2.0**43), np.zeros(n_categories)]
    rows = np.arange(7, 408)
    width = n_dense + 3 * n_categories
    slots = n_dense + 3 * np.arange(n_categories)[:, None] + random.integers(0, 3, (n_categories, len(rows)))
    copy = Tile(columns.take(rows, scale, shift, precise=False)[0], slots)
    view = TileView(columns, rows, scale, shift, slots)
    factors = random.normal(size=(width, 2))
    weights = random.normal(size=len(rows))

    np.testing.assert_allclose(view.times(factors[:, 0]), copy.expanded(width) @ factors[:, 0], atol=1e-12)
    np.testing.assert_allclose(view.weighted_sums(weights, width), weights @ copy.expanded(width), atol=1e-11)
    np.testing.assert_array_equal(view.column(TARGET), copy.values[TARGET])
    assert "values" not in vars(view)
    np.testing.assert_array_equal(view.times(factors), copy.times(factors))
