"""Estimates, errors, tests and intervals against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.stattools import durbin_watson

from tests.fitting.helpers import Fitted, refusal, rows_of, sample

pytestmark = pytest.mark.usefixtures("precision")
FEATURES, FORMULA = ["g", "x", "x:h", "log(z)"], "y ~ g + x + x:h + np.log(z)"
COVARIANCES = [{"type": kind} for kind in ("classical", "HC0", "HC1", "HC2", "HC3")] + [
    {"type": "cluster", "column": "site"}
]


def oracle(data, covariance, weights=1.0, formula=FORMULA):
    model = smf.wls(formula, pd.DataFrame(data), weights=weights)
    if covariance["type"] == "cluster":
        return model.fit(cov_type="cluster", cov_kwds={"groups": data["site"]}, use_t=True)
    return model.fit(cov_type=covariance["type"].replace("classical", "nonrobust"), use_t=True)


@pytest.mark.parametrize("covariance", COVARIANCES, ids=lambda covariance: covariance["type"])
@pytest.mark.parametrize("weighted", [False, True])
def test_inference_matches_statsmodels(precision, covariance, weighted):
    data = sample()
    weights = {"column": "w"} if weighted else None
    ours = Fitted(data, features=FEATURES, covariance=covariance, weights=weights, partition_rows=70)
    theirs = oracle(data, covariance, data["w"] if weighted else 1.0)

    assert ours.model.training.precision == precision
    lower, upper = theirs.conf_int().to_numpy().T
    expected = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, lower, upper]
    for field, values in zip(
        ["estimate", "std_error", "t_value", "p_value", "ci_lower", "ci_upper"], expected, strict=True
    ):
        assert_allclose(ours[field], values, rtol=1e-9, err_msg=field)
    # R counts the noise variance as a parameter, and statsmodels does not.
    assert ours.statistics.model_dump(exclude_none=True) == pytest.approx(
        {
            "sigma2_mle": theirs.ssr / 200,
            "log_likelihood": theirs.llf,
            "aic": theirs.aic + 2,
            "bic": theirs.bic + np.log(200),
            "df_residual": 194,
            "residual_std_error": theirs.scale**0.5,
            "adjusted_r2": theirs.rsquared_adj,
            "f_statistic": theirs.fvalue,
            "f_p_value": theirs.f_pvalue,
            "condition_number": theirs.condition_number,
            "durbin_watson": durbin_watson(theirs.wresid),
        },
        rel=1e-8,
        abs=0,
    )
    assert ours.metrics.train.r2 == pytest.approx(theirs.rsquared)


@pytest.mark.parametrize("covariance", COVARIANCES[::4], ids=lambda covariance: covariance["type"])
def test_intervals_match_statsmodels(covariance):
    data, new = sample(), sample(20, seed=1)
    ours = Fitted(data, features=FEATURES, covariance=covariance, weights={"column": "w"})
    theirs = oracle(data, covariance, data["w"]).get_prediction(pd.DataFrame(new), weights=new["w"])
    for interval in ("confidence", "prediction"):
        answer = ours.predict(new, interval=interval, level=0.8)
        assert_allclose(answer["predictions"], theirs.predicted_mean, rtol=1e-10)
        assert_allclose(
            np.c_[answer["lower"], answer["upper"]], theirs.conf_int(interval == "prediction", 0.2), rtol=1e-9
        )


def test_r2_keeps_its_meaning_without_an_intercept():
    data = sample()
    ours, theirs = (
        Fitted(data, features=["x", "z"], intercept=False),
        oracle(data, COVARIANCES[0], 1.0, "y ~ 0 + x + z"),
    )
    assert ours.metrics.train.r2 == pytest.approx(1 - theirs.ssr / theirs.centered_tss)
    assert ours.statistics.r2_uncentered == pytest.approx(theirs.rsquared)
    assert ours.statistics.f_statistic == pytest.approx(theirs.fvalue)
    assert ours.statistics.adjusted_r2 is None


def test_the_condition_number_of_a_wide_design():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 320)) * rng.uniform(1, 2, 320)
    ours = Fitted({**{f"x{j}": x[:, j] for j in range(320)}, "y": rng.normal(size=900)})
    assert ours.statistics.condition_number == pytest.approx(np.linalg.cond(np.c_[np.ones(900), x]), rel=1e-5)


def test_a_constant_target_has_no_r2():
    ours = Fitted({"x": np.arange(50.0), "y": np.full(50, 0.1)}, validation={"fraction": 0.2})
    assert list(ours["estimate"]) == [0.1, 0.0]
    assert ours.metrics.train.r2 is ours.metrics.validation.r2 is ours.statistics.log_likelihood is None
    assert ours.model.coefficients[1].p_value is None


def test_an_intercept_alone_is_the_mean():
    ours = Fitted({"x": [1, 2, 3, 4], "y": [1.0, 2, 3, 6]}, features=[])
    assert_allclose([ours["estimate"][0], ours["std_error"][0]], [3, np.std([1, 2, 3, 6], ddof=1) / 2])
    assert ours.predict({"x": [7, 8]}, explain=True)["predictions"] == [3, 3]


def test_no_rows_to_spare_gives_no_inference():
    ours = Fitted({"x": [1, 2], "y": [2, 5]}, covariance={"type": "HC1"})
    assert ours.model.coefficients[1].std_error is None
    assert "no rows to spare" in refusal(ours.predict, {"x": [1]}, interval="confidence")


@pytest.mark.parametrize("covariance", COVARIANCES, ids=lambda covariance: covariance["type"])
def test_frequency_weights_equal_repeated_rows(covariance):
    data = sample(120)
    data["x"][:9] = np.nan
    options = {"features": FEATURES, "covariance": covariance, "missing": "impute"}
    weighted = Fitted(data, weights={"column": "count", "kind": "frequency"}, **options)
    repeated = Fitted(rows_of(data, np.repeat(np.arange(120), data["count"])), **options)
    for field in ("estimate", "std_error", "p_value"):
        assert_allclose(weighted[field], repeated[field], rtol=1e-8)
    assert weighted.statistics.model_dump(exclude_none=True) == pytest.approx(
        repeated.statistics.model_dump(exclude_none=True), rel=1e-9
    )
    assert weighted.metrics.train.model_dump(exclude_none=True) == pytest.approx(
        repeated.metrics.train.model_dump(exclude_none=True), rel=1e-11
    )


@pytest.mark.parametrize("kind", ["precision", "frequency"])
def test_weight_zero_is_as_if_the_row_were_absent(kind):
    data = sample()
    data["count"][:30], data["z"][:5], data["x"][5:10], data["y"][10], data["site"][:30] = 0, -1, np.nan, 1e300, 99
    data["g"][:30] = "A"
    options = {"features": FEATURES, "weights": {"column": "count", "kind": kind}, "covariance": COVARIANCES[-1]}
    ours, absent = Fitted(data, missing="error", **options), Fitted(rows_of(data, slice(30, None)), **options)
    assert (ours.terms, ours.model.inputs, ours.model.n_rows, ours.warnings) == (
        absent.terms,
        absent.model.inputs,
        170,
        {},
    )
    assert_allclose(ours["ci_lower"], absent["ci_lower"], rtol=1e-10)
    assert ours.statistics.aic == pytest.approx(absent.statistics.aic, rel=1e-12)


@pytest.mark.parametrize(
    ("weights", "kind", "words"),
    [
        ([1, -1, 1, 1], "precision", "negative"),
        ([1, 1.5, 1, 1], "frequency", "1.5 in row 1"),
        ([0] * 4, "precision", "largest"),
    ],
)
def test_impossible_weights_are_refused(weights, kind, words):
    data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "trust": weights}
    detail = refusal(Fitted, data, weights={"column": "trust", "kind": kind})
    assert "trust" in detail
    assert words in detail


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_leverage_one_is_refused(kind):
    data = sample() | {"lone": np.arange(200) == 17}
    assert "Row 17 has leverage 1" in refusal(Fitted, data, features=["x", "lone"], covariance={"type": kind})


def test_degenerate_clusters_are_refused():
    data, by = sample() | {"one": ["here"] * 200}, lambda column: {"type": "cluster", "column": column}
    assert refusal(Fitted, data, features=["x"], covariance=by("one")).startswith("one_cluster")
    assert refusal(Fitted, data, features=["g"], covariance=by("g")).startswith("degenerate_errors")


def test_fixed_effects_for_the_clusters_leave_the_other_errors_sound():
    rng, (site, year) = np.random.default_rng(0), np.divmod(np.arange(60), 6)
    data = {"site": site, "year": year, "treated": 1.0 * (site > 5) * (year > 2), "y": rng.normal(size=60)}
    ours = Fitted(data, features=["treated", "C(site)", "C(year)"], covariance=COVARIANCES[-1])
    with np.errstate(invalid="ignore"):
        expected = oracle(data, COVARIANCES[-1], formula="y ~ treated + C(site) + C(year)").bse["treated"]
    assert ours["std_error"][1] == pytest.approx(expected)
    assert ours.model.coefficients[2].p_value is None
    assert "site[1]" in ours.warnings["degenerate_errors"]


def test_fewer_clusters_than_coefficients_leave_f_undefined():
    ours = Fitted(sample(), features=["x", "z", "w"], covariance={"type": "cluster", "column": "g"})
    assert ours.statistics.f_statistic is None
    assert (ours["std_error"] > 0).all()


@pytest.mark.parametrize("kind", ["classical", "HC1", "HC3"])
def test_an_exact_fit_tests_nothing_on_its_rounding(kind):
    z = np.array([2.0, 5, 5, 9, 10, 14, 13, 18])
    ours = Fitted({"x": np.arange(1, 9) / 7, "z": z, "y": 3 * z + 1}, covariance={"type": kind})
    assert not ours["std_error"].any()
    assert np.isnan(ours["p_value"]).all()


def test_hc3_is_refused_with_no_row_to_spare():
    cause = refusal(Fitted, {"x": [1.0, 2], "y": [2.0, 5]}, covariance={"type": "HC3"})
    assert cause.startswith("full_leverage: With as many coefficients as rows")


@pytest.mark.parametrize("seed", range(4))
def test_rounding_in_a_long_sum_does_not_pass_for_a_robust_error(precision, seed):
    """The intercept is the lone reference row's target, so its robust error is 0."""
    rng, n = np.random.default_rng(seed), 100_000
    data = {"g": ["a", *rng.choice(["b", "c"], n - 1)], "y": rng.normal(size=n), "w": rng.uniform(0.5, 2, n)}
    ours = Fitted(data, weights={"column": "w"}, covariance={"type": "HC1"})
    assert np.isnan(ours["std_error"]).tolist() == [True, False, False]


@pytest.mark.parametrize("seed", range(4))
def test_two_clusters_cannot_test_two_correlated_slopes(precision, seed):
    x, noise, y = np.random.default_rng(seed).normal(size=(3, 1000))
    data = {"x": x, "z": x + 0.002 * noise, "site": np.arange(1000) % 2, "y": y}
    assert Fitted(data, covariance={"type": "cluster", "column": "site"}).statistics.f_statistic is None


def test_a_row_of_leverage_near_1_keeps_its_digits(precision):
    x, noise, y = np.random.default_rng(0).normal(size=(3, 30_000))
    z = x + 1e-6 * noise
    z[0] += 1
    # With the slopes on x and z - x, the second is all but the first row's alone, and nothing cancels.
    design = np.column_stack([np.ones(len(x)), x, z - x])
    left_out = y[0] - design[0] @ np.linalg.lstsq(design[1:], y[1:])[0]
    data = {"x": x, "z": z, "y": y}
    assert Fitted(data, covariance={"type": "HC3"})["std_error"][2] == pytest.approx(abs(left_out), rel=2e-6)
    ours = Fitted(data)
    distance = left_out**2 / (3 * ours.statistics.residual_std_error**2)
    assert ours.diagnose().cooks_distance[0].cooks_distance == pytest.approx(distance, rel=2e-6)


def test_a_penalised_fit_without_an_intercept_has_an_uncentred_r2():
    data = sample()
    ours = Fitted(data, features=["x"], intercept=False, penalty={"alpha": 1})
    residuals = data["y"] - ours["estimate"][0] * data["x"]
    assert ours.statistics.r2_uncentered == pytest.approx(1 - (residuals @ residuals) / (data["y"] @ data["y"]))
