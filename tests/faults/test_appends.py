"""Appends and counts of traffic, over replicas that race and die."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.api.helpers import eventually
from tests.faults.driving import ask, half_written, listed, ok, stored_ids, train, upload


def test_appends_that_race_over_replicas_and_a_kill_all_land_once(location, start_server):
    first = start_server(store=location or "")
    second = start_server(store=location or "", data_dir=first.data_dir)
    upload(first.client, name="log", n_rows=2)
    sent = itertools.count(100)
    acknowledged = []

    def keep_appending(servers):
        while len(acknowledged) < 40:
            value = next(sent)
            request = {"content": f"x,y\n{value},1\n", "headers": {"Idempotency-Key": f"row {value}"}}
            for server in itertools.cycle(servers):
                try:
                    ok(server.client.post("/datasets/log/rows", **request))
                except httpx.TransportError:
                    continue
                acknowledged.append(value)
                break

    with ThreadPoolExecutor(6) as pool:
        appending = [pool.submit(keep_appending, order) for order in [(first, second), (second, first)] * 3]
        eventually(lambda: len(acknowledged) >= 20 or any(each.done() for each in appending))
        first.kill()
        for each in appending:
            each.result()

    client = first.start().client
    stored = [row["x"] for row in ok(client.get("/datasets/log/rows?limit=1000"))["rows"]]
    assert sorted(stored) == [0, 1, *sorted(acknowledged)]
    datasets = {dataset["id"] for dataset in listed(client, "datasets")}
    assert len(datasets) == 1 + len(acknowledged)
    eventually(lambda: stored_ids(first, "datasets") == datasets and not half_written(first))


def test_traffic_adds_up_over_replicas_and_outlives_a_restart(location, start_server):
    first = start_server(store=location or "")
    second = start_server(store=location or "", data_dir=first.data_dir)
    train(first.client)
    for server, n_requests in ((first, 3), (second, 4)):
        for _ in range(n_requests):
            ok(ask(server.client))

    def n_rows():
        time.sleep(0.2)
        return ok(first.client.get("/models/slope/drift"))["n_rows"]

    eventually(lambda: n_rows() == 7)
    ok(ask(first.client))
    first.stop()
    first.start()
    assert n_rows() == 8
