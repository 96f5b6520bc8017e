import re
from contextlib import closing

import httpx
import pytest

from tests.api.helpers import HOUSES, ONE_HOUSE, fit, ok, refused
from tests.conftest import Server

KEY, PREDICT_KEY = "full-0123456789", "predict-0123456789"
APP = "https://app.example"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    settings = {"api_key": KEY, "predict_key": PREDICT_KEY, "allowed_origins": f"{APP}/, https://b.example"}
    with closing(Server(tmp_path_factory.mktemp("locked"), log_level="debug", **settings)) as server:
        fit(server.start().client, name="prices")
        yield server


@pytest.fixture(scope="module")
def stranger(locked):
    with httpx.Client(base_url=locked.url, trust_env=False) as client:
        yield client


def answers_by_route(client, headers):
    paths = ok(client.get("/openapi.json"))["paths"]
    return {
        f"{method.upper()} {path}": client.request(
            method, re.sub(r"\{.*?\}", "none", path), headers=headers
        ).status_code
        for path in paths
        for method in paths[path]
    }


@pytest.mark.parametrize(
    "headers", [{}, bearer("wrong"), bearer(KEY[:-1]), {"Authorization": KEY}, {"Authorization": "Bearer"}]
)
def test_without_the_key_only_health_answers(stranger, headers):
    open_routes = {route for route, status in answers_by_route(stranger, headers).items() if status != 401}
    assert {route for route in open_routes if "health" not in route} == {"GET /readyz"}
    response = stranger.get("/no/such/route", headers=headers)
    refused(response, 401, "key")
    assert response.headers["www-authenticate"] == "Bearer"


def test_the_second_key_only_predicts_and_reads_models(stranger):
    ok(stranger.post("/models/prices/predict", json=ONE_HOUSE, headers=bearer(PREDICT_KEY)))
    ok(stranger.get("/models/prices", headers=bearer(PREDICT_KEY)))
    for route, status in answers_by_route(stranger, bearer(PREDICT_KEY)).items():
        reads_a_model = route.startswith("GET /models") and not route.endswith(
            ("/diagnostics", "/drift", "/effects", "/residuals", "/report")
        )
        allowed = reads_a_model or re.search("predict$|/test$|/v2|/healthz|/readyz", route)
        assert (status != 403) == bool(allowed), route


def test_keys_stay_out_of_the_log(locked, stranger):
    for key in (KEY, PREDICT_KEY, KEY + "x"):
        stranger.get("/datasets", headers=bearer(key), params={"key": key})
    assert locked.log()[-1]["path"] == "/datasets"
    assert "0123456789" not in locked.log_path.read_text()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://localhost", "Host": "localhost", "Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_foreign_page_changes_nothing(client, model, headers):
    refused(client.post("/datasets", json=HOUSES, headers=headers), 403, "FITLINE_ALLOWED_ORIGINS")
    refused(client.delete(f"/models/{model}", headers=headers), 403, "FITLINE_ALLOWED_ORIGINS")
    refused(client.post(f"/models/{model}/predict", json=ONE_HOUSE, headers=headers), 403, "FITLINE_ALLOWED_ORIGINS")
    assert "access-control-allow-origin" not in client.get("/models", headers=headers).headers


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:8000", "Host": "localhost:8000"},
        {"Origin": "https://fit.example", "Host": "fit.example"},
        {"Origin": "https://fit.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_our_own_pages_work_also_behind_a_proxy(locked, headers):
    ok(locked.client.post("/datasets", json=HOUSES, headers=headers), 201)


def test_an_allowed_origin_gets_cors(locked, stranger):
    asking = {"Origin": APP, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    answers = [
        stranger.options("/models/prices/predict", headers=asking),
        locked.client.post("/models/prices/predict", json=ONE_HOUSE, headers={"Origin": APP}),
        stranger.get("/models", headers={"Origin": APP}),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 401]
    assert {answer.headers["access-control-allow-origin"] for answer in answers} == {APP}
    refused(locked.client.post("/datasets", headers={"Origin": APP + ".evil.example"}), 403, "origin_not_allowed")


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example:8000", "127.0.0.1.evil.example"])
def test_without_a_key_an_unexpected_host_is_refused(client, host):
    refused(client.get("/datasets", headers={"Host": host}), 403, "FITLINE_ALLOWED_HOSTS")


def test_local_names_addresses_and_allowed_hosts_are_expected(start_server):
    client = start_server("--store", "memory", allowed_hosts="fitline, Fit.Example").client
    for host in ("localhost:1", "LOCALHOST", "[::1]:8000", "[::1]", "192.0.2.1:8000", "fitline:8000", "fit.example"):
        ok(client.get("/datasets", headers={"Host": host}))
