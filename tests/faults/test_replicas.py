"""Several workers and PostgreSQL replicas, started by the commands in the manual."""

import json
import re
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from string import Template

import httpx
import psutil
import pytest

from tests.api.helpers import eventually
from tests.conftest import FITLINE, Server, environment
from tests.faults.driving import (
    CSV,
    ENDLESS,
    ask,
    await_status,
    documented,
    ended,
    half_written,
    line,
    listed,
    ok,
    refusal,
    slope_of,
    stored_ids,
    submit,
    train,
    upload,
)


@pytest.fixture
def replicas(postgres, tmp_path):
    """Two on one new database and folder, not yet started."""
    shared = {"FITLINE_STORE": postgres.new_database(), "FITLINE_DATA_DIR": tmp_path / "data"}
    with ExitStack() as stack:
        servers = []
        for number, command in enumerate(documented("Replicas on PostgreSQL")):
            arguments = shlex.split(Template(re.sub(r"--port \d+", "--port 0", command)).substitute(shared))[2:]
            (folder := tmp_path / str(number)).mkdir()
            servers.append(stack.enter_context(closing(Server(folder, *arguments, data_dir=tmp_path / "data"))))
        yield servers


def start_together(servers):
    with ThreadPoolExecutor() as threads:
        return [server.client for server in threads.map(Server.start, servers)]


def check_agreement(here, there):
    old = train(here, slope=2)
    assert slope_of(there, old) == slope_of(there) == 2
    train(there, slope=3)
    assert slope_of(there) == 3
    eventually(lambda: slope_of(here) == 3)
    ok(here.put(f"/models/{old}/names/slope"))
    eventually(lambda: slope_of(there) == 2)
    ok(here.delete(f"/models/{old}?force=true"))
    eventually(lambda: ask(there).status_code == ask(there, old).status_code == 404)

    for submitter, other in [(here, there), (there, here)]:
        job_id = submit(submitter, solver=ENDLESS)
        with other.stream("GET", f"/jobs/{job_id}/events") as stream:
            events = (json.loads(text[5:]) for text in stream.iter_lines() if text.startswith("data:"))
            next(event for event in events if event["progress"]["epoch"])
            ok(submitter.post(f"/jobs/{job_id}/cancel"))
            assert list(events)[-1]["status"] == "cancelled"


def test_replicas_that_start_together_agree(replicas):
    check_agreement(*start_together(replicas))


def test_a_cancellation_stops_the_fit_on_another_replica(replicas):
    owner = replicas[0].start()
    upload(owner.client)
    job_id = submit(owner.client, solver=ENDLESS)
    (worker,) = eventually(psutil.Process(owner.process.pid).children)
    ok(replicas[1].start().client.post(f"/jobs/{job_id}/cancel"))
    eventually(lambda: not worker.is_running())


def test_two_workers_agree_and_count_together(start_server):
    (command,) = documented("Several workers")
    server = start_server(*command.split()[2:])
    workers = psutil.Process(server.process.pid).children()

    def worker_of(client):
        port = client.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")[1]
        return next(each for each in workers if any(c.raddr and c.raddr.port == port for c in each.net_connections()))

    eventually(lambda: sum("url" in entry for entry in server.log()) == 2)
    # Each connection stays with one worker. While the first is paused, only the other can accept.
    limits = httpx.Limits(keepalive_expiry=70)
    options = {"base_url": server.url, "timeout": 120, "trust_env": False, "limits": limits}
    with httpx.Client(**options) as here, httpx.Client(**options) as there:
        first = worker_of(here)
        first.suspend()
        assert worker_of(there) != first
        first.resume()
        train(here, name="counted")
        for client in (here, there, there):
            slope_of(client, "counted")
        eventually(lambda: all("fitline_rows_predicted_total 3.0" in c.get("/metrics").text for c in (here, there)))
        check_agreement(here, there)
    assert server.stop() == 0


def test_workers_cannot_share_the_memory_store():
    command = [*FITLINE, "serve", "--store", "memory", "--workers", "2"]
    result = subprocess.run(command, env=environment(port=0), capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "memory" in result.stderr


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_a_lost_replicas_job_is_taken_over_and_yields_one_model(replicas, fate):
    owner = replicas[0].start()
    upload(owner.client)
    job_id = submit(owner.client, name="slope")
    # Its worker takes far longer to start than this.
    eventually(psutil.Process(owner.process.pid).children)
    owner.process.send_signal(fate)
    try:
        heir = replicas[1].start()
        assert ok(heir.client.get(f"/jobs/{job_id}"))["status"] != "succeeded"
        model = ended(heir.client, job_id)["model_id"]
    finally:
        owner.process.send_signal(signal.SIGCONT)
    if fate == signal.SIGSTOP:
        assert ended(owner.client, job_id)["model_id"] == ok(ask(owner.client))["model_id"] == model
        assert owner.stop() == 0
    eventually(lambda: not half_written(heir))
    assert stored_ids(heir, "models") == {item["id"] for item in listed(heir.client, "models")} == {model}


def test_replicas_ride_out_a_database_outage(replicas, postgres):
    clients = here, there = start_together(replicas)
    model = train(here)
    slope_of(there)
    solver = {**ENDLESS, "epochs": 300_000}
    job_id = submit(here, solver=solver)
    await_status(here, job_id, "running")
    assert slope_of(here) == 2
    with postgres.stopped():
        for client in clients:
            eventually(lambda client=client: ok(client.get("/readyz"))["status"] == "degraded")
            assert slope_of(client) == slope_of(client, model) == 2
            assert ok(client.post("/models/slope/predict?interval=confidence", json=[{"x": 1}]))["upper"]
            for response in (
                client.post("/datasets", content=line(3), headers=CSV),
                client.post("/fit", json={"dataset": "line", "target": "y"}),
                client.delete("/models/slope"),
            ):
                assert refusal(response) == (503, "store_unavailable"), response.request
        eventually(lambda: len(stored_ids(replicas[0], "models")) == 2)
    for client in clients:
        eventually(lambda client=client: ok(client.get("/readyz"))["status"] == "ok")
    both = {model, ended(there, job_id)["model_id"]}
    eventually(lambda: stored_ids(replicas[0], "models") == both)
    assert slope_of(here, train(there, slope=4)) == 4


def test_sigterm_is_obeyed_while_the_database_hangs(replicas, postgres):
    server = replicas[0].start()
    upload(server.client)
    await_status(server.client, submit(server.client, solver=ENDLESS), "running")
    with postgres.frozen():
        assert refusal(server.client.get("/jobs")) == (503, "store_unavailable")
        assert server.stop() == 0
