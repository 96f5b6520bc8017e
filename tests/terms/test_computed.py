"""Expressions, calendar parts, splines, seasons and a category's options, against design matrices built by hand."""

from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from fitline.exports.document import from_json, to_json
from fitline.limits import Limits
from tests.fitting.helpers import Fitted, refusal, rows_of, sample

EPOCH = datetime(1970, 1, 1)
FEATURES = ["I(x / z)", "I(g == 'a' or x > 6)", "ns(z, 3)", "quarter(d)", "fourier(d, 7, 2)", "C(site, min=12):x"]


@cache
def table(n=300, seed=0):
    data = sample(n, seed)
    days = np.random.default_rng(seed).uniform(19_000, 20_000, n).round(2)
    return data | {"d": np.array([EPOCH + timedelta(days=day) for day in days]), "days": days}


def as_json(data):
    return {name: values for name, values in data.items()} | {"d": [day and day.isoformat() for day in data["d"]]}


def natural(x, training, df):
    """Natural splines that interpolate each knot's indicator span what ns does, with the constant."""
    knots = np.quantile(training, np.linspace(0, 1, df + 1))
    spline = CubicSpline(knots, np.eye(df + 1)[:, 1:], bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    return spline(inside) + spline(inside, 1) * (x - inside)[:, None]


def by_hand(rows, training):
    x, z = rows["x"], rows["z"]
    quarters = np.array([(day.month + 2) // 3 for day in rows["d"]])
    waves = [wave(2 * np.pi * k * rows["days"] / 7) for k in (1, 2) for wave in (np.sin, np.cos)]
    common = np.flatnonzero(np.bincount(training["site"]) >= 12)
    slopes = [x * (rows["site"] == site) for site in common] + [x * ~np.isin(rows["site"], common)]
    flags = [quarters == quarter for quarter in (2, 3, 4)]
    splines = natural(z, training["z"], 3)
    return np.column_stack([np.ones(len(x)), x / z, (rows["g"] == "a") | (x > 6), splines, *flags, *waves, *slopes])


def test_all_kinds_of_term_give_the_fit_intervals_and_scores_of_a_design_built_by_hand(precision):
    data, new = table(), table(40, seed=1)
    ours = Fitted(data, features=FEATURES, weights={"column": "w"}, partition_rows=70)
    truth = sm.WLS(data["y"], by_hand(data, data), weights=data["w"]).fit()
    expected = truth.get_prediction(by_hand(new, data))
    answer = ours.predict(as_json(new), interval="confidence", explain=True)
    assert_allclose(answer["predictions"], expected.predicted_mean, rtol=1e-8)
    assert_allclose(answer["upper"], expected.conf_int()[:, 1], rtol=1e-8)
    assert list(answer["contributions"]) == FEATURES
    assert_allclose(answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0), answer["predictions"])
    assert ours.evaluate(as_json(data)).mse == pytest.approx(ours.metrics.train.mse)
    assert [column.name for column in ours.model.inputs] == ["x", "z", "g", "d", "site"]
    assert from_json(to_json(ours.model, ours.details), Limits())[0] == ours.model
    assert ours.diagnose().durbin_watson == pytest.approx(sm.stats.durbin_watson(truth.wresid))
