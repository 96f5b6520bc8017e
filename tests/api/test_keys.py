"""FITLINE_KEYS: roles, and labels in the log and in a name's history."""

from contextlib import closing

import pytest

from fitline.errors import InvalidError
from fitline.settings import Settings
from tests.api.helpers import eventually, ok, refused
from tests.api.test_access import answers_by_route, bearer
from tests.conftest import Server

KEYS = "ci:admin:secret-1, ann@example.com:admin:secret:2,shop:predict:secret-3,prometheus:metrics:secret-4"
PLAIN = {"intercept": 1, "coefficients": {"x": 2}}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("keys"), "--store", "memory", keys=KEYS, log_level="debug")) as server:
        yield server.start()


def test_each_role_reaches_its_own_routes_alone(locked):
    def reached(headers):
        answers = answers_by_route(locked.client, headers)
        return {route for route, status in answers.items() if status not in (401, 403) and "health" not in route}

    assert reached({}) == {"GET /readyz"}
    assert reached(bearer("secret-4")) == {"GET /readyz", "GET /metrics"}
    predicting = reached(bearer("secret-3"))
    assert "POST /models/{id}/predict" in predicting
    assert not predicting & {"GET /metrics", "GET /names", "POST /models/compare", "POST /prune", "POST /fit"}
    refused(locked.client.get("/models", headers=bearer("secret-4")), 403, "only reads /metrics")


def test_a_keys_label_is_in_the_history_and_the_log_and_the_key_is_not(locked):
    client = locked.client
    for _ in range(2):
        ok(client.post("/models/import?name=live", json=PLAIN, headers=bearer("secret-1")), 201)
    name = ok(client.post("/names/live/rollback", headers=bearer("secret:2")))
    assert [move["by"] for move in name["history"]] == ["ann@example.com", "ci", "ci"]
    for _ in range(3):  # The later ones take the shortcut.
        ok(client.post("/models/live/predict", json={"rows": [{"x": 1}]}, headers=bearer("secret-3")))
    refused(client.delete("/models/live", headers=bearer("secret-3")), 403)
    eventually(lambda: locked.log()[-1].get("path") == "/models/live")
    assert [line["by"] for line in locked.log()[-5:]] == ["ann@example.com"] + ["shop"] * 4
    assert "secret" not in locked.log_path.read_text()


@pytest.mark.parametrize(
    "keys", ["hunter2", "ci:hunter2", "ci:root:hunter2", "ci:admin:", ",", "a:admin:hunter2,b:predict:hunter2"]
)
def test_faulty_keys_are_refused_without_being_shown(keys, monkeypatch):
    monkeypatch.setenv("FITLINE_KEYS", keys)
    with pytest.raises(InvalidError, match="FITLINE_KEYS") as raised:
        Settings.load()
    assert "hunter2" not in str(raised.value)
