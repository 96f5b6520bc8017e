"""Missing values, hold-out, folds and penalties, against the same work done by hand with scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, LinearRegression
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fitline.fitting.split import permuted
from fitline.limits import Limits
from tests.fitting.helpers import Fitted, refusal, rows_of, sample

FEATURES = ["x", "z", "w"]


def matrix(data):
    return np.column_stack([data[name] for name in FEATURES])


def assert_scores(ours, y, predicted, weights=None):
    metrics = mean_squared_error, mean_absolute_error, r2_score
    assert ours.n == len(y)
    assert_allclose([ours.mse, ours.mae, ours.r2], [f(y, predicted, sample_weight=weights) for f in metrics], rtol=1e-8)


@pytest.mark.parametrize("n", [1, 2, 3, 10, 97, 1025, 100_000])
def test_the_split_is_a_permutation_that_needs_no_other_rows(n):
    places = permuted(np.arange(n), n, seed=3)
    assert np.array_equal(np.sort(places), np.arange(n))
    assert np.array_equal(permuted(np.arange(n // 2, n), n, seed=3), places[n // 2 :])


def test_the_split_is_as_even_as_a_random_one():
    held_out = np.array([permuted(np.arange(50), 50, seed) < 10 for seed in range(2000)])
    assert np.abs(held_out.mean(axis=0) - 0.2).max() < 0.035
    assert abs((held_out[:, 1:] & held_out[:, :-1]).mean() - 10 * 9 / (50 * 49)) < 0.003


def test_held_out_rows_are_chosen_before_any_is_dropped(precision):
    data = sample()
    data["x"][::10] = np.nan
    ours = Fitted(
        data, features=FEATURES, validation={"fraction": 0.3}, seed=7, weights={"column": "count"}, partition_rows=33
    )
    held_out, complete = permuted(np.arange(200), 200, 7) < 60, ~np.isnan(data["x"])
    train, test = rows_of(data, ~held_out & complete), rows_of(data, held_out & complete)
    theirs = LinearRegression().fit(matrix(train), train["y"], train["count"])
    assert_scores(ours.metrics.train, train["y"], theirs.predict(matrix(train)), train["count"])
    assert_scores(ours.metrics.validation, test["y"], theirs.predict(matrix(test)), test["count"])
    assert (ours.model.rows_dropped, ours.model.inputs[0].max) == (20, train["x"].max())
    assert "'x' is missing in 20" in ours.warnings["rows_dropped"]


@pytest.mark.parametrize("penalty", [None, {"alpha": 0.3, "l1_ratio": 0.5}])
@pytest.mark.parametrize("imputes", [False, True])
@pytest.mark.parametrize("validation", [{"folds": 4}, {"fold_column": "site"}])
def test_folds_pool_predictions_and_learn_everything_inside(precision, penalty, imputes, validation):
    data = sample()
    data["z"][: 60 * imputes] = np.nan
    missing = "impute" if imputes else None
    ours = Fitted(data, features=FEATURES, validation=validation, penalty=penalty, missing=missing, partition_rows=90)
    last = ElasticNet(**penalty, tol=1e-13, max_iter=10**5) if penalty else LinearRegression()
    theirs = make_pipeline(SimpleImputer(), StandardScaler(), last)
    folds = PredefinedSplit(permuted(np.arange(200), 200, 0) % 4 if "folds" in validation else data["site"])
    assert_scores(ours.metrics.validation, data["y"], cross_val_predict(theirs, matrix(data), data["y"], cv=folds))
    assert_scores(ours.metrics.train, data["y"], theirs.fit(matrix(data), data["y"]).predict(matrix(data)))
    assert_allclose(ours.predict(data)["predictions"], theirs.predict(matrix(data)), atol=1e-8)


@pytest.mark.parametrize("missing", [None, "impute"])
def test_alpha_is_chosen_again_inside_each_fold(precision, missing):
    data = sample(90) | {"fold": np.arange(90) % 3}
    data["z"][:10] = np.nan if missing else 1
    options = {"features": FEATURES, "penalty": {"alpha": "cv", "l1_ratio": 1}, "missing": missing}
    options["validation"] = {"fold_column": "fold"}
    predicted = np.empty(90)
    for fold in range(3):
        inner = Fitted(rows_of(data, data["fold"] != fold), **options)
        predicted[data["fold"] == fold] = inner.predict(rows_of(data, data["fold"] == fold))["predictions"]
    assert_scores(Fitted(data, **options).metrics.validation, data["y"], predicted)


def test_held_out_rows_have_no_say_in_alpha():
    data, held_out = sample(), permuted(np.arange(200), 200, 0) < 50
    options = {"features": FEATURES, "penalty": {"alpha": "cv"}, "validation": {"fraction": 0.25}}
    spoiled = Fitted(data | {"y": np.where(held_out, 1e6, data["y"])}, **options)
    assert spoiled.model.training.alpha == Fitted(data, **options).model.training.alpha


def test_the_intercept_is_not_penalised(precision):
    data, options = sample(), {"features": ["x", "g"], "penalty": {"alpha": 2}, "weights": {"column": "w"}}
    ours, shifted = Fitted(data, **options), Fitted(data | {"y": data["y"] + 1000}, **options)
    assert_allclose(shifted["estimate"] - ours["estimate"], [1000, 0, 0, 0], atol=1e-9)
    assert np.isnan(ours["std_error"]).all()
    assert "penalised" in refusal(ours.predict, data, interval="confidence")


def test_a_light_penalty_on_an_ill_conditioned_design_asks_for_more_digits(precision):
    data = sample() | {"year": np.arange(200) / 10 + 2000}
    assert (
        Fitted(data, features=["poly(year, 3)"], penalty={"alpha": 1e-12}).model.training.precision == "double-double"
    )
    assert Fitted(data, features=["poly(year, 3)"], penalty={"alpha": 1e-2}).model.training.precision == precision


@pytest.mark.parametrize("method", ["closed_form", "gd"])
def test_a_second_dataset_is_scored_with_what_training_cannot_determine(precision, method):
    data, second = sample(), sample(50, seed=1)
    data["twice"], second["twice"] = 2 * data["x"], 2 * second["x"]
    second["g"][0], second["twice"][1], second["y"][2] = "A", 0, np.nan
    options = {"features": ["x", "twice", "g"], "solver": {"method": method}, "unseen": "average"}
    ours = Fitted(data, second=second, validation={"dataset": "second"}, **options)
    usable = rows_of(second, np.arange(50) != 2)

    assert ours.terms[-2:] == ["g[b]", "g[c]"]
    assert ours.model.rows_dropped == 0
    assert ours.warnings["validation_rows_skipped"].startswith("1 rows")
    assert ours.warnings["unseen_levels"].startswith("1 of 49")
    assert ours.warnings["not_estimable"].startswith("1 of 49")
    assert_scores(ours.metrics.validation, usable["y"], ours.predict(usable)["predictions"])
    assert_scores(ours.evaluate(second), usable["y"], ours.predict(usable)["predictions"])
    if method == "gd":
        assert ours.details.history().validation_loss[-1] == pytest.approx(ours.metrics.validation.mse)


def test_a_fold_picks_its_own_reference_level():
    data = sample()
    data["g"][0] = "A"
    ours = Fitted(data, features=["x", "g"], validation={"folds": 5})
    assert (ours.metrics.validation.n, ours.terms[2]) == (200, "g[a]")
    assert "unseen_levels" in ours.warnings


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"validation": {"fraction": 0.001}}, "holds out 0 of 200"),
        ({"validation": {"folds": 201}}, "cannot fill"),
        ({"validation": {"fold_column": "one"}}, "one fold"),
        ({"validation": {"fold_column": "z"}, "limits": Limits(max_folds=10)}, "FITLINE_MAX_FOLDS"),
        ({"validation": {"folds": 100}, "limits": Limits(max_fit_bytes=10_000)}, "FITLINE_MAX_FIT_BYTES"),
        ({"solver": {"method": "gd", "batch_size": 8}, "limits": Limits(max_fit_bytes=2000)}, "Leave batch_size out"),
        ({"validation": {"dataset": "second"}, "second": {"y": [1]}}, "no column 'x'"),
        ({"validation": {"dataset": "second"}, "second": {"x": ["a"], "y": [1]}}, "a category in the validation"),
        ({"penalty": {"alpha": 1, "l1_ratio": 1}, "solver": {"method": "gd", "optimizer": "adam"}}, "L1"),
    ],
)
def test_impossible_requests_are_refused(options, words):
    assert words in refusal(Fitted, sample() | {"one": [1] * 200}, features=["x"], **options)


def test_a_second_dataset_must_suit_the_terms_too():
    second = {"z": [1, 0], "y": [1, 2]}
    assert "'z' has 0 in row 1" in refusal(
        Fitted, sample(), features=["log(z)"], validation={"dataset": "d"}, second=second
    )


def test_losing_most_rows_is_refused_unless_asked_for():
    data = sample()
    data["x"][:60], data["z"][60:130] = np.nan, np.nan
    assert "'z' is missing in 70, 'x' is missing in 60" in refusal(Fitted, data, features=FEATURES)
    assert "'x'" in refusal(Fitted, data, features=["x"], missing="error")
    assert Fitted(data, features=FEATURES, missing="drop").model.n_rows == 70


def test_a_spreadsheet_without_one_complete_row_can_be_fitted_and_scored(precision):
    rng, n = np.random.default_rng(0), 600
    data = {f"n{j}": rng.normal(size=n).astype(object) for j in range(40)}
    data |= {f"c{j}": rng.choice(["p", "q", "r"], n).astype(object) for j in range(40)}
    y = data["n0"].astype(float) + rng.normal(0, 0.1, n)
    for j, values in enumerate(data.values()):
        values[(np.arange(n) % 80 == j) | (rng.random(n) < 0.02)] = None
    data["y"] = y
    assert "impute" in refusal(Fitted, data)
    ours = Fitted(data, missing="impute")
    assert (ours.model.n_rows, ours.model.inputs[-1].levels) == (n, ["(missing)", "p", "q", "r"])
    assert_scores(ours.metrics.train, y, ours.predict(data)["predictions"])
    assert_scores(ours.evaluate(data), y, ours.predict(data)["predictions"])


@pytest.mark.parametrize("penalty", [None, {"alpha": 0.1}, {"alpha": "cv", "l1_ratio": 1}])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("batch_size", [None, 32])
def test_descent_and_the_closed_form_agree(precision, penalty, intercept, batch_size):
    options = {"features": ["poly(x, 2)", "z", "g"], "weights": {"column": "w"}, "validation": {"folds": 3}}
    options |= {"penalty": penalty, "intercept": intercept}
    closed, descended = (
        Fitted(sample(), **options),
        Fitted(sample(), solver={"method": "gd", "batch_size": batch_size}, **options),
    )
    assert descended.model.training.converged
    for field in ("estimate", "std_error"):
        assert_allclose(descended[field], closed[field], rtol=1e-5, atol=1e-7)
    assert descended.metrics.validation.mse == pytest.approx(closed.metrics.validation.mse, rel=1e-5)
    assert descended.details.history().train_loss[-1] == pytest.approx(descended.metrics.train.mse)


def test_descent_that_stops_short_says_so_and_gives_no_inference():
    ours = Fitted(sample(), features=FEATURES, solver={"method": "gd", "learning_rate": 1e-4, "epochs": 3})
    assert (ours.model.training.converged, ours.model.coefficients[1].std_error) == (False, None)
    assert "not_converged" in ours.warnings
    assert ours.details.history().train_loss[-1] == pytest.approx(ours.metrics.train.mse)


def test_progress_only_moves_forward_and_can_stop_the_fit():
    seen = []
    Fitted(
        sample(),
        features=["x", "g"],
        validation={"folds": 3},
        solver={"method": "gd"},
        partition_rows=20,
        report=seen.append,
    )
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)
    assert 0.9 < fractions[-1] <= 1
    with pytest.raises(ZeroDivisionError):
        Fitted(sample(), partition_rows=20, report=lambda _: 1 / 0)
