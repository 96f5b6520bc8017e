"""Small requests that ask for much. Each is served or refused in bounded memory, while single predictions flow."""

import gzip
import io
import json
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.api.helpers import (
    HOUSES_CSV,
    ITS_PRICE,
    ONE_HOUSE,
    eventually,
    fit,
    generate,
    ok,
    refused,
    unfinished_post,
)
from tests.api.test_predictions import ARROW, as_arrow
from tests.conftest import Server
from tests.faults.test_mishaps import small_disk  # noqa: F401

MIB = 1 << 20
FULL_ROW = {f"x{number}": 0.5 for number in range(1, 701)}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    limits = {"max_queue_seconds": 1, "max_answer_bytes": 256 * MIB, "max_buffered_bytes": 60 * MIB}
    with closing(Server(tmp_path_factory.mktemp("cost"), request_processes=1, **limits)) as server:
        client = server.start().client
        fit(client, name="prices")
        fit(client, generate(client, n_rows=800, n_features=700), "y", name="wide", missing="impute")
        yield server


def sparse(n_rows):
    return json.dumps([FULL_ROW, *[{}] * n_rows], separators=(",", ":")).encode()


def houses_as_parquet(n_rows):
    file = io.BytesIO()
    parquet.write_table(pa.table({"area": np.full(n_rows, 120.0), "rooms": np.full(n_rows, 4.0)}), file)
    return file.getvalue()


def workers(server):
    return psutil.Process(server.process.pid).children()


@contextmanager
def unharmed(server, workers_mib=1000):
    """Under the block the server stays small and answers single predictions. The caps only tell bounded from not."""
    main, done = psutil.Process(server.process.pid), threading.Event()

    def memory():
        with suppress(psutil.NoSuchProcess):
            return main.memory_info().rss, sum(worker.memory_info().rss for worker in workers(server))
        return 0, 0

    def watch():
        readings = []
        while not readings or not done.wait(0.01):
            started = time.monotonic()
            answer = ok(server.client.post("/models/prices/predict", json=ONE_HOUSE))
            assert answer["predictions"] == pytest.approx([ITS_PRICE])
            readings.append((time.monotonic() - started, *memory()))
        return np.max(readings, axis=0)

    before = memory()
    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            yield
        finally:
            done.set()
    seconds, in_server, in_workers = watching.result()
    assert seconds < 2
    assert in_server - before[0] < 250 * MIB
    assert in_workers - before[1] < workers_mib * MIB


def test_sparse_rows_leave_the_loop_and_the_server_even_after_quick_bodies_of_their_size(own):
    for _ in range(4):
        ok(own.client.post("/models/wide/predict", json=[FULL_ROW] * 7))
    with unharmed(own):
        predictions = ok(own.client.post("/models/wide/predict", content=sparse(12_000)))["predictions"]
    assert predictions[:2] == ok(own.client.post("/models/wide/predict", content=sparse(1)))["predictions"]
    assert predictions[1:] == predictions[1:2] * 12_000


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("/models/wide/predict", "JSON"),
        ("/models/wide/predict", "lines"),
        ("/models/wide/predict", "gzip"),
        ("/models/wide/metrics", "JSON"),
        ("/datasets", "JSON"),
        ("/datasets", "lines"),
    ],
)
def test_a_megabyte_of_sparse_rows_is_refused(own, path, form):
    bodies = {
        "JSON": sparse(330_000),
        "lines": json.dumps(FULL_ROW).encode() + b"\n{}" * 330_000,
        "gzip": gzip.compress(sparse(330_000)),
    }
    with unharmed(own, workers_mib=400):
        refused(own.client.post(path, content=bodies[form]), 413, "FITLINE_MAX_ABSENT_CELLS")


def test_an_answer_is_limited_before_it_is_computed(own):
    body = houses_as_parquet(4_000_000)
    with unharmed(own):
        response = own.client.post("/models/prices/predict?explain=true", content=body)
    refused(response, 413, "FITLINE_MAX_ANSWER_BYTES", "at most 3,355,443 rows", "binary")


def test_every_answer_is_limited_by_the_bytes_of_its_own_form(start_server):
    client = start_server("--store", "memory", max_answer_bytes=1000).client
    model, rows = fit(client), ONE_HOUSE["rows"] * 100
    refused(client.post(f"/models/{model}/predict", json=rows), 413, "FITLINE_MAX_ANSWER_BYTES")
    assert client.post(f"/models/{model}/predict", json=rows, headers={"Accept": ARROW}).is_success
    request = {"inputs": [{"name": "x", "shape": [100, 2], "datatype": "FP64", "data": [120, 4] * 100}]}
    assert "FITLINE_MAX_ANSWER_BYTES" in client.post(f"/v2/models/{model}/infer", json=request).json()["error"]
    request["parameters"] = {"binary_data_output": True}
    assert client.post(f"/v2/models/{model}/infer", json=request).is_success
    refused(client.get(f"/datasets/{generate(client)}/rows"), 413, "FITLINE_MAX_ANSWER_BYTES")


def test_unread_answers_share_one_bound_and_leave_room_for_smaller_ones(own):
    path, body = "/models/prices/predict?explain=true", houses_as_parquet(400_000)
    with unharmed(own), ExitStack() as stalled:
        statuses = []
        for _ in range(10):
            connection = stalled.enter_context(unfinished_post(own, path, len(body), body))
            statuses.append(int(connection.recv(12, socket.MSG_WAITALL)[9:]))
        assert statuses == sorted(statuses)
        assert set(statuses) == {200, 429}
        response = own.client.post(path, content=body)
        refused(response, 429, "FITLINE_MAX_BUFFERED_BYTES")
        assert int(response.headers["retry-after"]) > 0
        assert len(ok(own.client.post(path, content=houses_as_parquet(50_000)))["predictions"]) == 50_000
    eventually(lambda: own.client.post(path, content=body).is_success)


@pytest.mark.parametrize("path", ["/models/prices/predict", "/fit"])
def test_unfinished_bodies_share_the_bound_on_buffers(own, path):
    with unharmed(own), ExitStack() as stalled:
        senders = [stalled.enter_context(unfinished_post(own, path, MIB, bytes(MIB - 1))) for _ in range(80)]
        answered = select.select(senders, [], [], 30)[0]
        assert answered[0].recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 429"
    eventually(lambda: own.client.post("/models/prices/predict", content=HOUSES_CSV + "1,2,3\n" * MIB).is_success)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"features": [1] * 100_000}, "features.0"), (dict.fromkeys(range(50_000), 1), "50,002 fields")],
)
def test_options_that_are_wrong_in_very_many_places_are_refused_at_the_first(own, options, words):
    with unharmed(own):
        response = own.client.post("/fit", json={"dataset": "any", "target": "y", **options})
    refused(response, 422, words)
    assert " more" not in response.json()["detail"]


@contextmanager
def long_upload(server):
    """A small file of very many rows, for as long as the block lasts. Gives the process that reads it."""
    file = io.BytesIO()
    texts = pa.table({"amount": pa.array(["$1,234.50", "$7.25"] * 500_000)})
    with parquet.ParquetWriter(file, texts.schema, compression="zstd") as writer:
        for _ in range(20):
            writer.write_table(texts)
    with unfinished_post(server, "/datasets", file.tell(), file.getvalue()):
        eventually(lambda: len(list(server.data_dir.glob("scratch/*/" + "?" * 16))) == 2 and is_reading(server))
        worker = is_reading(server)
        worker.suspend()  # So that it lasts on any machine.
        yield worker


def is_reading(server):
    for worker in workers(server):
        if any("/scratch/" in mapping.path for mapping in worker.memory_maps()):
            return worker
    return None


def test_beside_a_long_upload_small_work_passes_large_work_is_told_why_and_leaving_stops_it(own):
    with unharmed(own), long_upload(own) as worker:
        ok(own.client.post("/datasets", content=HOUSES_CSV), 201)
        assert ok(own.client.post("/datasets", content=houses_as_parquet(1_000_000)), 201)["n_rows"] == 1_000_000
        ok(own.client.post("/models/prices/predict", content=houses_as_parquet(10)))
        response = own.client.post("/datasets", content=houses_as_parquet(10_000_000))
        refused(response, 429, "FITLINE_MAX_QUEUE_SECONDS", "FITLINE_REQUEST_PROCESSES")
        assert int(response.headers["retry-after"]) > 0
    eventually(lambda: not worker.is_running())


def test_sparse_requests_whose_clients_have_left_do_not_delay_stopping(start_server):
    server = start_server()
    fit(server.client, generate(server.client, n_rows=800, n_features=700), "y", name="wide", missing="impute")
    body = sparse(12_000)
    with ExitStack() as clients:
        for _ in range(30):
            clients.enter_context(unfinished_post(server, "/models/wide/predict", len(body), body))
        eventually(lambda: len(workers(server)) > 1)
    started = time.monotonic()
    assert server.stop() == 0
    assert time.monotonic() - started < 5
    assert [line["status"] for line in server.log() if line.get("path") == "/models/wide/predict"].count(499) > 20


@pytest.mark.parametrize("free_mib", [0, 7])
def test_batches_and_exports_need_no_disk(small_disk, start_server, free_mib):  # noqa: F811
    client = start_server(data_dir=small_disk / "data", max_buffered_bytes=40 * MIB).client
    path = f"/models/{fit(client)}"
    exports = [f"{path}/export?format={form}" for form in ("json", "sql")]
    exported = [client.get(export).content for export in exports]
    with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    with (small_disk / "filler").open("r+b") as filler:
        filler.truncate(filler.seek(0, io.SEEK_END) - free_mib * MIB)

    rows = np.random.default_rng(0).uniform(0, 200, (1_000_000, 2))
    body = as_arrow({"area": rows[:, 0], "rooms": rows[:, 1]})
    for _ in range(2):
        answer = client.post(f"{path}/predict", content=body, headers={"Accept": ARROW})
        np.testing.assert_allclose(pa.ipc.open_stream(answer.content).read_all()["prediction"], 10 + rows @ [2, 5])
    assert ok(client.post(f"{path}/metrics", content=HOUSES_CSV + "110,50,2\n" * 200_000))["n"] == 200_006
    assert [client.get(export).content for export in exports] == exported
    refused(client.post(f"{path}/predict", content=bytes(30 * MIB)), 507, "disk is full", "FITLINE_MAX_BUFFERED_BYTES")
    cut_short = gzip.compress(b"area,rooms\n" + b"50,2\n" * 400_000)[:-8]
    refused(client.post(f"{path}/predict", content=cut_short, headers={"Content-Encoding": "gzip"}), 422, "cut short")


def test_what_worker_processes_import_needs_no_web_framework():
    modules = "fitline.api.tasks, fitline.api.codecs.table, fitline.api.codecs.tensor, fitline.schemas.requests"
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True)
    assert {"fastapi", "starlette"}.isdisjoint(loaded.split())
