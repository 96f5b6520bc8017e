"""What a report draws, against the fit's own scores and independent arithmetic."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from fitline.report import page
from fitline.report.contents import contents
from fitline.report.sample import MOST_POINTS
from tests.fitting.helpers import Fitted, sample, source_of


def drawn(columns, *, second=None, **request):
    fitted = Fitted(columns, second=second, **request)
    return fitted, contents(
        fitted.predictor, fitted.details, fitted.source, second and source_of(second), fitted.limits
    )


def untidy(seed=0):
    """With gaps in every column, weights of 0, rare levels, and a relation that a few rows break."""
    rng, columns = np.random.default_rng(seed), sample(400, seed)
    columns["w"][::17] = columns["count"][::19] = 0
    columns["rare"] = ["usual" if row % 20 else f"rare{row + seed}" for row in range(400)]
    columns["twice"] = 2 * columns["x"]
    columns["y"] = np.abs(columns["y"]) + 1
    columns["day"] = np.datetime64("2020-01-01") + rng.integers(0, 900, 400)
    columns["flag"] = rng.random(400) < 0.5
    for name in ("x", "y", "w", "g", "h", "site"):
        columns[name] = np.where(rng.random(400) < 0.03, None, columns[name]).tolist()
    return columns


FRACTION, SECOND = {"fraction": 0.3}, {"dataset": "second"}
KINDS = {
    "plain": {"features": ["x", "g"]},
    "held out": {"features": ["x", "g"], "validation": FRACTION, "seed": 7},
    "unseen levels": {"features": ["rare"], "validation": FRACTION},
    "imputed": {"features": ["x", "g"], "missing": "impute", "validation": FRACTION},
    "imputed alone": {"features": ["x"], "missing": "impute"},
    "imputed levels": {"features": ["C(site)"], "missing": "impute"},
    "precision weights": {"features": ["x"], "weights": {"column": "w"}, "validation": FRACTION},
    "frequencies": {"features": ["z"], "weights": {"column": "count", "kind": "frequency"}, "validation": FRACTION},
    "clusters": {"features": ["x"], "covariance": {"type": "cluster", "column": "site"}},
    "folds": {"features": ["x"], "validation": {"folds": 4}},
    "fold column": {"features": ["x"], "validation": {"fold_column": "h"}},
    "lasso": {"features": ["x"], "penalty": {"alpha": "cv", "l1_ratio": 1}, "validation": FRACTION},
    "no intercept": {"features": ["g"], "intercept": False},
    "no features": {"features": [], "validation": FRACTION},
    "log target": {"target": "log(y)", "features": ["log(z)"], "validation": FRACTION},
    "date": {"features": ["day"]},
    "boolean": {"features": ["flag"]},
    "second dataset": {"features": ["x", "rare"], "validation": SECOND, "second": untidy(1)},
    "undetermined": {
        "features": ["x", "twice"],
        "validation": SECOND,
        "second": untidy(1) | {"twice": np.where(np.arange(400) % 9, untidy(1)["twice"], 0)},
    },
    "second without weights": {
        "features": ["x"],
        "weights": {"column": "w"},
        "validation": SECOND,
        "second": {name: untidy(1)[name] for name in ("x", "y")},
    },
}


@pytest.mark.parametrize("request_", KINDS.values(), ids=KINDS)
def test_the_rows_drawn_give_the_scores_of_the_fit(request_):
    fitted, report = drawn(untidy(), partition_rows=70, **request_)
    points, is_split = report["points"], request_.get("validation") in (FRACTION, SECOND)
    weights = np.nan_to_num(points["weight"], nan=1)
    for held_out, scores in enumerate([fitted.metrics.train, fitted.metrics.validation][: 1 + is_split]):
        rows = points["held_out"] == held_out
        n = weights[rows].sum() if request_ is KINDS["frequencies"] else rows.sum()
        assert n == scores.n
        errors = (points["actual"] - points["predicted"])[rows]
        assert np.average(errors**2, weights=weights[rows]) == pytest.approx(scores.mse, rel=1e-9)
    assert points["held_out"].any() == is_split
    assert (report["curve"] is not None) == (len(fitted.model.inputs) == 1)
    assert report["curve"] is None or np.isfinite(report["curve"]["predicted"]).all()


def test_the_curve_and_its_bands_are_those_of_statsmodels():
    columns = sample()
    _, report = drawn(columns, features=["poly(x, 2)"])
    curve = report["curve"]
    truth = sm.OLS(columns["y"], np.vander(columns["x"], 3)).fit().get_prediction(np.vander(curve["x"], 3))
    assert (curve["x"][0], curve["x"][-1]) == (columns["x"].min(), columns["x"].max())
    assert curve["predicted"] == pytest.approx(truth.predicted_mean)
    for band, of_rows in (("confidence", False), ("prediction", True)):
        assert np.column_stack([curve[band]["lower"], curve[band]["upper"]]) == pytest.approx(truth.conf_int(of_rows))


def test_each_level_gets_its_mean_and_its_own_rows():
    columns = sample()
    _, report = drawn(columns, features=["g"])
    assert report["curve"]["labels"] == ["a", "b", "c"]
    assert report["curve"]["predicted"] == pytest.approx([columns["y"][columns["g"] == g].mean() for g in "abc"])
    assert ["abc"[int(x)] for x in report["points"]["x"]] == list(columns["g"])


def heavy_tailed(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return {"x": x, "y": 2 * x + rng.standard_t(2, n)}


def test_a_large_table_keeps_its_outliers_and_an_even_sample_of_the_rest():
    columns = heavy_tailed(200_000)
    fitted, report = drawn(columns)
    residuals = columns["y"] - np.polyval(fitted["estimate"][::-1], columns["x"])
    rows, order = report["points"]["row"].astype(int), np.argsort(residuals)
    assert len(set(rows)) == MOST_POINTS
    assert {*order[:25], *order[-25:], columns["x"].argmin(), columns["x"].argmax()} <= set(rows)
    assert report["points"]["residual"] == pytest.approx(residuals[rows])
    assert stats.kstest(rows / len(residuals), "uniform").pvalue > 0.01
    assert np.array_equal(drawn(columns, partition_rows=7_001)[1]["points"]["row"], rows)


@pytest.mark.parametrize("n", [5, 301, 50_000])
@pytest.mark.parametrize("kind", [None, "precision", "frequency"])
def test_the_qq_plot_holds_exact_order_statistics_out_to_both_ends(n, kind):
    columns = heavy_tailed(n) | {"w": np.arange(n) % 3 + 1}
    fitted, report = drawn(columns, features=["x"], weights=kind and {"column": "w", "kind": kind})
    residuals = columns["y"] - np.polyval(fitted["estimate"][::-1], columns["x"])
    scaled = {"precision": residuals * np.sqrt(columns["w"]), "frequency": residuals.repeat(columns["w"])}
    expected, plot = np.sort(scaled.get(kind, residuals)), report["parts"][0]["quantiles"]
    ranks = np.rint(stats.norm.cdf(plot["normal"]) * len(expected) - 0.5).astype(int)
    assert plot["residual"] == pytest.approx(expected[ranks])
    assert (np.diff(ranks) > 0).all()
    assert {0, 1, 2, len(expected) - 2, len(expected) - 1} <= set(ranks)


def test_the_page_does_not_grow_with_the_rows():
    small, large = (page.render("id", drawn(heavy_tailed(n), validation=FRACTION)[1]) for n in (10_000, 300_000))
    # The counts and the coefficients may be written with a few more digits.
    assert len(large) <= len(small) + 100
