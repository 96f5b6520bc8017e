"""Newey-West errors and clusters two ways, against statsmodels and their definitions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pydantic import ValidationError

from fitline.regression.newey_west import LaggedProducts
from fitline.schemas.fit import Covariance
from tests.fitting.helpers import Fitted, refusal, sample

FEATURES, FORMULA = ["g", "x", "log(z)"], "y ~ g + x + np.log(z)"


@pytest.mark.parametrize("seed", range(8))
def test_lagged_products_do_not_depend_on_how_the_rows_are_cut(seed):
    rng = np.random.default_rng(seed)
    rows, lags = rng.normal(size=(30, 3)), int(rng.integers(0, 14))
    runs = [LaggedProducts.of(run, lags) for run in np.split(rows, np.sort(rng.integers(0, 31, 8)))]
    merged = sum(runs[1:4], runs[0]) + sum(runs[5:], runs[4])
    apart = np.abs(np.subtract.outer(range(30), range(30)))
    assert_allclose(merged.total, rows.T @ np.maximum(1 - apart / (lags + 1), 0) @ rows, atol=1e-12)


@pytest.mark.usefixtures("precision")
@pytest.mark.parametrize(("lags", "used"), [(None, 4), (0, 0), (45, 45)])
def test_newey_west_matches_statsmodels_over_the_rows_that_train(lags, used):
    data = sample()
    data["y"][[3, *range(60, 95)]] = np.nan
    covariance = {"type": "HAC", "lags": lags}
    ours = Fitted(data, features=FEATURES, covariance=covariance, weights={"column": "w"}, partition_rows=30)
    frame = pd.DataFrame(data).dropna()
    theirs = smf.wls(FORMULA, frame, weights=frame["w"]).fit(
        cov_type="HAC", cov_kwds={"maxlags": used, "use_correction": True}, use_t=True
    )
    assert ours.model.spec.covariance.lags == used
    assert_allclose(ours["std_error"], theirs.bse, rtol=1e-9)
    assert_allclose(ours["p_value"], theirs.pvalues, rtol=1e-7)


def two_way(frame, formula):
    fit = smf.ols(formula, frame).fit()
    return two_way_sandwich(frame, fit.model.exog * fit.resid.to_numpy()[:, None], fit.normalized_cov_params.to_numpy())


def two_way_sandwich(frame, scores, bread):
    n, k = scores.shape
    shares = [np.equal.outer(codes, codes) for codes in (frame["site"].to_numpy(), frame["year"].to_numpy())]
    fewer = min(frame["site"].nunique(), frame["year"].nunique())
    return bread @ scores.T @ (shares[0] | shares[1]) @ scores @ bread * fewer / (fewer - 1) * (n - 1) / (n - k)


@pytest.mark.usefixtures("precision")
@pytest.mark.parametrize("cells", ["shared", "alone", "few"])
def test_two_way_clusters_pair_the_rows_that_share_either(cells):
    data = sample(400, seed=1)
    n_years = 7 if cells == "few" else 16
    data["year"] = np.arange(400) % n_years
    if cells == "alone":
        data["site"] = np.arange(400) // 16
    ours = Fitted(data, features=["x"], covariance={"type": "cluster", "columns": ["site", "year"]}, partition_rows=70)
    assert_allclose(ours["std_error"], np.sqrt(two_way(pd.DataFrame(data), "y ~ x").diagonal()), rtol=1e-9)
    assert (ours.model.internals.df, ours.warnings) == (n_years - 1, {})


def test_two_way_clusters_of_a_generalised_model_are_corrected_as_in_fixest():
    data = sample(400, seed=1) | {"year": np.arange(400) % 16}
    covariance = {"type": "cluster", "columns": ["site", "year"]}
    ours = Fitted(data, target="count", features=["x"], family="poisson", covariance=covariance)
    frame = pd.DataFrame(data)
    fit = smf.poisson("count ~ x", frame).fit(disp=0)
    expected = two_way_sandwich(frame, fit.model.score_obs(fit.params), fit.cov_params().to_numpy())
    assert_allclose(ours["std_error"], np.sqrt(expected.diagonal()), rtol=1e-7)


def test_negative_variances_of_two_way_clusters_are_set_to_zero():
    data = sample() | {"year": np.arange(200) % 4}
    ours = Fitted(data, features=["C(year)", "x"], covariance={"type": "cluster", "columns": ["site", "year"]})
    variances, directions = np.linalg.eigh(two_way(pd.DataFrame(data), "y ~ C(year) + x"))
    assert variances[0] < 0
    assert_allclose(ours["std_error"], np.sqrt(directions**2 @ np.maximum(variances, 0)), rtol=1e-8)
    assert "covariance_adjusted" in ours.warnings


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"covariance": {"type": "HAC", "lags": 200}}, "200 training rows have no 200 lags"),
        ({"covariance": {"type": "HAC"}, "weights": {"column": "count", "kind": "frequency"}}, "in order"),
        ({"covariance": {"type": "cluster", "columns": ["site", "one"]}}, "one_cluster"),
        ({"covariance": {"type": "cluster", "columns": ["site", "yaer"]}}, "unknown_column"),
    ],
)
def test_errors_that_cannot_be_had_are_refused(request_, cause):
    assert cause in refusal(Fitted, sample() | {"one": np.ones(200)}, features=["x"], **request_)


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "HC1", "lags": 2},
        {"type": "HAC", "columns": ["a"]},
        {"type": "cluster", "columns": ["a", "a"]},
        {"type": "cluster", "columns": ["a", "b", "c"]},
        {"type": "cluster", "columns": ["a"], "column": "b"},
    ],
)
def test_no_setting_of_a_covariance_is_ignored(fields):
    with pytest.raises(ValidationError):
        Covariance(**fields)
