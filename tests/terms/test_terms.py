"""The grammar of terms, the coding of categories, and the default features."""

import datetime
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.limits import Limits
from tests.fitting.helpers import Fitted, refusal, sample


# The expected names are colnames(model.matrix(...)) in R 4.2, in the request's order.
@pytest.mark.parametrize(
    ("features", "intercept", "names"),
    [
        ("g h g:h", True, "g[b] g[c] h[v] g[b]:h[v] g[c]:h[v]"),
        ("g:h", True, "g[a]:h[u] g[b]:h[u] g[c]:h[u] g[a]:h[v] g[b]:h[v] g[c]:h[v]"),
        ("g g:h", True, "g[b] g[c] g[a]:h[v] g[b]:h[v] g[c]:h[v]"),
        ("x:g x", True, "x:g[b] x:g[c] x"),
        ("g x:g", True, "g[b] g[c] x:g[a] x:g[b] x:g[c]"),
        ("x:g x:h", True, "x:g[a] x:g[b] x:g[c] x:h[v]"),
        ("g h", False, "g[a] g[b] g[c] h[v]"),
        ("x:g h", False, "x:g[a] x:g[b] x:g[c] h[u] h[v]"),
        ("x x:g", False, "x x:g[a] x:g[b] x:g[c]"),
        ("x:g x:h", False, "x:g[a] x:g[b] x:g[c] x:h[v]"),
        ("x:h g:h", False, "x:h[u] x:h[v] g[b]:h[u] g[c]:h[u] g[b]:h[v] g[c]:h[v]"),
        ("x g x:g", False, "x g[a] g[b] g[c] x:g[b] x:g[c]"),
        ("poly(x,2) poly(x,2):g", True, "x x^2 x:g[b] x^2:g[b] x:g[c] x^2:g[c]"),
    ],
)
def test_categories_are_coded_as_in_r(precision, features, intercept, names):
    data = sample()
    ours = Fitted(data, features=features.split(), intercept=intercept)
    assert ours.terms == ["(Intercept)"] * intercept + names.split()

    columns = {"(Intercept)": np.ones(200), "x": data["x"], "x^2": data["x"] ** 2}
    columns |= {f"{name}[{level}]": data[name] == level for name in "gh" for level in set(data[name])}
    design = np.array([np.prod([columns[part] for part in term.split(":")], axis=0) for term in ours.terms]).T
    fitted = design @ np.linalg.lstsq(design, data["y"])[0]
    assert_allclose(design @ np.nan_to_num(ours["estimate"]), fitted, atol=1e-9)
    assert_allclose(ours.predict(data)["predictions"], fitted, atol=1e-9)


def test_any_column_can_be_a_category():
    day = datetime.datetime(2024, 2, 29)
    values = [10, 2, -0.0, 0, 2.5], [True, False], [day, day + datetime.timedelta(hours=36)], ["é", "a", "B"]
    data = dict(zip("nbdt", map(list, zip(*itertools.product(*values), strict=True)), strict=True))
    ours = Fitted(data | {"y": np.arange(60) ** 2}, features=["C(n)", "C(b)", "C(d)", "C(t)"])
    assert ours.terms[1:] == ["n[2]", "n[2.5]", "n[10]", "b[true]", "d[2024-03-01T12:00]", "t[a]", "t[é]"]
    row = {"n": [2.0], "b": [True], "d": ["2024-03-01T12:00:00"], "t": ["B"]}
    assert_allclose(ours.predict(row)["predictions"], ours["estimate"][[0, 1, 4, 5]].sum())


def test_dates_are_days_and_targets_can_be_transformed():
    days = np.arange(19_000, 19_020)
    ours = Fitted({"sold": days.astype("datetime64[D]"), "y": np.exp(0.1 * (days - 19_000))}, target="log(y)")
    assert_allclose(ours["estimate"], [-1900, 0.1])
    answer = ours.predict({"sold": ["2022-01-13T12:00:00Z"]})
    assert (answer["target"], answer["predictions"]) == ("log(y)", [pytest.approx(0.55)])


def test_odd_names_are_columns_as_they_stand_or_between_backticks():
    data = sample()
    data |= {"log(x)": data["w"], "a:`b`": data["z"], "lot size": data["count"]}
    ours = Fitted(data, features=["log(x)", "sqrt(`a:``b```) : x", "poly(log(lot size), 2)"])
    assert ours.terms[1:] == ["log(x)", "sqrt(a:`b`):x", "log(lot size)", "log(lot size)^2"]
    assert [column.name for column in ours.model.inputs] == ["log(x)", "a:`b`", "x", "lot size"]


@pytest.mark.parametrize(
    ("features", "words"),
    [
        (["__import__('os').system('true')"], "'__import__' is not a function"),
        (["x-z"], "as in I(x - z)"),
        (["X"], "Did you mean 'x'"),
        (["log(x"], "not closed"),
        (["log(" * 5000], "limit of 20 levels"),
        (["x:"], "name is missing"),
        (["`x"], "backtick is not closed"),
        ([""], "name is missing"),
        (["x)"], "not expected"),
        (["poly(x, 0)"], "whole degree"),
        (["poly(x, 31)"], "FITLINE_MAX_DEGREE"),
        (["poly(x, 30):poly(z, 30):poly(w, 30)"], "FITLINE_MAX_COEFFICIENTS"),
        (["log(g)"], "is a category"),
        (["x:x"], "twice"),
        (["x", "poly(x, 2)"], "same column"),
        (["x:g", "g:x"], "same column"),
        (["log(y):x"], "cannot be a feature"),
        (["log(site)"], "column 'site' has 0"),
    ],
)
def test_a_term_that_cannot_be_honoured_is_refused_by_name(features, words):
    assert words in refusal(Fitted, sample(), features=features)


def test_levels_count_towards_the_limit_on_coefficients():
    assert "'C(x)', with 200" in refusal(Fitted, sample(), features=["C(x)"], limits=Limits(max_coefficients=50))


def test_more_coefficients_than_rows_need_a_penalty():
    assert "penalty" in refusal(Fitted, sample(5), features=["poly(x, 5)"])
    assert Fitted(sample(5), features=["poly(x, 5)"], penalty={"alpha": 0.1}).model.n_rows == 5


def test_default_features_skip_what_cannot_help():
    data = sample() | {"Order_ID": np.arange(200), "note": [f"n{i}x" for i in range(200)], "blank": [None] * 200}
    data["shop_id"] = data["count"]
    ours = Fitted(
        data, exclude=["z", "count"], weights={"column": "w"}, covariance={"type": "cluster", "column": "site"}
    )
    assert ours.model.spec.features == ["x", "g", "h", "C(shop_id)"]
    skipped = [notice.message.split("'")[1] for notice in ours.model.warnings if notice.code == "column_skipped"]
    assert skipped == ["w", "site", "Order_ID", "note", "blank"]


def test_a_category_with_one_level_is_named():
    assert "'one'" in Fitted(sample() | {"one": ["a"] * 200}, features=["x", "one"]).warnings["collinear"]


def test_the_filled_in_spec_gives_the_same_model_again():
    ours = Fitted(sample(), exclude=["site"], solver={"method": "gd", "optimizer": "adam", "epochs": 5})
    assert Fitted(sample(), **ours.model.spec.model_dump()).model == ours.model


def test_log1p_is_a_feature_a_target_and_the_base_of_a_polynomial(precision):
    data = sample()
    ours = Fitted(data, target="log1p(z)", features=["poly(log1p(site), 2)"])
    logs = np.log1p(data["site"])
    assert ours.terms[1:] == ["log1p(site)", "log1p(site)^2"]
    assert_allclose(ours["estimate"], np.polyfit(logs, np.log1p(data["z"]), 2)[::-1])
    assert "log1p needs values above -1, and column 'site' has -1" in refusal(ours.predict, {"site": [-1]})
