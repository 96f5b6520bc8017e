"""Binomial, Poisson and gamma fits against statsmodels and scikit-learn, and against equivalent fits."""

from copy import copy

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn import linear_model, metrics

from fitline.fitting.passes import PassRunner
from fitline.regression.linalg.tile_view import TileView
from tests.fitting.helpers import Fitted, refusal, rows_of, sample

TRUTH = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
FEATURES = ["x", "z", "g"]
each_family = pytest.mark.parametrize("family", TRUTH)


def drawn(family, linear, seed=1):
    rng = np.random.default_rng(seed)
    if family == "binomial":
        return (rng.random(len(linear)) < expit(linear)) * 1.0
    return rng.poisson(np.exp(linear)) * 1.0 if family == "poisson" else rng.gamma(3, np.exp(linear) / 3)


def table(family, n=300, seed=0):
    data = sample(n, seed)
    linear = -1 + 0.4 * data["x"] - 0.2 * data["z"] + 0.7 * (data["g"] == "b")
    return data | {"y": drawn(family, linear, seed)}


def design(data):
    return np.column_stack([np.ones(len(data["x"])), data["x"], data["z"], data["g"] == "b", data["g"] == "c"])


def glm(family, data, columns=None, fit=(), **options):
    columns = design(data) if columns is None else columns
    return sm.GLM(data["y"], columns, copy(TRUTH[family]), **options).fit(
        tol=1e-10, maxiter=50, tol_criterion="params", **dict(fit)
    )


@each_family
@pytest.mark.parametrize(("n", "precision"), [(300, "double-double"), (70_000, "float64")])
def test_estimates_errors_and_deviances_are_those_of_statsmodels(family, n, precision, monkeypatch):
    monkeypatch.setattr("fitline.fitting.passes._SMALL_PROBLEM", 10**5)
    data = table(family, n) | {"u": np.random.default_rng(5).normal(1e6, 1, n)}
    ours = Fitted(data, features=[*FEATURES, "u"], family=family)
    truth = glm(family, data, np.column_stack([design(data), data["u"] - 1e6]))
    assert (ours.model.training.method, ours.model.training.precision) == ("newton", precision)
    assert ours["estimate"][1:] == pytest.approx(truth.params[1:], rel=1e-7)
    assert ours["std_error"][1:] == pytest.approx(truth.bse[1:], rel=1e-6)
    assert ours.statistics.deviance == pytest.approx(truth.deviance, rel=1e-10)
    assert ours.statistics.null_deviance == pytest.approx(truth.null_deviance, rel=1e-10)
    assert ours.metrics.train.mse == pytest.approx(np.mean(truth.resid_response**2), rel=1e-8)
    assert ours.statistics.f_statistic is ours.statistics.adjusted_r2 is None
    if family == "gamma":
        assert ours.statistics.dispersion == pytest.approx(truth.scale)
    else:
        assert ours["p_value"][1:] == pytest.approx(truth.pvalues[1:], abs=1e-6)
        assert ours.statistics.aic == pytest.approx(truth.aic, rel=1e-10)
    if family == "binomial":
        assert ours.metrics.train.auc == pytest.approx(metrics.roc_auc_score(data["y"], truth.mu), abs=1e-6)
        assert ours.metrics.train.accuracy == pytest.approx(metrics.accuracy_score(data["y"], truth.mu > 0.5))
        assert ours.metrics.train.loss == pytest.approx(metrics.log_loss(data["y"], truth.mu))
    else:
        assert ours.metrics.train.loss == pytest.approx(truth.deviance / n)


@each_family
@pytest.mark.parametrize("intercept", [True, False])
def test_a_ridge_is_that_of_scikit_learn(family, intercept):
    data = table(family)
    penalty = {"alpha": 0.1, "standardize": False}
    ours = Fitted(
        data, features=["x", "z"], family=family, penalty=penalty, intercept=intercept, weights={"column": "w"}
    )
    options = {"solver": "newton-cholesky", "tol": 1e-13, "fit_intercept": intercept}
    truth = {
        "binomial": linear_model.LogisticRegression(C=10 / data["w"].sum(), **options),
        "poisson": linear_model.PoissonRegressor(alpha=0.1, **options),
        "gamma": linear_model.GammaRegressor(alpha=0.1, **options),
    }[family].fit(design(data)[:, 1:3], data["y"], data["w"])
    assert ours["estimate"] == pytest.approx(np.append(truth.intercept_, truth.coef_)[not intercept :], rel=1e-7)
    assert np.isnan(ours["std_error"]).all()


@each_family
def test_an_elastic_net_meets_the_conditions_of_its_minimum(family):
    data = table(family)
    ours = Fitted(data, features=FEATURES, family=family, penalty={"alpha": 0.08, "l1_ratio": 0.8})
    columns = design(data)
    mean = TRUTH[family].link.inverse(columns @ ours["estimate"])
    pulls = columns.T @ ((data["y"] - mean) / (mean if family == "gamma" else 1)) / len(mean)
    slopes = (ours["estimate"] * columns.std(axis=0))[1:]
    left = pulls[1:] / columns.std(axis=0)[1:] - 0.08 * 0.2 * slopes
    assert 0 < np.count_nonzero(slopes) < 4
    assert pulls[0] == pytest.approx(0, abs=1e-12)
    assert left[slopes != 0] == pytest.approx(0.08 * 0.8 * np.sign(slopes[slopes != 0]), rel=1e-9)
    assert (np.abs(left[slopes == 0]) <= 0.08 * 0.8).all()


@pytest.mark.parametrize(("family", "l1_ratio"), [("binomial", 1.0), ("poisson", 0.0), ("gamma", 0.5)])
def test_alpha_is_chosen_by_the_loss_of_the_folds(family, l1_ratio):
    data = table(family, 120) | {"fold": np.arange(120) % 3}
    request = {"features": [*FEATURES, "w", "h"], "family": family, "validation": {"fold_column": "fold"}}
    ours = Fitted(data, penalty={"alpha": "cv", "l1_ratio": l1_ratio}, **request)
    path = ours.details.history().path
    best = int(np.argmin(path.validation_loss))
    assert ours.model.training.alpha == path.alpha[best]
    assert path.n_nonzero[0] == 0 or not l1_ratio
    for at in (10, best):
        fixed = Fitted(data, penalty={"alpha": path.alpha[at], "l1_ratio": l1_ratio}, **request)
        assert path.validation_loss[at] == pytest.approx(fixed.metrics.validation.loss, rel=1e-4)


@each_family
@pytest.mark.parametrize("intercept", [True, False])
def test_an_offset_is_in_the_fit_the_null_model_and_each_prediction(family, intercept):
    data = table(family)
    columns = design(data)[:, 1 - intercept : 3]
    ours = Fitted(data, features=["x", "z"], family=family, offset="log(w)", intercept=intercept)
    truth = glm(family, data, columns, offset=np.log(data["w"]))
    assert ours["estimate"] == pytest.approx(truth.params, rel=1e-7)
    assert ours["std_error"] == pytest.approx(truth.bse, rel=1e-6)
    null = glm(family, data, columns[:, :1], offset=np.log(data["w"])).mu if intercept else None
    null = TRUTH[family].link.inverse(np.log(data["w"])) if null is None else null
    assert ours.statistics.null_deviance == pytest.approx(TRUTH[family].deviance(data["y"], null), rel=1e-9)
    assert ours.evaluate(data).loss == pytest.approx(ours.metrics.train.loss)

    new = {"x": data["x"], "z": data["z"], "w": data["w"][::-1]}
    answer = ours.predict(new, interval="confidence", explain=True)
    expected = truth.get_prediction(columns, offset=np.log(new["w"]))
    assert answer["predictions"] == pytest.approx(expected.predicted_mean, rel=1e-7)
    assert family == "gamma" or answer["upper"] == pytest.approx(expected.conf_int()[:, 1], rel=1e-6)
    assert list(answer["contributions"]) == ["x", "z", "offset(log(w))"]
    assert np.mean(list(answer["contributions"].values()), axis=1) == pytest.approx([0, 0, 0], abs=1e-12)
    linear = answer["baseline"] + np.sum(list(answer["contributions"].values()), axis=0)
    assert linear == pytest.approx(columns @ truth.params + np.log(new["w"]), abs=1e-7)


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "huber"}, {"family": "quantile"}, {"penalty": {"alpha": "cv"}}, {"solver": {"method": "gd"}}],
)
def test_without_a_link_an_offset_comes_off_the_target(options):
    data = sample()
    options = {"features": ["x", "z", "g"], "validation": {"fraction": 0.2}, **options}
    ours = Fitted(data, offset="x", **options)
    moved = Fitted(data | {"y": data["y"] - data["x"]}, **options)
    assert ours["estimate"] == pytest.approx(moved["estimate"], rel=1e-6)
    assert ours.metrics.validation.mse == pytest.approx(moved.metrics.validation.mse, rel=1e-6)
    assert ours.predict(data)["predictions"] == pytest.approx(moved.predict(data)["predictions"] + data["x"], rel=1e-6)


def test_the_offsets_column_is_no_default_feature_and_scores_are_of_the_target():
    data = {name: sample()[name] for name in ("x", "w", "y")}
    ours = Fitted(data, offset="10 * w")
    assert ours.terms == ["(Intercept)", "x"]
    assert "gives the offset" in ours.warnings["column_skipped"]
    assert ours.metrics.train.r2 == pytest.approx(metrics.r2_score(data["y"], ours.predict(data)["predictions"]))
    assert "offset 'g' is not one number" in refusal(Fitted, sample(), offset="g")


@pytest.mark.parametrize(
    ("target", "no", "yes"),
    [("y", False, True), ("y", "churned", "stayed"), ("C(y, ref='stayed')", "stayed", "churned"), ("factor(y)", 1, 2)],
)
def test_a_binomial_target_may_be_a_boolean_or_two_levels(target, no, yes):
    data = table("binomial")
    labelled = data | {"y": [None, *(yes if each else no for each in data["y"][1:])]}
    ours = Fitted(labelled, target=target, features=FEATURES, family="binomial")
    assert ours["estimate"] == pytest.approx(glm("binomial", rows_of(data, slice(1, None))).params)
    scores = ours.evaluate(labelled)
    assert (scores.rows_dropped, scores.auc) == (1, pytest.approx(ours.metrics.train.auc))
    if no is not False:
        assert f"is '{yes}', not '{no}'" in ours.warnings["target_levels"]
        assert "'y' is '7' in row 0" in refusal(ours.evaluate, data | {"y": [type(yes)(7)] * 300})


def test_shares_with_trials_are_their_yeses_and_noes():
    data = sample()
    yeses = np.random.default_rng(0).binomial(data["count"], expit(0.3 * data["x"] - 1.5))
    request = {"features": FEATURES, "family": "binomial"}
    shares = Fitted(data | {"y": yeses / data["count"]}, weights={"column": "count"}, **request)
    truth = glm("binomial", data | {"y": np.column_stack([yeses, data["count"] - yeses])})
    assert shares["std_error"] == pytest.approx(truth.bse)
    assert (shares.statistics.deviance, shares.statistics.aic) == pytest.approx((truth.deviance, truth.aic))
    trials = rows_of(data, np.arange(200).repeat(data["count"]))
    trials["y"] = np.concatenate([np.arange(count) < yes for count, yes in zip(data["count"], yeses, strict=True)])
    apart = Fitted(trials, **request)
    for score in ("loss", "auc", "accuracy"):
        assert getattr(shares.metrics.train, score) == pytest.approx(getattr(apart.metrics.train, score))


@each_family
@pytest.mark.parametrize(
    "options", [{}, {"covariance": {"type": "HC3"}}, {"penalty": {"alpha": 0.02, "l1_ratio": 0.5}}]
)
def test_units_order_and_repeats_change_nothing(family, options):
    seed = len(family + str(options))
    rng = np.random.default_rng(seed)
    data = table(family, 150, seed)
    options = {"features": FEATURES, "family": family, "offset": "log(w)", **options}
    weighted = Fitted(data, weights={"column": "count", "kind": "frequency"}, **options)
    repeated = rows_of(data, rng.permutation(np.arange(150).repeat(data["count"])))
    units = 10 ** rng.uniform(-9, 9, 2)
    repeated |= {"x": (repeated["x"] + 1e4) * units[0], "z": repeated["z"] * units[1]}
    other = Fitted(repeated, partition_rows=70, **options)
    for field in ("estimate", "std_error"):
        assert other[field][1:] * [*units, 1, 1] == pytest.approx(weighted[field][1:], rel=1e-8, nan_ok=True)
    for part in ("train", "statistics"):
        found, expected = (
            getattr(each.metrics, part).model_dump(exclude={"condition_number"}, exclude_none=True)
            for each in (other, weighted)
        )
        assert found == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_robust_errors_are_those_of_sandwich(family):
    data = table(family)
    request = {"features": FEATURES, "family": family}
    plain = glm(family, data, fit={"cov_type": "HC0"}).bse
    assert Fitted(data, covariance={"type": "HC1"}, **request)["std_error"] == pytest.approx(plain * (300 / 295) ** 0.5)
    truth = glm(
        family, data, fit={"cov_type": "cluster", "cov_kwds": {"groups": data["site"], "use_correction": False}}
    )
    ours = Fitted(data, covariance={"type": "cluster", "column": "site"}, **request)
    assert ours["std_error"] == pytest.approx(truth.bse * (25 / 24) ** 0.5)
    assert ours["ci_upper"] == pytest.approx(ours["estimate"] + 1.959963985 * ours["std_error"])


@each_family
def test_folds_are_scored_by_fits_without_them_and_an_unseen_level_on_the_links_scale(family):
    data = table(family) | {"fold": np.arange(300) % 2}
    data["g"][(data["g"] == "c") & (data["fold"] == 1)] = "a"
    request = {"features": FEATURES, "family": family, "unseen": "average"}
    ours = Fitted(data, validation={"fold_column": "fold"}, **request)
    halves = [rows_of(data, data["fold"] == fold) for fold in (0, 1)]
    fits = [Fitted(half, **request) for half in halves]
    losses = [fit.evaluate(half).loss for fit, half in zip(fits, halves[::-1], strict=True)]
    assert ours.metrics.validation.loss == pytest.approx(np.mean(losses))
    a, b, c = fits[1].predict({"x": [5] * 3, "z": [2] * 3, "g": list("abc")}, scale="link")["predictions"]
    assert c == pytest.approx(a + (b - a) * np.mean(halves[1]["g"] == "b"))


def test_collinear_and_ill_conditioned_columns_are_fitted():
    data = table("binomial")
    data |= {"sum": data["x"] + data["z"], "year": 2000 + 2 * data["x"]}
    ours = Fitted(data, features=["x", "z", "sum", "g"], family="binomial")
    assert "'sum'" in ours.warnings["collinear"]
    assert np.delete(ours["std_error"], 3) == pytest.approx(glm("binomial", data).bse)
    truth = glm("binomial", data, np.vander(data["x"] - 5, 5))
    powers = Fitted(data, features=["poly(year, 4)"], family="binomial")
    assert powers.predict(data)["predictions"] == pytest.approx(truth.mu)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(6))
def test_rows_very_far_from_the_rest_do_not_keep_a_fit_from_its_maximum(family, seed):
    rng = np.random.default_rng(seed)
    columns = np.column_stack([np.ones(500), rng.standard_cauchy((500, 2)) ** 3])
    target = drawn(family, np.arcsinh(columns[:, 1:]) @ [0.3, -0.2] + 12 * (family == "poisson"), seed)
    weights = rng.lognormal(0, 4, 500)
    data = {"x": columns[:, 1], "z": columns[:, 2], "y": target, "w": weights}
    ours = Fitted(data, features=["x", "z"], family=family, weights={"column": "w"})
    residuals = target - (expit if family == "binomial" else np.exp)(columns @ ours["estimate"])
    assert (weights * residuals) @ columns * ours["std_error"] == pytest.approx(np.zeros(3), abs=1e-5)


def test_a_saturated_fit_of_counts_has_standard_errors():
    ours = Fitted({"g": ["a", "b"], "y": [4, 16]}, features=["g"], family="poisson")
    assert ours["std_error"] == pytest.approx([(1 / 4) ** 0.5, (1 / 4 + 1 / 16) ** 0.5])


@each_family
@pytest.mark.parametrize("size", [30, 300])
def test_the_null_model_is_found_whatever_the_offsets_are(family, size):
    data = sample()
    data["far"] = size * (data["w"] - (1.5 if family == "binomial" else data["w"].max()))
    data["y"] = drawn(family, data["far"] + 4) + (family == "gamma") * 1e-300
    data["far"] += 500
    null = Fitted(data, features=[], family=family, offset="far")
    assert null.statistics.null_deviance == pytest.approx(null.statistics.deviance, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(("family", "value"), [("binomial", 2), ("poisson", -0.5), ("gamma", 0)])
def test_a_target_outside_the_range_is_refused_by_row_and_value(family, value):
    data = table(family)
    wrong = data | {"y": np.where(np.arange(300) == 207, value, data["y"])}
    request = {"features": FEATURES, "family": family, "partition_rows": 100}
    cause = f"the target 'y' is {value} in row 207"
    assert cause in refusal(Fitted, wrong, **request)
    assert cause in refusal(Fitted(data, **request).evaluate, wrong)
    assert f"{cause} of the validation" in refusal(Fitted, data, second=wrong, validation={"dataset": "b"}, **request)
    assert Fitted(wrong | {"w": np.arange(300) != 207}, weights={"column": "w"}, **request).model.n_rows == 299


def test_what_a_family_cannot_do_is_refused_by_name():
    data = table("poisson")
    assert "only family gaussian" in refusal(Fitted, data, family="poisson", solver={"method": "gd"})
    assert "no_intervals" in refusal(Fitted(data, family="poisson").predict, data, interval="prediction")
    assert "has more: 'a', 'b', 'c'" in refusal(Fitted, data, target="g", family="binomial")
    assert 'set family to "binomial"' in refusal(Fitted, data, target="h")


def test_warnings_tell_of_a_family_that_does_not_suit():
    counts = table("poisson")
    spread = counts | {"y": np.round(counts["y"] * np.random.default_rng(0).exponential(size=300))}
    request = {"features": FEATURES, "family": "poisson"}
    assert "HC1" in Fitted(spread, **request).warnings["overdispersion"]
    assert not Fitted(spread, covariance={"type": "HC1"}, **request).warnings
    assert not Fitted(counts, **request).warnings
    yes_or_no = table("binomial")
    assert "binomial" in Fitted(yes_or_no, features=FEATURES).warnings["binary_target"]
    yes_or_no["y"][0] = 0.5
    assert not Fitted(yes_or_no, features=FEATURES).warnings


def test_each_iterations_loss_is_reported_and_kept():
    reports = []
    ours = Fitted(table("poisson"), features=FEATURES, family="poisson", report=reports.append)
    history = ours.details.history()
    assert dict(enumerate(history.train_loss)) == {each.epoch: each.train_loss for each in reports if each.train_loss}
    assert history.train_loss[0] == pytest.approx(ours.statistics.null_deviance / 300)
    assert history.train_loss[-1] == pytest.approx(ours.metrics.train.loss)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_many_rows_need_one_hessian(family, monkeypatch):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(250_000, 16)) + rng.normal(size=(250_000, 1))
    target = drawn(family, columns @ rng.normal(0, 0.1, 16))
    hessians = []
    select = PassRunner.select
    monkeypatch.setattr(PassRunner, "select", lambda *given: hessians.append(select(*given)) or hessians[-1])
    viewed = []
    times = TileView.times
    monkeypatch.setattr(TileView, "times", lambda *given: viewed.append(times(*given)) or viewed[-1])
    ours = Fitted({f"x{at}": column for at, column in enumerate(columns.T)} | {"y": target}, family=family)
    assert sum(each.weight > hessians[-1].weight / 2 for each in hessians) == 1
    # Three passes for the gradient, and the one that scores.
    assert sum(map(len, viewed)) == 4 * len(target)

    columns = np.column_stack([np.ones(len(target)), columns])
    mean = TRUTH[family].link.inverse(columns @ ours["estimate"])
    covariance = np.linalg.inv((columns.T * TRUTH[family].variance(mean)) @ columns)
    assert covariance @ (columns.T @ (target - mean)) == pytest.approx(np.zeros(17), abs=1e-11)
    assert ours["std_error"] == pytest.approx(np.sqrt(covariance.diagonal()), rel=5e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_a_few_rows_among_many_get_their_errors_at_the_estimate(family, seed, monkeypatch):
    monkeypatch.setattr("fitline.fitting.estimators.likelihood_problem._MANY_VALUES", 0)
    data = table(family, 120_000, seed)
    data["g"] = np.where(np.arange(120_000) < 3 + seed, "c", np.where(data["g"] == "c", "a", data["g"]))
    data["y"] *= 1000 if family == "poisson" else 1
    data["y"][: 3 + seed] = np.arange(3 + seed) == 0
    ours = Fitted(data, features=FEATURES, family=family)
    columns = design(data)
    mean = TRUTH[family].link.inverse(columns @ ours["estimate"])
    covariance = np.linalg.inv((columns.T * TRUTH[family].variance(mean)) @ columns)
    assert ours["std_error"] == pytest.approx(np.sqrt(covariance.diagonal()), rel=2e-6)
    assert (np.abs(covariance @ (columns.T @ (data["y"] - mean))) < 1e-8 * ours["std_error"]).all()
