"""Retries, promotions and pruning on two replicas: in races, and under `kill -9`. TEST_KILLS sets how many."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle
from threading import Event

import pytest

from fitline.client import Client
from fitline.errors import UnavailableError
from tests.api.helpers import eventually
from tests.conftest import Server
from tests.faults.driving import CSV, ask, ended, half_written, line, listed, ok, refusal, stored_ids, train, upload

KILLS = int(os.environ.get("TEST_KILLS", "2"))
ALL = {"older_than_days": 0, "keep": 1}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def replicas(request, tmp_path_factory):
    settings = {"data_dir": tmp_path_factory.mktemp("data")}
    if request.param == "postgres":
        settings["store"] = request.getfixturevalue("postgres").new_database()
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        servers = [stack.enter_context(closing(Server(tmp_path_factory.mktemp("one"), **settings))) for _ in range(2)]
        yield list(threads.map(Server.start, servers))


def sloping(slope):
    return {"intercept": 0, "coefficients": {"x": slope}, "target": "y"}


def imported(client, slope, name=None):
    return ok(client.post("/models/import", params={"name": name} if name else {}, json=sloping(slope)))["id"]


def together(replicas, *calls):
    """Makes the calls at once, handing the replicas' clients to them in turn."""
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call, server: call(server.client), calls, cycle(replicas)))


def history(client, name):
    return [move["model_id"] for move in ok(client.get(f"/names/{name}"))["history"]]


def check_files_match_records(server):
    def match():
        listed_models = {model["id"] for model in listed(server.client, "models")}
        return stored_ids(server, "models") == listed_models and not half_written(server)

    eventually(match)
    for dataset in listed(server.client, "datasets"):
        ok(server.client.get(f"/datasets/{dataset['id']}/rows"))


def test_twins_that_race_store_once(replicas):
    client = replicas[0].client
    upload(client, name="twins")
    models = [imported(client, slope, "twins") for slope in range(3)]
    requests = {
        "/datasets": {"content": line(2)},
        "/datasets/twins/rows": {"content": line(2)},
        "/models/import": {"json": sloping(1)},
        "/names/twins/rollback": {},
    }
    for path, body in requests.items():

        def post(client, path=path, body=body):
            return ok(client.post(path, headers={**CSV, "Idempotency-Key": path}, **body))

        first, *others = together(replicas, *[post] * 6)
        assert others == [first] * 5
    assert [dataset["n_rows"] for dataset in listed(client, "datasets")] == [100, 50, 50]
    assert len(stored_ids(replicas[0], "datasets")) == 3
    assert len(listed(client, "models")) == 4
    assert history(client, "twins") == [models[1], *models[::-1]]
    check_files_match_records(replicas[0])


def test_racing_promotions_never_make_a_name_worse(replicas):
    client = replicas[0].client
    upload(client, slope=10, name="truth")
    slopes = {imported(client, slope): slope for slope in (5, 9, 2, 7, 3, 8, 6, 4)}
    slopes[imported(client, 1, "contested")] = 1

    def promoting(model):
        return lambda client: client.put(f"/models/{model}/names/contested?if_better_on=truth")

    answers = together(replicas, *map(promoting, list(slopes)[:-1]))
    assert {refusal(answer) for answer in answers} <= {(200, None), (409, "not_better")}
    moves = [slopes[model] for model in history(client, "contested")]
    assert moves == [*sorted((slopes[each.json()["id"]] for each in answers if each.is_success), reverse=True), 1]
    assert len(moves) > 1


def test_pruning_frees_what_it_says_and_a_dry_run_nothing(replicas):
    server = replicas[0]
    client = server.client
    ok(client.post("/prune", json=ALL))
    first, second, third = (train(client, slope, "kept") for slope in (1, 2, 3))
    first_dataset = ok(client.get(f"/models/{first}"))["dataset_id"]
    ok(ask(replicas[1].client, first))

    def size():
        return sum(
            file.stat().st_size for kind in ("datasets", "models") for file in (server.data_dir / kind).iterdir()
        )

    before = size()
    assert ok(client.post("/prune", json={})) == {"models": [], "datasets": [], "jobs": 0, "bytes": 0, "dry_run": False}
    planned = ok(client.post("/prune", json=ALL | {"keep": 2, "dry_run": True}))
    assert (planned["models"], planned["datasets"], planned["jobs"], size()) == ([first], [first_dataset], 3, before)
    for _ in range(2):
        pruned = ok(client.post("/prune", json=ALL | {"keep": 2}, headers={"Idempotency-Key": "prune"}))
        assert pruned == planned | {"dry_run": False, "bytes": before - size()}
    eventually(lambda: ask(replicas[1].client, first).status_code == 404)
    assert history(client, "kept") == [third, second, first]
    assert ok(client.post("/names/kept/rollback"))["model_id"] == second
    assert refusal(client.post("/names/kept/rollback")) == (409, "nothing_to_roll_back")


def test_pruning_in_a_race_takes_nothing_that_was_acknowledged_as_needed(replicas):
    client = replicas[0].client
    for number in range(8):
        model = imported(client, 1)
        dataset = ok(client.post("/datasets", content=line(2), headers=CSV))["id"]

        def late(call, number=number):
            return lambda client: time.sleep(number / 1000) or call(client)

        request = {"dataset": dataset, "target": "y", "name": f"fitted-{number}"}
        naming = f"/models/{model}/names/named-{number}"
        named, pruned, accepted = together(
            replicas,
            late(lambda client, naming=naming: client.put(naming)),
            lambda client: ok(client.post("/prune", json=ALL)),
            late(lambda client, request=request: client.post("/fit", json=request)),
        )
        assert named.status_code == (404 if model in pruned["models"] else 200)
        assert accepted.status_code == (404 if dataset in pruned["datasets"] else 202)
        if accepted.is_success and accepted.json()["id"] in [job["id"] for job in listed(client, "jobs")]:
            assert ended(client, accepted.json()["id"])["status"] == "succeeded"
    check_files_match_records(replicas[0])


def test_the_daily_loop_loses_and_doubles_nothing_under_kills(replicas):
    victim, witness = replicas
    upload(witness.client, slope=1_000_000, name="truth")
    upload(witness.client, name="growing", n_rows=1)
    stopping = Event()
    promoted = []

    def append(client):
        day = 0
        while not stopping.is_set():
            day += 1
            assert client.append("growing", [{"x": day, "y": 0}]).n_rows == day + 1
        return day

    def promote(client):
        while not stopping.is_set():
            model = client.import_model(sloping(len(promoted)), "candidate")
            while model.id not in promoted:
                try:
                    promoted.append(client.give_name(model, "daily", if_better_on="truth").id)
                except UnavailableError:
                    time.sleep(0.05)

    def prune(client):
        deleted = []
        while not stopping.wait(0.02):
            pruned = client.prune(older_than_days=0, keep=2)
            deleted += pruned.models + pruned.datasets
        return deleted

    draw = random.Random(0)
    with Client(victim.url, "", retry_seconds=120, on_warning=print) as client, ThreadPoolExecutor() as threads:
        client.health()
        working = [threads.submit(work, client) for work in (append, promote, prune)]
        try:
            for _ in range(KILLS):
                so_far = len(promoted)
                eventually(lambda so_far=so_far: len(promoted) > so_far + 1 or any(each.done() for each in working))
                time.sleep(draw.uniform(0, 0.3))
                victim.kill()
                victim.start()
        finally:
            stopping.set()
        days, _, deleted = (each.result() for each in working)

    rows = ok(witness.client.get("/datasets/growing/rows?limit=100000"))["rows"]
    assert [row["x"] for row in rows] == list(range(days + 1))
    assert history(witness.client, "daily") == history(witness.client, "candidate") == promoted[::-1]
    present = {each["id"] for kind in ("models", "datasets") for each in listed(witness.client, kind)}
    assert set(promoted[-2:]) <= present
    assert set(promoted) <= present | set(deleted)
    assert len(deleted) == len(set(deleted) - present)
    check_files_match_records(victim)
