import gzip
import json
from uuid import uuid4

import pytest

from tests.api.helpers import HOUSES, HOUSES_CSV, ok, refused, upload

PLAIN = {"intercept": 1, "coefficients": {"x": 2}}


@pytest.fixture
def key():
    return {"Idempotency-Key": str(uuid4())}


def test_every_post_that_stores_something_takes_a_key(client):
    paths = ok(client.get("/openapi.json"))["paths"]
    posts = {path: methods["post"] for path, methods in paths.items() if "post" in methods}
    keyed = {path for path, post in posts.items() if "Idempotency-Key" in json.dumps(post.get("parameters"))}
    creating = {path for path, post in posts.items() if {"201", "202"} & set(post["responses"])}
    assert keyed == creating | {"/names/{name}/rollback", "/prune"}


@pytest.mark.parametrize(
    ("path", "body", "other"),
    [
        ("/datasets?name=repeated", HOUSES, HOUSES[1:]),
        ("/datasets/repeated/rows", HOUSES[:2], HOUSES[:1]),
        ("/datasets/synthetic", {"kind": "linear", "n_rows": 9}, {"kind": "linear", "n_rows": 8}),
        ("/models/import?name=repeated", PLAIN, PLAIN | {"intercept": 2}),
        ("/fit?wait=100", {"dataset": "repeated", "target": "price"}, {"dataset": "repeated", "target": "area"}),
    ],
)
def test_a_repeated_request_gets_the_first_answer_and_another_is_refused(client, key, path, body, other):
    upload(client, name="repeated")
    first = client.post(path, json=body, headers=key)
    assert first.is_success, first.text
    assert ok(client.post(path, json=body), first.status_code)["id"] != first.json()["id"]
    upload(client, name="repeated")
    newest = [ok(client.get(f"/{kind}?limit=1"))["items"] for kind in ("datasets", "models", "jobs")]

    again = client.post(path, json=body, headers=key)
    assert (again.status_code, again.headers["location"]) == (first.status_code, first.headers["location"])
    assert again.json() == first.json()
    refused(client.post(path, json=other, headers=key), 422, "idempotency_key_reused")
    refused(client.post("/datasets?name=elsewhere", json=HOUSES, headers=key), 422, "idempotency_key_reused")
    assert newest == [ok(client.get(f"/{kind}?limit=1"))["items"] for kind in ("datasets", "models", "jobs")]


def test_the_same_table_is_the_same_request_however_it_is_wrapped(client, key):
    large = (HOUSES_CSV + "1,2,3\n" * 1_000_000).encode()
    first = ok(client.post("/datasets?name=wrapped&decimal=point", content=large, headers=key), 201)
    zipped = {"content": gzip.compress(large, 1), "headers": key | {"Content-Encoding": "gzip"}}
    for request in (zipped, {"files": {"file": large}, "headers": key}):
        assert ok(client.post("/datasets?decimal=point&name=wrapped", **request), 201) == first
    changed = large[:-2] + b"4\n"
    refused(client.post("/datasets?name=wrapped&decimal=point", content=changed, headers=key), 422, "reused")


def test_a_repeated_fit_may_wait_longer_for_the_same_job(client, key):
    request = {"dataset": upload(client), "target": "price", "tags": {"a": "1", "b": "2"}}
    accepted = ok(client.post("/fit", json=request, headers=key), 202)
    reordered = {"tags": {"b": "2", "a": "1"}, "target": "price", "dataset": request["dataset"]}
    ended = ok(client.post("/fit?wait=100", json=reordered, headers=key))
    assert (ended["id"], ended["status"]) == (accepted["id"], "succeeded")


def test_a_repeated_rollback_goes_back_once(client, key):
    models = [ok(client.post("/models/import?name=undone", json=PLAIN), 201)["id"] for _ in range(3)]
    first, again = (ok(client.post("/names/undone/rollback", headers=key)) for _ in range(2))
    assert first == again == ok(client.get("/names/undone"))
    assert first["model_id"] == models[1]


def test_a_refused_request_leaves_its_key_free(client, key):
    refused(client.post("/fit", json={"dataset": "not-yet", "target": "price"}, headers=key), 404)
    ok(client.post("/datasets", json=HOUSES, headers=key), 201)


@pytest.mark.parametrize("key", [b"", b"x" * 256, "é".encode()], ids=range(3))
def test_a_malformed_key_is_refused(client, key):
    refused(client.post("/datasets", json=HOUSES, headers={"Idempotency-Key": key}), 422, "Idempotency-Key")
