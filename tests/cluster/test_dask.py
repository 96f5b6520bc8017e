"""Real Dask processes on loopback, started by the commands in the docs."""

import json
import os
import pickle
import re
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from importlib.metadata import version
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

from benchmarks.harness import free_port
from fitline.jobs.cluster import _work
from tests.api.helpers import eventually, fit, ok, refused
from tests.cluster.helpers import (
    answer,
    answer_of,
    assert_alike,
    post,
    post_fit,
    register,
    sales,
    upload_parquet,
    write,
    write_parts,
)
from tests.conftest import Server

PAGE = Path(__file__).parents[2] / "docs" / "large-data.md"
COMMANDS = re.findall(r"^\$ (.*)$", PAGE.read_text(), re.MULTILINE)


def documented(words):
    (command,) = (command for command in COMMANDS if words in command)
    return command


class Cluster:
    def __init__(self, folder, root):
        self.folder, self.root, self.port = folder, root, free_port()
        self.running = []

    def words(self, command):
        return shlex.split(re.sub(r"/data\b", str(self.root), command.replace("8786", str(self.port))))

    def start(self, role):
        program, *arguments = self.words(documented(f"dask {role}"))
        with (self.folder / f"{role}.log").open("ab") as log:
            command = [Path(sys.executable).with_name(program), *arguments]
            env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)}
            self.running.append(subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True))
        return self.running[-1]

    def kill(self, process):
        self.running.remove(process)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def start_scheduler(self):
        self.scheduler = self.start("scheduler")
        eventually(self.listens, 60)

    def start_worker(self):
        log = self.folder / "worker.log"
        joined = log.read_text().count("Registered to") if log.exists() else 0
        self.start("worker")
        eventually(lambda: log.read_text().count("Registered to") > joined, 60)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def workers(self):
        return [process for process in self.running if process is not self.scheduler]

    def close(self):
        for process in list(self.running):
            self.kill(process)


@pytest.fixture(scope="module")
def cluster(root, tmp_path_factory):
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(tmp_path_factory.mktemp("dask"), root)))
        *variables, program, action = cluster.words(documented("FITLINE_DASK_SCHEDULER"))
        assert (program, action) == ("fitline", "serve")
        settings = dict(variable.removeprefix("FITLINE_").split("=") for variable in variables)
        cluster.server = stack.enter_context(closing(Server(cluster.folder, **settings))).start()
        yield cluster


@pytest.fixture
def client(cluster):
    """The service, once its cluster has a scheduler and a worker, whatever the last test did to them."""
    if not cluster.listens():
        cluster.close()
        cluster.start_scheduler()
    if not cluster.workers:
        cluster.start_worker()
    return cluster.server.client


@pytest.fixture(scope="module")
def files(root):
    return write_parts(root / "sales", sales(), 6)


def job(client, started):
    return ok(client.get(f"/jobs/{started['id']}"))


def wait_for_message(client, started):
    """That of the running job. One in the queue has a message too, and has not yet met the cluster."""
    return eventually(lambda: (found := job(client, started))["status"] == "running" and found["progress"]["message"])


def test_the_documented_calls_work_with_everything_on_loopback(cluster, client, files):
    for route in ("/datasets/external", "/fit"):
        _, url, _, body = cluster.words(documented(f"8000{route}"))
        assert client.post(url.removeprefix("localhost:8000"), json=json.loads(body)).is_success
    assert ok(client.get("/models/sales"))["dataset_id"] == ok(client.get("/datasets/sales"))["id"]
    tops = [psutil.Process(process.pid) for process in cluster.running]
    sockets = [each for top in tops for process in (top, *top.children()) for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    loaded = [mapping.path for mapping in psutil.Process(cluster.server.process.pid).memory_maps()]
    assert not [path for path in loaded if re.search("llvmlite|tornado|msgpack/|_parquet", path)]


@pytest.mark.parametrize("family", ["huber", "quantile"])
def test_fits_that_keep_numbers_for_each_row_read_the_files_themselves(client, files, family):
    spec = {"features": ["area", "age", "city"], "family": family, "covariance": {"type": "HC1"}}
    uploaded = upload_parquet(client, sales())
    assert_alike(answer(client, register(client, files), **spec), answer(client, uploaded, **spec))


def test_absorbing_is_refused_before_a_job_is_queued_and_works_without_a_cluster(client, service, files):
    request = {"formula": "price ~ area | city + street"}
    problem = client.post("/fit", json={"dataset": register(client, files)["id"], **request}).json()
    assert (problem["code"], "Dask" in problem["detail"]) == ("invalid_absorb", True)
    job = ok(service.post("/fit?wait=60", json={"dataset": register(service, files)["id"], **request}))
    assert job["status"] == "succeeded"


def test_every_kind_of_fit_equals_the_one_without_a_cluster(client, service, files):
    remote, local = register(client, files), register(service, files)
    assert (remote["columns"], remote["warnings"]) == (local["columns"], [])
    for spec in [
        {"features": ["poly(area, 2)", "age:city", "C(street)"], "validation": {"fraction": 0.2}},
        {"weights": {"column": "weight"}, "covariance": {"type": "HC3"}, "missing": "impute"},
        {"weights": {"column": "weight", "kind": "frequency"}, "covariance": {"type": "cluster", "column": "street"}},
        {"penalty": {"alpha": "cv", "l1_ratio": 0.5}, "validation": {"folds": 3}},
        {"solver": {"method": "gd"}, "validation": {"fold_column": "weight"}},
        {
            "target": "price ~ area * city",
            "where": "city != 'Oslo' and age > -1",
            "validation": {"last": 0.2, "by": "street"},
        },
        {"target": "price ~ age + city + offset(log(area))", "family": "poisson", "covariance": {"type": "HC1"}},
        {"target": "I(price > 250) ~ age + city", "family": "binomial", "penalty": {"alpha": 0.01}},
        {
            "features": [
                "ns(area, 4)",
                "I(age / area * (city == 'Oslo'))",
                "C(city, ref='Oslo', min=30)",
                "fourier(street, 7, 1)",
            ]
        },
        {"solver": {"method": "gd", "optimizer": "adam", "epochs": 3, "batch_size": 500}},
    ]:
        assert_alike(answer(client, remote, **spec), answer(service, local, **spec))
    diagnostics = [
        ok(each.get(f"/models/{fit(each, dataset['id'])}/diagnostics"))
        for each, dataset in ((client, remote), (service, local))
    ]
    assert_alike(*diagnostics)


def test_uploaded_and_external_datasets_validate_each_other(client, files):
    external, uploaded = register(client, files), upload_parquet(client, sales())
    assert_alike(
        answer(client, external, validation={"dataset": uploaded["id"]}),
        answer(client, uploaded, validation={"dataset": external["id"]}),
    )


def test_the_service_reads_none_of_the_files(cluster, client, folder):
    # With a date, a sample of the rows is also read, to look for autocorrelation.
    write_parts(folder, sales(400_000).append_column("sold", pa.array(range(400_000), pa.timestamp("s"))), 4)
    size = sum(path.stat().st_size for path in folder.iterdir())

    def bytes_read():
        return sum(child.io_counters().read_chars for child in psutil.Process(cluster.server.process.pid).children())

    answer(client, register(client, folder))
    before = bytes_read()
    assert answer(client, register(client, folder))["n_rows"] > 380_000
    assert bytes_read() - before < size / 20


def test_a_worker_names_a_file_that_has_changed(client, folder):
    dataset = register(client, write_parts(folder, sales(), 3))
    write(folder / "part-2.parquet", sales(10))
    refused(post_fit(client, dataset), 409, "files_changed", "part-2.parquet")


def test_a_job_outlives_its_workers_waiting_visibly_and_can_be_cancelled(cluster, client, service, folder):
    dataset, uploaded = register(client, write_parts(folder, sales(), 40)), upload_parquet(client, sales())
    started = ok(post_fit(client, dataset, wait=0), 202)
    eventually(lambda: job(client, started)["progress"]["fraction"] > 0)
    for worker in cluster.workers:
        cluster.kill(worker)
    assert "Waiting for a worker" in wait_for_message(client, started)
    assert 0 < job(client, started)["progress"]["fraction"] < 1

    second = ok(post_fit(client, dataset, wait=0), 202)
    wait_for_message(client, second)
    assert ok(client.post(f"/jobs/{second['id']}/cancel"))["status"] == "cancelled"
    assert ok(post_fit(client, uploaded))["status"] == "succeeded"

    cluster.start_worker()
    ended = ok(client.get(f"/jobs/{started['id']}?wait=100"))
    assert (ended["status"], ended["progress"]["message"]) == ("succeeded", None)
    assert_alike(answer_of(client, ended["model_id"]), answer(service, register(service, folder)))


def test_a_scheduler_that_goes_away_or_is_unreachable_fails_the_job(cluster, client, files, folder):
    dataset = register(client, files)
    for worker in cluster.workers:
        cluster.kill(worker)
    started = ok(post_fit(client, dataset, wait=0), 202)
    wait_for_message(client, started)
    cluster.kill(cluster.scheduler)
    error = ok(client.get(f"/jobs/{started['id']}?wait=100"))["error"]
    assert error["code"] == "cluster_unavailable"
    assert "gone away" in error["detail"]

    with (folder / "large.parquet").open("wb") as sparse:
        sparse.truncate(300 << 20)
    with ThreadPoolExecutor() as at_once:
        fitted, small, large = (
            at_once.submit(post_fit, client, dataset),
            at_once.submit(register, client, files),
            at_once.submit(post, client, folder),
        )
    refused(fitted.result(), 503, f"127.0.0.1:{cluster.port}", "cannot be reached")
    refused(large.result(), 503, "cannot be reached")
    assert [warning["code"] for warning in small.result()["warnings"]] == ["cluster_unavailable"]


def test_a_worker_with_another_release_refuses_the_work():
    task, partition = pickle.dumps(abs), pickle.dumps(-1)
    assert pickle.loads(_work(version("fitline"), task, partition)) == 1
    assert "need fitline 0.0.0 installed" in pickle.loads(_work("0.0.0", task, partition)).detail
