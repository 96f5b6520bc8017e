"""Huber and quantile regression, against their definitions, a linear program and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from fitline.fitting import row_matrix
from fitline.limits import Limits
from fitline.regression.solvers import huber, quantile
from tests.fitting.helpers import Fitted, refusal, rows_of, sample

FEATURES = ["x", "z", "g"]
HUBER = {"family": "huber"}
MEDIAN = {"family": "quantile"}
BOTH = pytest.mark.parametrize("family", [HUBER, {"family": "quantile", "quantile": 0.8}], ids=["huber", "quantile"])
COUNTS = {"column": "count", "kind": "frequency"}


def table(kind="heavy tails", n=120, seed=0):
    rng = np.random.default_rng(seed)
    columns = sample(n, seed)
    x, y = columns["x"], columns["y"] + 3 * rng.standard_t(2, n)
    changes = {
        "heavy tails": {},
        "counts": {"y": rng.poisson(x.clip(1))},
        "ties": {"x": x.round(), "z": rng.integers(0, 3, n), "y": x.round() + rng.integers(0, 4, n)},
        "rare levels": {"g": [*columns["g"][:-6], *"ppqqqr"], "y": y + 900 * (np.arange(n) >= n - 5)},
        "mostly 0": {"y": y * (rng.random(n) < 0.3)},
        "a wild target": {"y": np.append(y[1:], 1e10)},
        "a wild feature": {"z": rng.standard_cauchy(n) ** 3},
        "all but collinear": {"z": x + 1e-5 * rng.normal(size=n)},
    }
    return columns | {"y": y} | changes[kind]


KINDS = ["heavy tails", "counts", "ties", "rare levels", "mostly 0", "a wild target", "a wild feature"]
KINDS += ["all but collinear"]


def design(columns):
    levels = np.asarray(columns["g"])
    dummies = [levels == level for level in np.unique(levels)[1:]]
    return np.column_stack([np.ones(len(levels)), columns["x"], columns["z"], *dummies])


def residuals(fitted, columns):
    return columns["y"] - design(columns) @ fitted["estimate"]


def pinball(values, tau):
    return np.maximum(tau * values, (tau - 1) * values)


def by_linear_program(columns, tau, weights):
    """The residuals at the optimum, from the multipliers of the dual program."""
    x = np.linalg.qr(design(columns))[0]
    bounds = np.outer(weights, [tau - 1, tau])
    solved = optimize.linprog(-columns["y"], A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds)
    return columns["y"] + x @ solved.eqlin.marginals


@pytest.fixture
def solved_sizes(monkeypatch):
    """The rows of each linear program that is solved."""
    sizes = []
    solve = quantile.interior_point
    monkeypatch.setattr(quantile, "interior_point", lambda rows, *rest: sizes.append(len(rows)) or solve(rows, *rest))
    return sizes


@pytest.mark.parametrize("tau", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("kind", KINDS)
def test_a_quantile_is_the_optimum_of_its_linear_program(kind, tau):
    columns = table(kind)
    fitted = Fitted(columns, features=FEATURES, quantile=tau, weights={"column": "w"}, **MEDIAN)
    ours = residuals(fitted, columns)
    excess = pinball(ours, tau) - pinball(by_linear_program(columns, tau, columns["w"]), tau)
    assert columns["w"] @ excess < 1e-7 + 1e-14 * np.abs(columns["y"]).max()
    assert np.count_nonzero(np.abs(ours) < 1e-7) >= len(fitted.terms)
    assert fitted.metrics.train.loss == pytest.approx(np.average(pinball(ours, tau), weights=columns["w"]))


@pytest.mark.parametrize(
    ("kind", "tau"), [("heavy tails", 0.5), ("heavy tails", 0.999), ("rare levels", 0.5), ("counts", 0.9)]
)
def test_the_band_near_a_samples_plane_gives_the_fit_of_all_rows(kind, tau, solved_sizes, monkeypatch):
    columns = table(kind, 20_000)
    request = {"features": FEATURES, "quantile": tau, "partition_rows": 7000, **MEDIAN}
    banded = Fitted(columns, **request)
    assert max(solved_sizes) < 10_000
    monkeypatch.setattr(quantile, "_FEW_ROWS", 10**9)
    np.testing.assert_allclose(banded["estimate"], Fitted(columns, **request)["estimate"], rtol=1e-8, atol=1e-9)
    assert solved_sizes[-1] == 20_000


@pytest.mark.parametrize("is_level_apart", [False, True])
def test_a_plane_through_most_rows_needs_no_band_unless_some_level_leaves_it(is_level_apart, solved_sizes, monkeypatch):
    columns = table(n=12_000)
    is_above = np.random.default_rng(0).random(12_000) < 0.06 * columns["x"].clip(0, 7)
    columns["y"] = np.abs(columns["y"]) * (is_above | (is_level_apart & (columns["g"] == "c")))
    ours = Fitted(columns, features=FEATURES, **MEDIAN)["estimate"]
    assert (len(solved_sizes) > 1) == is_level_apart
    monkeypatch.setattr(quantile, "_FEW_ROWS", 10**9)
    np.testing.assert_allclose(ours, Fitted(columns, features=FEATURES, **MEDIAN)["estimate"], atol=1e-9)


def test_a_sample_that_misleads_costs_only_more_rounds(solved_sizes, monkeypatch):
    columns = table(n=12_000)
    expected = Fitted(columns, features=FEATURES, **MEDIAN)["estimate"]
    solved_sizes.clear()
    monkeypatch.setattr(quantile, "_sample", lambda weights, *_: (np.arange(30), weights[:30]))
    np.testing.assert_allclose(Fitted(columns, features=FEATURES, **MEDIAN)["estimate"], expected, rtol=1e-9)
    assert len(solved_sizes) > 2


def test_of_equally_good_medians_the_lowest_is_taken():
    fitted = Fitted({"g": list("aaaabb"), "y": [4, 1, 3, 2, 70, 10]}, features=["g"], **MEDIAN)
    np.testing.assert_allclose(fitted["estimate"], [2, 8])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_median_that_is_better_by_a_trace_is_taken(sign):
    columns = {"g": list("aaaabb"), "y": [4, 1, 3, 2, 70, 10], "w": [1 + sign * 1e-7, 1, 1, 1, 1, 1 - sign * 1e-7]}
    fitted = Fitted(columns, features=["g"], weights={"column": "w"}, **MEDIAN)
    np.testing.assert_allclose(fitted["estimate"], [3, 67] if sign > 0 else [2, 8])


def test_a_quantiles_errors_are_powells():
    columns = table()
    fitted = Fitted(columns, features=FEATURES, quantile=0.8, **MEDIAN)
    x, left = design(columns), residuals(fitted, columns)
    half = sm.regression.quantile_regression.hall_sheather(120, 0.8)
    width = np.diff(stats.norm.ppf([0.8 - half, 0.8 + half])) * min(left.std(ddof=1), stats.iqr(left) / 1.34)
    bread = np.linalg.inv(x.T * stats.norm.pdf(left, scale=width) @ x)
    np.testing.assert_allclose(fitted["std_error"], np.sqrt(0.16 * np.diag(bread @ x.T @ x @ bread)))

    clustered = Fitted(
        columns, features=FEATURES, quantile=0.8, covariance={"type": "cluster", "column": "site"}, **MEDIAN
    )
    sums = (np.unique(columns["site"])[:, None] == columns["site"]) * (0.8 - (left < 0)) * (np.abs(left) > 1e-9) @ x
    covariance = bread @ sums.T @ sums @ bread * len(sums) / (len(sums) - 1)
    np.testing.assert_allclose(clustered["std_error"], np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize("n", [40, 1500])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "mostly 0"])
def test_hubers_estimate_solves_its_equations(kind, n):
    columns = table(kind, n)
    fitted = Fitted(columns, features=FEATURES, weights={"column": "w"}, **HUBER)
    roots = np.sqrt(columns["w"])
    left = residuals(fitted, columns) * roots
    scale = np.median(np.abs(left)) / 0.6745
    pulls = left.clip(-1.345 * scale, 1.345 * scale)
    assert np.abs(pulls @ np.linalg.qr(design(columns) * roots[:, None])[0]).max() < 1e-7 * scale
    assert fitted.statistics.residual_std_error == pytest.approx(scale)
    assert fitted.metrics.train.loss == pytest.approx(pulls @ (left - pulls / 2) / columns["w"].sum())
    assert fitted.evaluate(columns).loss == pytest.approx(fitted.metrics.train.loss)


def test_hubers_errors_are_his_own_or_a_sandwich():
    columns = table()
    x = design(columns)
    truth = sm.RLM(columns["y"], x).fit(tol=1e-12, conv="coefs", maxiter=200)
    fitted = Fitted(columns, features=FEATURES, **HUBER)
    # statsmodels does not round 0.6745, and divides a variance by n where rlm does by n - 1.
    np.testing.assert_allclose([fitted["estimate"], fitted["std_error"]], [truth.params, truth.bse], rtol=2e-4)
    left, threshold = residuals(fitted, columns), 1.345 * fitted.statistics.residual_std_error
    bread = np.linalg.inv(x.T * (np.abs(left) < threshold) @ x)
    covariance = bread @ (x.T * left.clip(-threshold, threshold) ** 2 @ x) @ bread
    robust = Fitted(columns, features=FEATURES, covariance={"type": "HC0"}, **HUBER)
    np.testing.assert_allclose(robust["std_error"], np.sqrt(np.diag(covariance)))


@BOTH
@pytest.mark.parametrize("outliers", [0, 20])
def test_a_line_through_most_rows_is_found(family, outliers):
    columns = table()
    columns["y"] = 1 + 2 * columns["x"] - 50 * (np.arange(120) < outliers)
    fitted = Fitted(columns, features=["x"], **family)
    np.testing.assert_allclose(fitted["estimate"], [1, 2], rtol=1e-9)
    assert ("exact_fit" in fitted.warnings) == (not outliers)
    if family is HUBER or not outliers:
        assert "zero_scale" in fitted.warnings
        assert "passes through" in refusal(fitted.predict, {"x": [1]}, interval="confidence")


@BOTH
@pytest.mark.parametrize("kind", ["heavy tails", "ties", "rare levels"])
def test_units_and_order_change_nothing_and_frequencies_are_repeated_rows(family, kind):
    columns = table(kind, 60)
    request = {"features": FEATURES, **family}
    counted = Fitted(columns, weights=COUNTS, **request)
    repeated = rows_of(columns, np.random.default_rng(0).permutation(np.arange(60).repeat(columns["count"])))
    scaled = Fitted(repeated | {"x": repeated["x"] * 1e-7, "y": repeated["y"] * 3e9}, partition_rows=17, **request)
    units = np.where(np.equal(counted.terms, "x"), 3e16, 3e9)
    for field in ("estimate", "std_error"):
        np.testing.assert_allclose(scaled[field] / units, counted[field], rtol=1e-6, atol=1e-8)


@BOTH
def test_rows_that_are_read_for_each_pass_give_the_fit_of_rows_that_are_kept(family, monkeypatch):
    columns = table("rare levels", 12_000)
    request = {"features": [*FEATURES, "x:h"], "validation": {"fraction": 0.1}, "partition_rows": 4000, **family}
    kept = Fitted(columns, **request)
    monkeypatch.setattr(row_matrix.RowMatrix, "held", lambda rows, _: rows)
    np.testing.assert_allclose(Fitted(columns, **request)["estimate"], kept["estimate"], rtol=1e-8)


@BOTH
def test_a_collinear_column_is_dropped_and_each_fold_is_fitted_alone(family):
    columns = table() | {"fold": np.arange(120) % 3}
    fitted = Fitted(
        columns | {"twice": 2 * columns["x"]}, features=["x", "twice"], validation={"fold_column": "fold"}, **family
    )
    assert np.isnan(fitted["estimate"][2])
    errors = []
    for fold in range(3):
        without = Fitted(rows_of(columns, columns["fold"] != fold), features=["x"], **family)
        errors.append(without.evaluate(rows_of(columns, columns["fold"] == fold)).mae)
    assert fitted.metrics.validation.mae == pytest.approx(np.mean(errors))


@BOTH
def test_each_iterations_loss_is_reported_and_a_report_can_stop_the_fit(family):
    reports = []
    fitted = Fitted(table(), features=FEATURES, report=reports.append, **family)
    losses = {each.epoch: each.train_loss for each in reports if each.epoch}
    assert list(losses.values()) == fitted.details.history().train_loss
    assert losses[fitted.model.training.epochs] == pytest.approx(fitted.metrics.train.loss, rel=1e-4)

    def cancel(progress):
        if progress.epoch == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Fitted(table(), features=FEATURES, report=cancel, **family)


def test_what_cannot_be_done_is_said(monkeypatch):
    def refused(columns, **request):
        return refusal(Fitted, columns, features=FEATURES, **request)

    assert "Use HC1" in refused(table(), covariance={"type": "HC3"}, **MEDIAN)
    assert "outliers alone" in refused(table("rare levels"), covariance={"type": "HC1"}, **HUBER)
    assert "fit_too_large" in refused(table(n=2000), limits=Limits(max_fit_bytes=100_000), **MEDIAN)
    assert "extreme_quantile" in Fitted(table(), features=FEATURES, quantile=1e-9, **MEDIAN).warnings
    monkeypatch.setattr(huber, "_MOST_ITERATIONS", 1)
    assert "not_converged" in refused(table(n=2000), **HUBER)
