"""What a model answers for good, bad and unusual rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fitting.helpers import Fitted, refusal, rows_of, sample

GOOD = {"x": 5.0, "z": 3.0, "g": "b", "count": 2}
FEATURES = ["x", "log(z)", "g", "C(count)", "x:g"]


@pytest.fixture(scope="module")
def model():
    return Fitted(sample(), features=FEATURES)


def around(**changes):
    """Three rows, of which the middle one is changed."""
    return {name: [value, changes.get(name, value), value] for name, value in GOOD.items()}


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"g": "quartz"}, "unseen_level", "'g' has the level 'quartz' in row 1"),
        ({"count": 7}, "unseen_level", "'count' has the level '7' in row 1"),
        ({"g": None}, "missing_value", "'g' has no value in row 1"),
        ({"count": None}, "missing_value", "'count' has no value in row 1"),
        ({"x": None}, "missing_value", "'x' has no value in row 1"),
        ({"z": 0}, "outside_domain", "'z' has 0 in row 1"),
        ({"x": 1.7e308}, "overflow", "row 1"),
        ({"x": "many"}, "invalid_value", "many"),
    ],
)
def test_a_bad_row_is_refused_or_null_and_never_shifts_the_others(model, changes, code, words):
    detail = refusal(model.predict, around(**changes))
    assert detail.startswith(code)
    assert words in detail

    answer, clean = (
        model.predict(rows, invalid="null", interval="prediction", explain=True)
        for rows in (around(**changes), around())
    )
    assert list(answer["warnings"]) == ["invalid_rows"]
    assert words in answer["warnings"]["invalid_rows"]
    for ours, theirs in [(answer[field], clean[field]) for field in ("predictions", "lower")] + [
        (answer["contributions"]["x"], clean["contributions"]["x"])
    ]:
        assert ours == [theirs[0], None, theirs[2]]


def test_rows_outside_the_training_range_are_flagged(model):
    assert model.predict(sample())["warnings"] == {}
    assert "In row 1, 'x' is 70" in model.predict(around(x=70))["warnings"]["extrapolation"]


@pytest.mark.parametrize("row", [0, 999, 1000, 1012])
def test_every_row_of_a_long_batch_is_checked(model, row):
    rows = {name: np.full(1013, value, dtype=object) for name, value in GOOD.items()}
    rows["z"][row], rows["x"][row - 1] = 1e6, None
    answer = model.predict(rows, invalid="null")
    assert answer["warnings"]["extrapolation"].startswith(
        f"1 of 1,013 rows lie outside the training range. In row {row},"
    )
    assert [at for at, value in enumerate(answer["predictions"]) if value is None] == [(row - 1) % 1013]


def test_a_long_batch_of_categories_alone():
    assert len(Fitted(sample(), features=["g"]).predict({"g": ["a"] * 300})["predictions"]) == 300


@pytest.mark.parametrize("features", [FEATURES, ["x", "z", "w", "site"], ["poly(x, 9)"]])
def test_a_prediction_does_not_depend_on_the_rest_of_the_batch(features):
    model, rows = Fitted(sample(), features=features), sample(40_000, seed=1)
    together = model.predict(rows)["predictions"]
    for row in (0, 1, 77, 39_999):
        assert model.predict(rows_of(rows, [row]))["predictions"] == [together[row]]


def test_no_rows_give_no_predictions(model):
    answer = model.predict({name: [] for name in GOOD}, interval="confidence", explain=True)
    assert answer["predictions"] == answer["lower"] == answer["contributions"]["g"] == []


def test_contributions_are_centred_and_add_up(model):
    data = sample()
    answer = model.predict(data, explain=True)
    assert list(answer["contributions"]) == FEATURES
    assert answer["baseline"] == pytest.approx(data["y"].mean())
    assert_allclose(answer["contributions"]["x"], model["estimate"][1] * (data["x"] - data["x"].mean()), atol=1e-12)
    assert_allclose(np.sum(list(answer["contributions"].values()), axis=0) + answer["baseline"], answer["predictions"])


def test_an_empty_combination_of_levels_is_not_estimable(precision):
    data = sample()
    data["h"][data["g"] == "c"] = "u"
    model = Fitted(data, features=["g", "h", "g:h"])
    assert model.predict(data)["warnings"] == {}
    assert "row 1" in model.predict({"g": ["a", "c"], "h": ["v", "v"]})["warnings"]["not_estimable"]


def test_imputing_models_fill_numbers_but_never_guess_a_level():
    data = sample()
    model = Fitted(data, features=FEATURES, missing="impute")
    assert model.predict(around(x=None))["predictions"] == pytest.approx(
        model.predict(around(x=data["x"].mean()))["predictions"]
    )
    assert refusal(model.predict, around(g="quartz")).startswith("unseen_level")
    assert refusal(model.predict, around(x="many")).startswith("invalid_value")


def test_a_weighted_prediction_interval_needs_the_rows_weight():
    model = Fitted(sample(), features=["x"], weights={"column": "w"})
    assert "'w'" in refusal(model.predict, {"x": [5]}, interval="prediction")
    assert "row 1" in refusal(model.predict, {"x": [5, 5], "w": [1, 0]}, interval="prediction")


def test_evaluation_counts_what_it_leaves_out(model):
    data = {name: values.astype(object) for name, values in sample().items()}
    data["x"][0], data["y"][1], data["g"][2] = None, None, "quartz"
    scores = model.evaluate(data)
    assert (scores.n, scores.rows_dropped) == (198, 2)
    assert "quartz" in scores.warnings[0].message
    data["y"][5] = "ask"
    assert "ask" in refusal(model.evaluate, data)
    assert "'x' has no value" in refusal(model.evaluate, rows_of(data, [0]))


def test_evaluation_is_weighted_where_the_table_has_weights():
    data = sample()
    model = Fitted(data, features=["x"], weights={"column": "count", "kind": "frequency"})
    assert model.evaluate(data).model_dump(include={"n", "mae", "r2"}) == pytest.approx(
        model.metrics.train.model_dump(include={"n", "mae", "r2"})
    )
    errors = data["y"] - model.predict(data)["predictions"]
    assert model.evaluate({"x": data["x"], "y": data["y"]}).mse == pytest.approx((errors**2).mean())
