"""A grouped model's exports predict as it does, and a damaged one is refused."""

import base64
import json
from functools import cache

import numpy as np
import pytest

from fitline.errors import InvalidError
from fitline.exports.document import from_json, to_json
from fitline.exports.sql import to_sql
from fitline.limits import Limits
from fitline.prediction.predictor import Predictor
from tests.fitting.helpers import Fitted, refusal, rows_of
from tests.groups.test_separate_fits import groups_of, stores

REQUESTS = {
    "strict": {"features": ["x", "g", "x:h"], "covariance": {"type": "HC1"}, "group_by": "store"},
    "lenient": {"features": ["poly(x, 2)", "g"], "unseen": "average", "offset": "z", "group_by": "site"},
    "imputing": {"target": "log(z)", "features": ["x", "g"], "missing": "impute", "group_by": "store"},
    "root": {"target": "sqrt(z)", "features": ["x"], "penalty": {"alpha": 0.1}, "group_by": "store"},
}


@cache
def fitted(kind):
    columns = stores(0)
    columns["store"][0] = "s"
    columns["g"] = np.where((columns["store"] == "p") & (columns["week"] == 0), None, columns["g"])
    return Fitted(columns, **REQUESTS[kind])


def new_rows():
    rows = {name: values.tolist() for name, values in stores(1, 40).items() if name in ("x", "z", "g", "h", "site")}
    rows["store"] = ["p", "q", "r", "s", "new", None, "q", "q"] * 5
    rows["g"][:16] = ["a"] * 8 + [None] * 7 + ["new"]
    rows["site"][:2] = [99, None]
    return rows


@pytest.mark.parametrize("kind", REQUESTS)
def test_sql_and_onnx_predict_and_refuse_as_the_model_does(engine, kind):
    fit = fitted(kind)
    rows = new_rows()
    scale = "original" if "target" in REQUESTS[kind] else None
    expected = np.array(fit.predict(rows, invalid="null", scale=scale)["predictions"], dtype=float)
    assert 0 < np.isnan(expected).sum() < 25
    np.testing.assert_allclose(engine.predict(fit.model, rows, scale=scale, details=fit.details), expected, rtol=1e-10)


@pytest.mark.parametrize("target", ["log(z)", "sqrt(z)"])
def test_the_original_scale_takes_each_groups_own_residuals(target):
    columns = stores(0)
    request = {"target": target, "features": ["x"], "weights": {"column": "w"}}
    own = rows_of(columns, columns["store"] == "q")
    ours, alone = Fitted(columns, group_by="store", **request), Fitted(own, **request)
    expected = alone.predict(own, scale="original", interval="confidence")
    assert ours.predict(own, scale="original", interval="confidence")["upper"] == pytest.approx(expected["upper"])


def test_an_export_is_refused_beyond_its_size(monkeypatch):
    monkeypatch.setattr("fitline.exports.sql._MOST_ENTRIES", 10)
    fit = fitted("strict")
    assert refusal(to_sql, fit.model, details=fit.details).startswith("not_exportable: Its 4 groups")


@pytest.mark.parametrize("kind", REQUESTS)
def test_json_brings_every_group_along(kind):
    fit = fitted(kind)
    model, details = from_json(to_json(fit.model, fit.details), Limits())
    copy = object.__new__(Fitted)
    copy.predictor = Predictor(model, lambda: details, Limits())
    assert groups_of(copy) == groups_of(fit)
    options = {"invalid": "null", "explain": True, "interval": None if kind == "root" else "prediction"}
    assert copy.predict(new_rows(), **options) == fit.predict(new_rows(), **options)


@pytest.mark.filterwarnings("error")
def test_no_damage_to_a_table_gets_past_a_refusal_to_a_crash():
    fit = fitted("strict")
    document = json.loads(to_json(fit.model, fit.details))
    outcomes = set()
    for name, array in document["arrays"].items():
        values = np.frombuffer(base64.b64decode(array["data"]), array.get("type", "float64"))
        fills = (0, 255) if values.dtype == np.uint8 else (0, -1, 1e18, *[1e300, np.nan] * (values.dtype == float))
        damaged = [array | {"data": base64.b64encode(np.full_like(values, each)).decode()} for each in fills]
        for replacement in (*damaged, array | {"shape": [values.size]}) if name.startswith("table.") else ():
            text = json.dumps(document | {"arrays": document["arrays"] | {name: replacement}}).encode()
            try:
                model, details = from_json(text, Limits())
            except InvalidError as error:
                outcomes.add(error.code)
                continue
            copy = object.__new__(Fitted)
            copy.predictor = Predictor(model, lambda details=details: details, Limits())
            copy.predict(new_rows(), invalid="null", explain=True, interval="prediction")
            groups_of(copy)
            outcomes.add("usable")
    assert outcomes == {"invalid_model", "usable"}
