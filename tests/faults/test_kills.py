"""`kill -9` at seeded random moments under a mixed load. TEST_KILLS sets how many."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from fitline.store.records import MAX_TRIES
from tests.api.helpers import eventually
from tests.faults import driving
from tests.faults.driving import ENDLESS, await_status, ended, listed, ok, slope_of, submit, upload

KILLS = int(os.environ.get("TEST_KILLS", "4"))
LARGE_ROWS = 150_000


class User:
    """Works on things of its own, and notes what was acknowledged. A request without an answer may go either way."""

    def __init__(self, number, url):
        self.random = random.Random(number)
        self.url = url
        self.name = f"user{number}"
        self.datasets, self.models, self.jobs = {}, {}, {}
        self.deleted, self.perhaps_deleted = set(), set()
        self.possible_holders = {None}
        self.acknowledged = []

    def work(self):
        with httpx.Client(base_url=self.url, timeout=120, trust_env=False) as client, suppress(httpx.TransportError):
            while True:
                step = self.random.choice(self._possible_steps())
                step(client)
                self.acknowledged.append(step.__name__)

    def _possible_steps(self):
        steps = [self.upload] if len(self.datasets) < 4 else []
        steps += [self.fit, self.fit, self.delete_dataset] if self.datasets else []
        steps += [self.move_name] if self.models else []
        return steps + [self.delete_model] * (len(self.models) // 2)

    def upload(self, client):
        slope, n_rows = self.random.randrange(1, 1000), self.random.choice([50] * 19 + [LARGE_ROWS])
        self.datasets[upload(client, slope, self.name, n_rows)] = (slope, n_rows)

    def fit(self, client):
        dataset = self.random.choice(list(self.datasets))
        job_id = submit(client, dataset=dataset, name=f"{self.name}-latest")
        self.jobs[job_id] = self.datasets[dataset][0]
        if self.random.random() < 0.8:
            self.models[ended(client, job_id)["model_id"]] = self.jobs[job_id]

    def move_name(self, client):
        model = self.random.choice(list(self.models))
        self.possible_holders.add(model)
        ok(client.put(f"/models/{model}/names/{self.name}"))
        self.possible_holders = {model}

    def delete_dataset(self, client):
        self._delete(client, self.datasets, "/datasets/{}")

    def delete_model(self, client):
        model = self._delete(client, self.models, "/models/{}?force=true")
        self.possible_holders.discard(model)

    def _delete(self, client, owned, path):
        victim = self.random.choice(list(owned))
        del owned[victim]
        self.perhaps_deleted.add(victim)
        if victim in self.possible_holders:
            self.possible_holders.add(None)
        ok(client.delete(path.format(victim)))
        self.deleted.add(victim)
        return victim

    def check(self, client, present):
        assert not self.deleted & present
        for dataset, (slope, n_rows) in self.datasets.items():
            last = ok(client.get(f"/datasets/{dataset}/rows?offset={n_rows - 1}"))["rows"]
            assert last == [{"x": n_rows - 1, "y": slope * (n_rows - 1)}]
        for model, slope in self.models.items():
            assert slope_of(client, model) == slope
        assert client.get(f"/models/{self.name}").json().get("id") in self.possible_holders


def acknowledged(users):
    return Counter(step for user in users for step in user.acknowledged)


def check_jobs(client, users):
    """Each accepted job has ended, and there is one model for each success and no other."""
    eventually(lambda: not listed(client, "jobs", status="queued") + listed(client, "jobs", status="running"))
    jobs = {job["id"]: job for job in listed(client, "jobs")}
    assert all(job_id in jobs for user in users for job_id in user.jobs)
    perhaps_deleted = set().union(*(user.perhaps_deleted for user in users))
    for job in jobs.values():
        if job["status"] != "succeeded":
            assert job["error"]["code"] == "dataset_deleted"
            assert job["spec"]["dataset"] in perhaps_deleted
    yielded = [job["model_id"] for job in jobs.values() if job["status"] == "succeeded"]
    assert len(yielded) == len(set(yielded))
    assert set(yielded) - perhaps_deleted <= {model["id"] for model in listed(client, "models")} <= set(yielded)
    return Counter(job["status"] for job in jobs.values())


def test_nothing_acknowledged_is_lost_and_nothing_half_written_stays(start_server):
    server, moments = start_server(), random.Random(0)
    client, users = server.client, [User(number, server.url) for number in range(3)]
    driving.train(client)
    left_behind = 0
    for kill in range(KILLS):
        with ThreadPoolExecutor(len(users)) as threads:
            working = [threads.submit(user.work) for user in users]
            # By the work done, not by the clock, so that a slow machine is killed amid as much as a fast one.
            goal = acknowledged(users).total() + moments.randrange(40)
            while acknowledged(users).total() < goal and not any(work.done() for work in working):
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 0.03))
            server.kill()
        for work in working:
            work.result()
        left_behind += len(driving.half_written(server))
        server.start()
        # Every third kill comes while the last one's jobs are being resumed; the others meet a warm worker.
        if kill % 3 != 1:
            ended(client, submit(client))
            eventually(lambda: not listed(client, "jobs", status="running"))
        present = {item["id"] for kind in ("datasets", "models") for item in listed(client, kind)}
        for user in users:
            user.check(client, present)

    endings = check_jobs(client, users)
    eventually(lambda: not driving.half_written(server) and len(list(server.data_dir.glob("scratch/*/"))) == 1)
    for kind in ("datasets", "models"):
        assert driving.stored_ids(server, kind) == {item["id"] for item in listed(client, kind)}
    assert all(ok(client.get(f"/datasets/{item['id']}/rows?limit=1"))["rows"] for item in listed(client, "datasets"))
    assert [line for line in server.log() if line["level"].lower() == "error"] == []
    assert acknowledged(users).total() > KILLS
    print(f"{KILLS} kills; acknowledged {dict(acknowledged(users))}; jobs {dict(endings)}; {left_behind} files swept")


def test_a_job_under_which_the_server_keeps_dying_fails_instead_of_looping(start_server):
    server = start_server()
    upload(server.client)
    job_id, started = submit(server.client, solver=ENDLESS), {None}
    for _ in range(MAX_TRIES):
        eventually(lambda: ok(server.client.get(f"/jobs/{job_id}"))["started_at"] not in started)
        started.add(ok(server.client.get(f"/jobs/{job_id}"))["started_at"])
        server.kill()
        server.start()
    assert ended(server.client, job_id)["error"]["code"] == "job_crashed"


def test_sigterm_closes_streams_and_puts_jobs_back_however_often(start_server):
    server = start_server()
    upload(server.client)
    job_id = submit(server.client, solver=ENDLESS)
    for _ in range(MAX_TRIES):
        await_status(server.client, job_id, "running")
        with server.client.stream("GET", f"/jobs/{job_id}/events") as stream:
            lines = stream.iter_lines()
            next(lines)
            assert server.stop() == 0
            list(lines)  # A stream that was cut, not closed, would raise.
        assert list(server.data_dir.glob("scratch/*/")) == []
        server.start()
    await_status(server.client, job_id, "running")
