"""Predictions, scores and exports in the units of the column behind a transformed target."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fitline
from fitline.client import Client
from fitline.prediction.predictor import Predictor
from tests.exports.conftest import duckdb_engine, onnx_engine, sqlite_engine  # noqa: F401
from tests.fitting.helpers import Fitted, refusal, sample

NEW = {"x": [2.0, 5.0, 9.0]}
INVERSES = {"log": np.exp, "log1p": np.expm1, "sqrt": np.square}


def mean_of(function, predicted, residuals, weights=None):
    if function == "sqrt":
        return predicted**2 + np.average(residuals**2, weights=weights)
    return np.exp(predicted) * np.average(np.exp(residuals), weights=weights) - (function == "log1p")


@pytest.mark.parametrize("function", INVERSES)
def test_the_mean_is_smeared_and_prediction_limits_are_transformed_as_they_stand(function):
    data = sample()
    ours = Fitted(data, target=f"{function}(z) ~ x", validation={"folds": 3}, partition_rows=60)
    reference = sm.OLS(getattr(np, function)(data["z"]), sm.add_constant(data["x"])).fit()
    frame = reference.get_prediction(sm.add_constant(NEW["x"])).summary_frame()

    answer = ours.predict(NEW, scale="original", interval="prediction")
    assert answer["target"] == "z"
    assert_allclose(answer["predictions"], mean_of(function, frame["mean"], reference.resid))
    assert_allclose(answer["upper"], INVERSES[function](frame["obs_ci_upper"]))
    lower = frame["obs_ci_lower"].clip(lower=0 if function == "sqrt" else None)
    assert_allclose(answer["lower"], INVERSES[function](lower))
    answer = ours.predict(NEW, scale="original", interval="confidence")
    assert_allclose(answer["lower"], mean_of(function, frame["mean_ci_lower"], reference.resid))
    assert_allclose(answer["upper"], mean_of(function, frame["mean_ci_upper"], reference.resid))


def test_only_training_rows_smear_and_by_their_weights():
    data = sample()
    request = {"weights": {"column": "count", "kind": "frequency"}, "validation": {"last": 0.25, "by": "site"}}
    ours = Fitted(data, target="log(z / w) ~ x", **request)
    trains = data["site"] < np.sort(data["site"])[-50]
    residuals = np.log(data["z"] / data["w"]) - ours.predict(data)["predictions"]
    expected = mean_of("log", np.array(ours.predict(NEW)["predictions"]), residuals[trains], data["count"][trains])
    answer = ours.predict(NEW, scale="original")
    assert (answer["target"], answer["predictions"]) == ("z / w", pytest.approx(expected))


@pytest.mark.parametrize("function", INVERSES)
def test_a_quantile_is_transformed_back_without_smearing(function):
    ours = Fitted(sample(), target=f"{function}(z) ~ x", family="quantile", quantile=0.9)
    expected = INVERSES[function](ours.predict(NEW)["predictions"])
    assert_allclose(ours.predict(NEW, scale="original")["predictions"], expected)


def test_scores_are_in_the_columns_units_even_where_it_has_no_logarithm():
    model = fitline.fit(sample(), "log(z) ~ x", on_warning=lambda _: None)
    later = sample(seed=1)
    later["z"][0] = 0
    errors = later["z"] - model.predict(later, scale="original")["prediction"]
    scores = model.evaluate(later, scale="original")
    assert (scores.n, scores.mse, scores.mae) == pytest.approx((200, np.mean(errors**2), np.mean(np.abs(errors))))
    assert (scores.loss, scores.r2) == pytest.approx((scores.mse, 1 - scores.mse / later["z"].var()))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "onnx"])
def test_exports_predict_on_the_scale_that_is_asked_for(engine, request):
    rows = {"x": [-30.0, *NEW["x"]]}
    requests = [({"target": f"{function}(z) ~ x"}, "original") for function in INVERSES]
    requests += [({"target": "sqrt(z) ~ x", "family": "quantile"}, "original")]
    for fields, scale in [*requests, ({"target": "count ~ x", "family": "poisson"}, "link")]:
        ours = Fitted(sample(), **fields)
        exported = request.getfixturevalue(f"{engine}_engine").predict(ours.model, rows, scale=scale)
        assert_allclose(exported, ours.predict(rows, scale=scale)["predictions"])
        assert not np.allclose(exported, ours.predict(rows)["predictions"])


def test_a_model_that_was_stored_without_its_smearing_is_refused_with_the_way_out():
    ours = Fitted(sample(), target="log(z) ~ x")
    stored = ours.model.model_dump()
    del stored["internals"]["smearing"]
    ours.predictor = Predictor(type(ours.model).model_validate(stored), lambda: ours.details, ours.limits)
    assert "Fit it again" in refusal(ours.predict, NEW, scale="original")


def test_a_plain_target_is_in_its_own_units_already_and_other_expressions_cannot_be_undone():
    plain = Fitted(sample(), target="z ~ x")
    assert plain.predict(NEW, scale="original") == plain.predict(NEW)
    assert "no_original_scale" in refusal(Fitted(sample(), target="z^2 ~ x").predict, NEW, scale="original")


def test_what_cannot_be_in_those_units_is_refused():
    model = fitline.fit(sample(), "log(z) ~ x")
    assert "explain" in refusal(model.predict, NEW, scale="original", explain=True)
    assert "only to format=sql and format=onnx" in refusal(model.export, "json", scale="original")


def test_the_service_answers_as_the_library_does(client):
    data = sample()
    local = fitline.fit(data, "log(z) ~ x")
    with Client(str(client.base_url)) as remote:
        model = remote.import_model(local)
        assert remote.predict(model, NEW, scale="original") == local.predict(NEW, scale="original")
        assert remote.export(model, "sql", scale="original") == local.export("sql", scale="original")
        for rows in (data, remote.upload(data)):
            assert remote.evaluate(model, rows, scale="original").mse == local.evaluate(data, scale="original").mse
