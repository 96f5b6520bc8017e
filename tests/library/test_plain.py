"""A model from plain coefficients: it predicts them exactly, and makes nothing up."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import fitline
from fitline.errors import FitlineError, InvalidError

PLAIN = {
    "target": "log(price)",
    "intercept": 5e4,
    "coefficients": {
        "area^2": 0.25,
        "log(rooms)": -3,
        "city[Oslo]": 0,
        "city[Bergen]": 7,
        "city[Tromsø]": -2,
        "area:city[Bergen]": 1.5,
    },
}


def truth(houses):
    by_city = (houses["city"] == "Bergen") * (7 + 1.5 * houses["area"]) - 2 * (houses["city"] == "Tromsø")
    return 5e4 + houses["area"] ** 2 / 4 - 3 * np.log(houses["rooms"]) + by_city


def refusal(call, *arguments, **options):
    with pytest.raises(FitlineError) as raised:
        call(*arguments, **options)
    return raised.value.code


@pytest.fixture(scope="module")
def imported(service):
    return service.import_model(PLAIN, name="plain")


def test_it_predicts_and_is_scored_everywhere(imported, service, client, houses):
    expected = truth(houses)
    for model in (imported, service.import_model(service.export(imported))):
        np.testing.assert_allclose(service.predict(model, houses)["prediction"], expected, rtol=1e-14)
    np.testing.assert_allclose(fitline.load(PLAIN).predict(houses)["prediction"], expected, rtol=1e-14)
    assert service.evaluate(imported, houses).r2 == pytest.approx(r2_score(np.log(houses["price"]), expected))

    columns = houses[["area", "rooms", "city"]].astype({"rooms": float})
    tensors = [
        {"name": name, "shape": [90], "datatype": "BYTES" if name == "city" else "FP64", "data": values.tolist()}
        for name, values in columns.items()
    ]
    answer = client.post("/v2/models/plain/infer", json={"inputs": tensors}).raise_for_status().json()
    np.testing.assert_allclose(answer["outputs"][0]["data"], expected)
    graph = onnxruntime.InferenceSession(service.export(imported, "onnx"))
    np.testing.assert_allclose(graph.run(None, {name: each.to_numpy() for name, each in columns.items()})[0], expected)
    with closing(sqlite3.connect(":memory:")) as database:
        houses.to_sql("houses", database)
        found = database.execute(f"SELECT {service.export(imported, 'sql').decode()} FROM houses").fetchall()
    np.testing.assert_allclose(np.ravel(found), expected)


def test_nothing_is_said_of_its_training(imported, service, client):
    (listed,) = service.models(name="plain")
    assert (imported.n_rows, imported.rows_dropped, imported.training, listed.n_rows, listed.training) == (None,) * 5
    assert listed.metrics == service.metrics(imported)
    assert listed.metrics.model_dump(exclude_none=True) == {"statistics": {}}
    assert {(column.min, column.max) for column in imported.inputs} == {(None, None)}
    assert {row.std_error for row in imported.coefficients} == {None}
    assert service.history(imported).epoch == []
    summary = service.summary(imported)
    assert "plain coefficients" in summary
    assert "R-squared" not in summary
    assert client.get("/v2/models/plain").is_success


def test_what_needs_training_rows_is_refused_by_name(imported, service, houses):
    assert refusal(service.predict, imported, houses, interval="confidence") == "no_intervals"
    assert refusal(service.predict, imported, houses, explain=True) == "no_contributions"
    assert refusal(service.evaluate, imported, houses.assign(city="Bodø")) == "unseen_level"
    assert refusal(service.diagnostics, imported) == refusal(service.report, imported) == "dataset_deleted"


@pytest.mark.parametrize(
    ("change", "code"),
    [({"rooms": 0}, "outside_domain"), ({"area": None}, "missing_value"), ({"city": "Osloo"}, "unseen_level")],
)
def test_a_bad_row_is_refused_although_there_are_no_ranges(change, code):
    assert refusal(fitline.load(PLAIN).predict, {"area": 1e9, "rooms": 2, "city": "Oslo"} | change) == code


def test_another_librarys_numbers_under_any_column_names(houses):
    names = ["weight (kg)", "length [m]", "Time: s", "y", "a, b", "exp(x)"]
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 6)), columns=names).assign(flag=houses["rooms"] > 3)
    theirs = LinearRegression().fit(x, houses["price"])
    coefficients = pd.Series(theirs.coef_, x.columns)
    ours = fitline.load({"intercept": theirs.intercept_, "coefficients": coefficients, "types": {"flag": "boolean"}})
    np.testing.assert_allclose(ours.predict(x)["prediction"], theirs.predict(x))
    assert ours.evaluate(x, houses["price"]).r2 == pytest.approx(theirs.score(x, houses["price"]))
    assert fitline.load({"intercept": 1, "coefficients": {"`a:b`": 2}}).predict({"a:b": 3}) == {"prediction": 7}
    assert fitline.load({"intercept": 1, "coefficients": {}}).predict([{"a": 3}]) == [{"prediction": 1}]


@pytest.mark.parametrize(
    "features",
    [["poly(log(area), 2)", "C(rooms)"], ["area", "city", "area:city"], ["city", "C(rooms)", "poly(area, 2):city"]],
)
def test_a_fits_own_names_read_back(features, houses):
    fitted = fitline.fit(houses, "price", features=features)
    estimates = fitted.estimates
    references = {f"{column.name}[{column.levels[0]}]": 0 for column in fitted.inputs if column.levels}
    loaded = fitline.load({"intercept": estimates.pop("(Intercept)"), "coefficients": estimates | references})
    pd.testing.assert_frame_equal(loaded.predict(houses), fitted.predict(houses), rtol=1e-12)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"coefficients": {"city[Oslo]": 3, "city[Bergen]": 1}}, "no reference level"),
        ({"coefficients": {"a:b": 1, "b:a": 2}}, "the same term"),
        ({"coefficients": {"a:a": 1}}, "factor twice"),
        ({"coefficients": {"a": 1, "a[x]": 0}}, "both as a number and as a category"),
        ({"coefficients": {" ": 1}}, "names no column"),
        ({"coefficients": {"(Intercept)": 1}}, "as intercept"),
        ({"coefficients": {"a^999999999": 1}}, "FITLINE_MAX_DEGREE"),
        ({"coefficients": {f"a[{n}]:b[{n}]:c[{n}]": 0 for n in range(999)}}, "FITLINE_MAX_COEFFICIENTS"),
        ({"coefficients": {"a": "1"}}, "Expected `float`"),
        ({"coefficients": [1, 2]}, "Expected `object`"),
        ({"intercept": None}, "Expected `float`"),
        ({"target": "a"}, "has a coefficient"),
        ({"target": "b:c"}, "not a column"),
        ({"types": {"b": "date"}}, "no coefficient takes"),
        ({"r2": 0.9}, "unknown field"),
    ],
)
def test_coefficients_that_make_no_model_are_refused_with_the_cause(change, cause):
    with pytest.raises(InvalidError, match=cause):
        fitline.load({"intercept": 1, "coefficients": {"a": 2}} | change)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.update(n_rows=5),
        lambda model: model["spec"].update(unseen="average"),
        lambda model: model["inputs"][0].update(min=0, max=1),
        lambda model: model["internals"]["terms"]["target"].update(exponent=5000),
    ],
)
def test_its_export_cannot_be_given_half_a_training(edit):
    document = json.loads(fitline.load(PLAIN).export())
    edit(document["model"])
    assert refusal(fitline.load, document) == "invalid_model"
