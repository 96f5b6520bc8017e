import asyncio
import json

import httpx
import pytest

from fitline.app import open_app
from fitline.settings import Settings
from tests.api.helpers import ONE_HOUSE, ok, refused, upload


@pytest.mark.parametrize("media_type", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_json_is_read_whatever_type_it_claims(client, media_type):
    body = json.dumps({"dataset": upload(client), "target": "price"}).encode("utf-8-sig")
    ok(client.post("/fit?wait=100", content=body, headers={"Content-Type": media_type} if media_type else {}))


@pytest.mark.parametrize(
    ("body", "word"),
    [
        (b"", "not JSON"),
        (b'{"dataset": "a",}', "column 17"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"null", "body"),
        (b"[]", "body"),
        (b'{"dataset": "a"}', "target"),
        (b'{"dataset": "a", "target": "b", "tagret": 1}', "tagret"),
        (b'{"dataset": "a", "target": "b", "solver": {"method": "gd", "rate": 1}}', "rate"),
        (b'{"dataset": "a", "target": "b", "solver": {"method": "newton"}}', "newton"),
        (b'{"dataset": "a", "target": "b", "solver": {"method": "\\u2028' + b"x" * 9999 + b'"}}', "solver"),
        (b'{"dataset": "a", "target": "b", "intercept": "no"}', "intercept"),
        (b'{"dataset": "a", "target": "b", "validation": {"fraction": NaN}}', "fraction"),
        (b'{"dataset": "a", "target": "b", "penalty": {"alpha": 1e999}}', "alpha"),
        (b'{"dataset": "a", "target": "b", "penalty": {"alpha": 1' + b"0" * 400 + b"}}", "alpha"),
        (b'{"dataset": "a", "target": "b", "seed": 1' + b"0" * 5000 + b"}", "digits"),
        (b'{"dataset": "\\ud800", "target": "b"}', "surrogate"),
        (b'{"dataset": "a", "target": "b", "\\udc00": 1}', "surrogate"),
        (b'{"dataset": "a\\u0000", "target": "b"}', "NUL"),
    ],
    ids=lambda value: str(value[-30:]),
)
def test_bad_options_are_refused_with_their_cause(client, body, word):
    response = client.post("/fit", content=body)
    refused(response, 422, word)
    assert len(response.content) < 1500


@pytest.mark.parametrize(
    ("body", "word"),
    [
        (b'{"rows": [{"area": 1, "rooms": 1}', "JSON"),
        (b'[{"area": NaN, "rooms": 1}]', ""),
        (b'[{"area": 1e999, "rooms": 1}]', ""),
        (b'[{"area": 1.7e308, "rooms": 1}]', "row 0"),
        (b'[{"area": "\\ud800", "rooms": 1}]', ""),
        (b'[{"area": "\\u0000", "rooms": 1}]', "area"),
        (b'[{"area": 1}]', "rooms"),
        (b"area,rooms\n1,2,3\n4,5\n", "2"),
    ],
    ids=lambda value: str(value[-30:]),
)
def test_bad_rows_are_refused_and_the_model_is_unharmed(client, model, body, word):
    refused(client.post(f"/models/{model}/predict", content=body), 422, word)
    ok(client.post(f"/models/{model}/predict", json=ONE_HOUSE))


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deep_nesting_is_refused_by_its_limit(client, model, depth):
    for path in ("/fit", "/datasets", f"/models/{model}/predict"):
        body = b'{"rows": [{"area": ' + b"[" * depth + b"]" * depth + b', "rooms": 1}]}'
        refused(client.post(path, content=body), 413, "FITLINE_MAX_JSON_DEPTH")


def test_many_faults_are_counted_and_not_echoed(client):
    response = client.post("/fit", json={"dataset": ["x" * 100_000], "target": "y", **dict.fromkeys(range(500))})
    assert len(refused(response, 422, "dataset", "491 more")["errors"]) == 10
    assert len(response.content) < 3000


@pytest.mark.parametrize(
    ("method", "path", "status", "word"),
    [
        ("GET", "/modles", 404, "'/modles'"),
        ("GET", "/models/a%00b", 404, "a\\x00b"),
        ("GET", "/models/%ED%A0%80", 404, "model_not_found"),
        ("GET", "/docs/..%2F__init__.py", 404, "nothing"),
        ("GET", "/docs/__init__.py", 404, "no file"),
        ("GET", "/models?nmae=a", 422, "'nmae'"),
        ("GET", "/models?name=%00", 422, "NUL"),
        ("GET", "/models?limit=0", 422, "limit"),
        ("GET", "/jobs?status=done", 422, "status"),
        ("POST", "/models/a/predict?intervall=confidence", 422, "'intervall'"),
        ("POST", "/models/a/predict?level=nan", 422, "level"),
        ("POST", "/models/a/predict?explain", 422, "explain"),
        ("POST", "/models/a/predict", 404, "model_not_found"),
    ],
)
def test_bad_paths_and_parameters_are_refused_by_name(client, method, path, status, word):
    refused(client.request(method, path), status, word)


@pytest.mark.parametrize(("path", "allowed"), [("/models/a", "GET, HEAD, DELETE"), ("/models/a/predict", "POST")])
def test_a_wrong_method_is_told_the_right_ones(client, path, allowed):
    response = client.patch(path)
    refused(response, 405, allowed)
    assert response.headers["allow"] == allowed


@pytest.mark.parametrize(("method", "path"), [("GET", "/models/a/metrics"), ("POST", "/models/a/predict")])
def test_an_unexpected_error_shares_its_id_with_the_log_and_nothing_else(caplog, method, path):
    async def fail(_):
        raise RuntimeError("a secret")

    async def ask():
        async with (
            open_app(Settings(store="memory")) as app,
            httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client,
        ):
            app.services.store.serve = fail
            return await client.request(method, path)

    response = asyncio.run(ask())
    (record,) = (record for record in caplog.records if record.exc_info)
    refused(response, 500, "internal_error", record.request_id)
    assert "secret" not in response.text
    assert str(record.exc_info[1]) == "a secret"


@pytest.mark.parametrize(
    ("options", "detail"),
    [
        ({"solver": {"method": "gd", "lr": 1}}, "solver.lr: Unknown field."),
        ({"solver": {"epochs": 5}}, "solver.method: Field required."),
        ({"solver": {"method": "{x}"}}, "solver.method: Input should be one of 'closed_form', 'gd' (got '{x}')."),
        ({"solver": "gd"}, "solver: Input should be a JSON object (got 'gd')."),
        ({"solver": {"method": "gd", "epochs": 1.5}}, "solver.epochs: Input should be a valid integer (got 1.5)."),
        ({"weights": {}}, "weights.column: Field required."),
        ({"features": ["a", 1]}, "features.1: Input should be a valid string (got 1)."),
        (
            {"penalty": {"alpha": "x"}},
            "penalty.alpha: Input should be a valid number (got 'x'), or: Input should be 'cv' (got 'x').",
        ),
    ],
)
def test_a_fault_is_named_by_its_place_in_the_request(client, options, detail):
    assert refused(client.post("/fit", json={"dataset": "a", "target": "b", **options}), 422)["detail"] == detail


def test_a_count_may_be_written_as_any_whole_number(client):
    body = b'{"kind": "linear", "n_rows": 1e2, "n_features": 2.0, "noise": 1.0}'
    dataset = ok(client.post("/datasets/synthetic", content=body), 201)
    assert (dataset["n_rows"], dataset["n_columns"]) == (100, 3)


def test_an_option_in_the_query_is_sent_to_the_body(client):
    refused(client.post("/datasets/synthetic?name=a", json={"kind": "linear"}), 422, "'name'", "JSON body")


def test_options_with_more_values_than_any_request_needs_are_not_parsed(client):
    refused(client.post("/fit", json={"features": [[]] * 400_000}), 413, "more values", "FITLINE_MAX_COLUMNS")


def test_options_may_name_every_column_and_term(client):
    features = [f"poly(x{number}, 1)" for number in range(6_000)]
    exclude = [f"weight, net [{number}]" for number in range(20_000)]
    options = {"dataset": "absent", "target": "y", "features": features, "exclude": exclude}
    refused(client.post("/fit", json=options), 404, "dataset_not_found")
