"""The estimators, among scikit-learn's own."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import GammaRegressor, Lasso, LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import fitline
from fitline.schemas.fit import FitSpec
from fitline.sklearn import Classifier, Regressor

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "It fits more columns than rows. fitline refuses that without a penalty, where others pick one of many fits."
    )
}


@pytest.fixture
def x(houses):
    return houses.drop(columns="price")


@pytest.fixture
def dummies(x):
    return pd.get_dummies(x, drop_first=True, dtype=float)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(Regressor(), expected_failed_checks=EXPECTED_FAILURES, on_skip=None, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == EXPECTED_FAILURES.keys()
    assert sum(each["status"] == "passed" for each in results) > 45
    check_dataframe_column_names_consistency("Regressor", Regressor())


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.astype({"city": "category"}), pl.from_pandas])
def test_cross_validation_of_categories_is_that_of_their_dummies(convert, x, dummies, houses):
    ours = cross_val_score(Regressor(), convert(x), houses["price"], error_score="raise")
    np.testing.assert_allclose(ours, cross_val_score(LinearRegression(), dummies, houses["price"]))


def test_a_grid_search_over_a_pipeline_is_that_of_the_lasso(dummies, houses):
    def scores(estimator, grid):
        search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, error_score="raise")
        return search.fit(dummies, houses["price"]).cv_results_["mean_test_score"]

    alphas = [0.01, 1, 30]
    ours = scores(Regressor(), {"regressor__penalty": [{"alpha": alpha, "l1_ratio": 1} for alpha in alphas]})
    np.testing.assert_allclose(ours, scores(Lasso(tol=1e-12), {"lasso__alpha": alphas}))


def test_sample_weights_are_precisions_unless_said_to_be_frequencies(dummies, houses):
    x = dummies.to_numpy()
    y = houses["price"].to_numpy()
    weights = np.arange(90) % 4
    ours = Regressor().fit(x, y, weights)
    theirs = LinearRegression().fit(x, y, weights)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])
    counted = Regressor(weights={"kind": "frequency"}).fit(x, y, weights).model_
    repeated = fitline.fit(x.repeat(weights, axis=0), y.repeat(weights))
    pd.testing.assert_frame_equal(counted.coefficients.to_pandas(), repeated.coefficients.to_pandas())
    with pytest.raises(ValueError, match="not both"):
        Regressor(weights={"column": "x1"}).fit(x, y, weights)


def test_it_takes_a_fits_fields_and_survives_clone_and_pickle(x, houses):
    assert Regressor().get_params().keys() == FitSpec.model_fields.keys() - {"dataset", "target", "formula"}
    fields = {"features": ["poly(area, 2)", "city"], "covariance": {"type": "HC3"}, "validation": {"folds": 3}}
    fitted = pickle.loads(pickle.dumps(clone(Regressor(**fields)).fit(x, houses["price"])))
    direct = fitline.fit(houses, "price", **fields)
    assert fitted.model_.coefficients == direct.coefficients
    assert fitted.terms_ == ["area", "area^2", "city[Oslo]", "city[Tromsø]"]
    assert np.array_equal(fitted.predict(x), direct.predict(x)["prediction"])


def test_coefficients_line_up_with_the_columns_whatever_their_names(houses):
    x = pd.DataFrame({"skipped": houses["rooms"], "y": houses["area"], "sample_weight": houses["rooms"] ** 2})
    fitted = Regressor(exclude=["skipped"]).fit(x, houses["price"].to_numpy(), sample_weight=2.0)
    truth = LinearRegression().fit(x.drop(columns="skipped"), houses["price"])
    np.testing.assert_allclose(fitted.coef_, [0, *truth.coef_])
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(fitted.predict(x.to_numpy()), fitted.predict(x))


def test_refusals_are_value_errors_and_the_options_lift_them(x, houses):
    odd = x.assign(city=["Bodø", *x["city"][1:]], area=[100, None, *x["area"][2:]])
    with pytest.raises(ValueError, match="lack a value"):
        Regressor().fit(odd, houses["price"])
    with pytest.raises(fitline.FitlineError, match="Bodø"):
        Regressor().fit(x, houses["price"]).predict(odd)
    lenient = Regressor(missing="impute", unseen="average").fit(x, houses["price"])
    with pytest.warns(fitline.FitlineWarning, match="unseen_levels"):
        assert np.isfinite(lenient.predict(odd)).all()


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_the_classifier_passes_scikit_learns_checks():
    faulty = {"check_sample_weight_equivalence_on_dense_data": "In 1.6, it gives its two tables different labels."}
    expected = faulty if sklearn.__version__.startswith("1.6.") else {}
    classifier = Classifier(penalty={"alpha": 0.01})
    results = check_estimator(classifier, expected_failed_checks=expected, on_skip=None, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
    assert sum(each["status"] == "passed" for each in results) > 45


def test_the_classifier_is_logistic_regression_without_a_penalty(x, dummies, houses):
    noisy = houses["price"] + np.random.default_rng(0).normal(0, houses["price"].std(), len(x))
    y = np.where(noisy > noisy.median(), "dear", "cheap")
    ours = pickle.loads(pickle.dumps(Classifier().fit(x, y)))
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(dummies, y)
    assert ours.classes_.tolist() == ["cheap", "dear"]
    assert ours.predict(x).tolist() == theirs.predict(dummies).tolist()
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(dummies), rtol=1e-6)
    np.testing.assert_allclose(ours.decision_function(x), theirs.decision_function(dummies), rtol=1e-6)
    with pytest.raises(ValueError, match="separat"):
        Classifier().fit(x, x["area"] > x["area"].median())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Regressor(family="quantile", quantile=0.83), QuantileRegressor(quantile=0.83, alpha=0)),
        (Regressor(family="gamma"), GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_the_regressor_takes_other_families(ours, theirs, dummies, houses):
    predictions = [each.fit(dummies, houses["price"]).predict(dummies) for each in (ours, theirs)]
    np.testing.assert_allclose(*predictions, rtol=1e-6)
