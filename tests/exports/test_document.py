"""The JSON export, and what its import refuses."""

import base64
import copy
import json
import random

import numpy as np
import pytest

from fitline.errors import FitlineError
from fitline.exports.document import from_json, to_json
from fitline.exports.formats import ExportOptions, export
from fitline.exports.summary import summarize
from fitline.limits import Limits
from fitline.prediction.predictor import Predictor
from tests.exports.models import REQUESTS, fitted, new_rows, table
from tests.fitting.helpers import Fitted, refusal


def document_of(kind):
    return json.loads(to_json(fitted(kind).model, fitted(kind).details))


def imported(document, **limits):
    return from_json(json.dumps(document).encode(), Limits(**limits))


def edited(document, path, value):
    document = inner = copy.deepcopy(document)
    for step in path[:-1]:
        inner = inner[step]
    if value is ...:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    return document


def array(values):
    values = np.array(values, "<f8")
    return {"shape": list(values.shape), "data": base64.b64encode(values.tobytes()).decode()}


@pytest.mark.parametrize("kind", REQUESTS)
def test_an_import_is_the_model_that_was_exported(kind):
    model, details = imported(document_of(kind))
    assert model == fitted(kind).model
    assert details.arrays.keys() == fitted(kind).details.arrays.keys()
    for name, values in details.arrays.items():
        np.testing.assert_array_equal(values, fitted(kind).details.arrays[name], strict=True)


def test_a_document_holds_no_training_rows():
    """It has a column's range and deciles, and does not grow with the rows."""
    sizes = []
    for columns in (table(500), table(5000)):
        text = to_json((fit := Fitted(columns, features=["x", "z"])).model, fit.details).decode()
        sizes.append(len(text))
        shown = {x for x in columns["x"] if repr(x) in text}
        assert shown <= {min(columns["x"]), max(columns["x"]), *fit.model.internals.profile.columns[0].edges}
    assert sizes[1] < 1.1 * sizes[0]


FACTOR = ["model", "internals", "terms", "features", 0, "factors", 0]


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["format"], "pickle", "is not fitline-model"),
        (["version"], 4, "unsupported_version"),
        (["extra"], 1, "unknown field `extra`"),
        (["model", "extra"], 1, "model.extra"),
        (["model", "n_rows"], 10**30, "n_rows is no count"),
        (["model", "coefficients", 1, "estimate"], float("nan"), "not a model"),
        (["model", "coefficients", 1, "estimate"], 1e308, "too large"),
        (["model", "coefficients", 1, "term"], "z", "not those of the model's features"),
        (["model", "spec", "features"], None, "features are not listed"),
        (["model", "spec", "features", 0], "z", "terms are not its features"),
        ([*FACTOR, "degree"], 999999999, "FITLINE_MAX_DEGREE"),
        ([*FACTOR, "degree"], 0, "whole degree"),
        ([*FACTOR, "exponent"], 900, "not learned"),
        ([*FACTOR, "kind"], "pickle", "expected tags"),
        ([*FACTOR, "variable", "function"], "__import__", "no known function"),
        ([*FACTOR, "variable", "column"], "g", "terms do not suit"),
        ([*FACTOR, "variable", "column"], "absent", "terms do not suit"),
        (FACTOR[:-1], [], "no known form"),
        (["model", "internals", "family"], "cauchy", "family"),
        (["model", "internals", "level_counts", "g"], [1.0], "does not count the levels"),
        (["model", "internals", "level_counts", "g"], [1.0, 0.0, 2.0], "no training rows"),
        (["model", "spec", "weights", "column"], "g", "weights are not numbers"),
        (["model", "inputs", 0, "min"], 1e9, "range of 'x'"),
        (["model", "inputs", 2, "levels"], ["b", "a", "c"], "levels of 'g'"),
        (["model", "internals", "level_values", "g", 0], 1.0, "another type"),
        (["model", "internals", "corrections", 1], 0.5, "correction"),
        (["model", "internals", "means"], [], "not one a coefficient"),
        (["model", "internals", "collinearities", 0, "factors", 0, 0], 99, "collinearity"),
        (["model", "internals", "df"], 0, "degrees of freedom"),
        (["arrays", "whitener"], ..., "lack a covariance"),
        (["arrays", "whitener", "shape"], [200_000, 200_000], "do not fill its shape"),
        (["arrays", "whitener", "shape"], [5, 4], "does not suit"),
        (["arrays", "sandwich_root"], ..., "not of the type"),
        (["arrays", "noise"], array(-1.0), "no variance"),
        (["arrays", "noise"], array(np.inf), "not finite"),
        (["arrays", "../file"], array(1.0), "does not suit"),
        (["arrays", "epoch"], array([0.5]), "whole numbers"),
    ],
)
def test_an_edited_document_is_refused_with_the_cause(path, value, cause):
    assert cause in refusal(imported, edited(document_of("robust"), path, value))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("poly(x, 999999999)", "FITLINE_MAX_DEGREE"),
        ("poly(x, 30):poly(twice, 30):poly(sqrt(x), 30)", "MAX_COEFFICIENTS"),
        ("__import__('os')", "terms do not suit"),
        (":", "no known form"),
        ("x:x", "repeats a factor"),
    ],
)
def test_terms_that_a_document_holds_as_text_are_checked_too(text, cause):
    document = edited(document_of("robust"), ["model", "internals", "terms"], ...)
    assert cause in refusal(imported, edited(document, ["model", "spec", "features", 0], text))


@pytest.mark.parametrize("body", [b"", b"[]", b"x,y\n1,2", b'{"format": "\xff"}', b'{"a":' + b"[" * 100_000])
def test_other_files_are_refused(body):
    assert refusal(from_json, body, Limits()).startswith("invalid_model")


@pytest.mark.parametrize("limit", ["max_coefficients", "max_columns", "max_document_bytes"])
def test_the_importing_service_keeps_its_own_limits(limit):
    assert limit.upper() in refusal(imported, document_of("numbers"), **{limit: 2})


def test_a_small_document_cannot_spell_out_gigabytes_of_names():
    document = document_of("no intercept")
    model, levels = document["model"], {"g": ["g" * 10**6, "b"], "h": [f"h{at}" for at in range(2000)]}
    model["spec"]["features"], model["internals"]["level_values"] = ["g:h", "x"], levels
    model["internals"]["level_counts"] = model["internals"]["terms"] = None
    for column in model["inputs"]:
        column["levels"] = levels.get(column["name"])
    assert "names have more bytes" in refusal(imported, document)


def paths(value, path=()):
    steps = value if isinstance(value, dict) else range(min(len(value), 3)) if isinstance(value, list) else ()
    for step in steps:
        yield (*path, step)
        yield from paths(value[step], (*path, step))


def use(model, details, rows):
    fit = object.__new__(Fitted)
    fit.predictor = Predictor(model, lambda: details, Limits())
    summarize(model)
    details.history().model_dump_json()
    for options in (ExportOptions(format="sql"), ExportOptions(format="onnx"), ExportOptions()):
        export(model, lambda: details, options)
    fit.predict(rows, invalid="null", explain=True)
    fit.evaluate(rows | {"y": rows["w"]})
    fit.predict(rows, invalid="null", interval="prediction")


@pytest.mark.parametrize("kind", ["imputed", "robust", "descent"])
def test_whatever_edit_is_let_in_leaves_a_model_that_works(kind):
    document, rng = document_of(kind), random.Random(0)
    values = [..., None, 0, -1, 1, 1e308, -1e308, 5e-324, 2**62, 10**40, "", "g", "date", "category", "boolean", True]
    values += [[], {}, [None], array([]), array(np.nan), array([[1.0]])]
    places, accepted = list(paths(document)), 0
    for _ in range(600):
        path, value = rng.choice(places), rng.choice(values)
        try:
            model, details = imported(edited(document, path, value))
            accepted += 1
            use(model, details, new_rows(kind, 8))
        except FitlineError as error:
            assert 400 <= error.status < 500  # noqa: PT017
        except Exception as error:
            pytest.fail(f"{path} = {value!r} gave {error!r}")
    assert 10 < accepted < 300
