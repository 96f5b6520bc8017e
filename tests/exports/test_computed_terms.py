"""Exports of expressions, calendar parts, splines, seasons and pooled levels predict as the service does."""

import json
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.exports.document import from_json, to_json
from fitline.limits import Limits
from tests.exports.models import table
from tests.exports.test_predictions import served
from tests.fitting.helpers import Fitted, refusal

_EXPRESSIONS = ["I(x / z)", "log(z / cyl)", "I(g in ('a', 'b') or x > 6)", "I((h == 'u') * x)", "C(I(z > 1))"]
_CALENDAR = ["month(at)", "weekday(at):x", "hour(at)", "fourier(at, 365.25, 2)"]
REQUESTS = {
    "expressions": {"features": _EXPRESSIONS},
    "calendar": {"features": _CALENDAR, "unseen": "average"},
    "an offset from UTC": {"features": ["quarter(at)", "ns(month(at), 2)"], "timezone": "Etc/GMT+11"},
    "calendar in expressions": {
        "features": ["I(month(at) == 12)", "I(x * (weekday(at) <= 5 and hour(at) in (0, 23)))", "log(quarter(at))"],
        "where": "month(at) != 2",
        "timezone": "Etc/GMT-2",
    },
    "splines": {"features": ["ns(x, 6)", "ns(log(z), 3):h", "ns(at, 2)", "ns(x / z, 1)"]},
    "levels": {"features": ["C(odd, min=25)", "C(big, min=2):x", "C(cyl, ref=8)", "C(hour(at), min=11)"]},
    "imputed levels": {"features": ["C(1 / z > 1)"], "missing": "impute"},
    "imputed": {"features": [*_EXPRESSIONS, "ns(x, 3)", "month(at):h", "C(odd, min=20)"], "missing": "impute"},
}


def rows(n, seed, gaps):
    """With the instants on both sides of the start of a month, since 1890."""
    rng = np.random.default_rng(seed)
    starts = [datetime(rng.integers(1890, 2110), rng.integers(1, 13), 1) for _ in range(n)]
    at = [start + timedelta(milliseconds=int(rng.choice([0, -1, rng.integers(10**9)]))) for start in starts]
    return table(n, seed, gaps) | {"at": [None if gaps and rng.random() < 0.2 else each for each in at]}


@cache
def fitted(kind):
    return Fitted(rows(240, 0, gaps="imputed" in kind), **REQUESTS[kind])


@pytest.mark.parametrize("kind", REQUESTS)
def test_exports_give_the_services_predictions_and_none_where_it_has_none(engine, kind):
    fit = fitted(kind)
    complete = rows(20, 1, gaps=False) | {"x": np.linspace(-20, 30, 20).tolist()}
    complete["z"][0] = 0.0
    complete["g"][1] = complete["odd"][1] = "new"
    gappy = rows(20, 2, gaps=True)
    columns = {column.name: complete[column.name] + gappy[column.name] for column in fit.model.inputs}
    expected = served(fit, columns)
    assert 20 < np.isfinite(expected).sum() < 40
    assert_allclose(engine.predict(fit.model, columns), expected, rtol=1e-9)


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_single_row_gets_the_digits_that_it_gets_among_others_and_from_an_import(kind):
    fit = fitted(kind)
    columns = {column.name: rows(20, 1, gaps="imputed" in kind)[column.name] for column in fit.model.inputs}
    singly = [served(fit, {name: [values[row]] for name, values in columns.items()})[0] for row in range(20)]
    np.testing.assert_array_equal(singly, served(fit, columns))
    assert from_json(to_json(fit.model, fit.details), Limits())[0] == fit.model


def test_a_zone_whose_clocks_change_is_exported_where_the_engine_knows_it(engine):
    changes = [datetime(2024, 3, 31, 1), datetime(2024, 10, 27, 1), datetime(2060, 6, 30, 22)]
    at = [
        each + timedelta(hours=hours, microseconds=less) for each in changes for hours in (-1, 0, 1) for less in (0, -1)
    ]
    fit = Fitted(rows(400, 0, gaps=False), features=["hour(at)", "month(at)"], timezone="Europe/Oslo")
    if engine.name in ("sqlite", "onnx"):
        assert refusal(engine.predict, fit.model, {"at": at}).startswith("not_exportable: The clocks of 'Europe/Oslo'")
    else:
        assert_allclose(engine.predict(fit.model, {"at": [*at, None]}), served(fit, {"at": [*at, None]}), rtol=1e-12)


@pytest.mark.parametrize("term", ["I(region == 'EU')", "C(region, min=50)"])
def test_a_training_value_that_looks_missing_is_predicted_as_it_was_fitted(engine, term):
    data = {"region": ["EU"] * 60 + ["NA"] * 10 + ["SA"] * 30, "y": [1.0] * 60 + [2.0] * 40}
    fit, columns = Fitted(data, features=[term]), {"region": ["EU", "NA", "N/A", None]}
    assert_allclose(served(fit, columns), [1, 2, np.nan, np.nan])
    assert_allclose(engine.predict(fit.model, columns), [1, 2, np.nan, np.nan])


FIRST = ["internals", "terms", "features", 0, "factors", 0]


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("splines", [*FIRST, "knots"], []),
        ("splines", [*FIRST, "knots", 2], 1e9),
        ("splines", [*FIRST, "df"], 10**9),
        ("calendar", [*FIRST, "variable", "computation", "timezone"], "Nowhere"),
        ("calendar", [*FIRST, "variable", "computation", "timezone"], "Asia/Tokyo"),
        ("calendar", [*FIRST, "variable", "computation", "column"], "x"),
        ("calendar", [*FIRST, "variable", "computation"], None),
        ("calendar", ["internals", "computed"], []),
        ("calendar", ["internals", "computed", 0, "type"], "date"),
        ("expressions", [*FIRST, "variable", "computation", "tree"], {"column": "g"}),
        ("expressions", [*FIRST, "variable", "column"], "x"),
        ("expressions", ["internals", "computed", 0, "max"], 1e9),
        ("expressions", ["internals", "computed", 0, "levels"], ["1"]),
        ("expressions", ["internals", "target_sources"], [{"name": "x", "type": "number"}]),
    ],
)
def test_an_edited_document_is_refused(kind, path, value):
    document = json.loads(to_json(fitted(kind).model, fitted(kind).details))
    part = document["model"]
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    assert refusal(from_json, json.dumps(document).encode(), Limits()).startswith("invalid_model")
