"""Models with a link or an offset, through every export."""

import numpy as np
import pytest

from fitline.exports.document import from_json, to_json
from tests.fitting.helpers import Fitted
from tests.fitting.test_likelihood import FEATURES, table

ROWS = {
    "x": [4.0, 9.0, -100.0, -1e5, 5.0, None, 1e5],
    "z": [2.0] * 7,
    "g": list("abcabca"),
    "w": [0.5, 7.0, 1.0, 1.0, 0.0, 1.0, 1.0],
}


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_exports_predict_as_served_far_into_the_tails(engine, family):
    ours = Fitted(table(family), features=FEATURES, family=family, offset="log(w)")
    # A count beyond float64 is the database's own affair.
    rows = {name: values[: 6 if family == "poisson" else 7] for name, values in ROWS.items()}
    for scale in (None, "link"):
        served = np.array(ours.predict(rows, invalid="null", scale=scale)["predictions"], dtype=float)
        assert np.isnan(served[4:6]).all()
        assert engine.predict(ours.model, rows, scale=scale) == pytest.approx(
            served, rel=1e-12, abs=1e-300, nan_ok=True
        )


@pytest.mark.parametrize("options", [{}, {"penalty": {"alpha": "cv"}}, {"covariance": {"type": "HC1"}}])
def test_the_json_export_comes_back_whole(options):
    data = table("binomial", 80)
    data["y"] = np.where(data["y"], "stayed", "left")
    ours = Fitted(data, features=["x"], family="binomial", offset="w / z", **options)
    model, details = from_json(to_json(ours.model, ours.details), ours.limits)
    assert model == ours.model
    np.testing.assert_equal(details.arrays, ours.details.arrays)
