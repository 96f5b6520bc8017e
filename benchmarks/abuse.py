"""The slowest single prediction beside a client that asks for too much, and what becomes of that client."""

import io
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import orjson
import pyarrow as pa
from pyarrow import parquet

from benchmarks.data import as_csv, as_table, fit_synthetic, linear, synthetic
from benchmarks.harness import (
    MIB,
    Server,
    figure,
    free_port,
    launch,
    options,
    picked,
    print_table,
    scaled,
    serve,
    spread,
)
from benchmarks.load import drive
from benchmarks.many_models import add_copies
from benchmarks.serving import prediction_request
from tests.store.postgres import Postgres

LIMIT_MS = 50
SINGLE = prediction_request("rows", linear(1, 10)[0])
FULL_ROW = {f"x{number}": 0.5 for number in range(1, 701)}
ENDLESS = {"method": "gd", "optimizer": "adam", "batch_size": 1, "epochs": 10_000_000, "tolerance": 0}


class CannotRunError(Exception):
    """This machine lacks what a scene needs."""


@dataclass
class Scene:
    """A server that is set up, and the abuse, which returns what became of it."""

    server: Server
    abuse: Callable[[], str]


@contextmanager
def serving(*flags: object, data_dir: Path | None = None, env: dict[str, str] | None = None) -> Iterator[Server]:
    with serve(*flags, data_dir=data_dir, env=env) as server:
        fit_synthetic(server, name="bench")
        yield server


def tally(statuses: Iterable[object]) -> str:
    return ", ".join(f"{count:,} × {status}" for status, count in Counter(statuses).items())


def post_together(server: Server, path: str, bodies: list[bytes]) -> str:
    with ThreadPoolExecutor(len(bodies)) as clients:
        return tally(clients.map(lambda body: server.client.post(path, content=body).status_code, bodies))


def connect(server: Server) -> socket.socket:
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=120)


def begin_post(server: Server, path: str, body: bytes) -> socket.socket:
    """A client that has sent its request, and reads only what its caller does."""
    connection = connect(server)
    connection.sendall(
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
    )
    return connection


def status_on(connection: socket.socket) -> str:
    with suppress(ConnectionError):
        return connection.recv(12, socket.MSG_WAITALL)[9:].decode() or "closed"
    return "closed"


def timed(what: str, request: Callable[[], httpx.Response]) -> str:
    response = request()
    return f"{what}: {response.status_code} in {figure(1000 * response.elapsed.total_seconds())} ms"


def constant_parquet(n_rows: int, names: Iterable[str], value: object = 0.5) -> bytes:
    file = io.BytesIO()
    parquet.write_table(pa.table(dict.fromkeys(names, pa.repeat(value, n_rows))), file, compression="zstd")
    return file.getvalue()


def sparse(n_rows: int) -> bytes:
    return orjson.dumps([FULL_ROW, *[{}] * n_rows])


@contextmanager
def nothing(_: Namespace) -> Iterator[Scene]:
    def rest() -> str:
        time.sleep(2)
        return ""

    with serving() as server:
        yield Scene(server, rest)


@contextmanager
def sparse_rows(_: Namespace) -> Iterator[Scene]:
    with serving() as server:
        fit_synthetic(server, 800, 700, name="wide", missing="impute")
        bodies = [sparse(12_000)] * 4 + [sparse(330_000)] * 2
        yield Scene(server, partial(post_together, server, "/models/wide/predict", bodies))


@contextmanager
def sparse_after_quick(_: Namespace) -> Iterator[Scene]:
    with serving() as server:
        fit_synthetic(server, 800, 700, name="wide", missing="impute")
        bodies = [orjson.dumps([FULL_ROW] * 10)] * 5 + [sparse(12_000)]
        post = partial(server.client.post, "/models/wide/predict")
        yield Scene(server, lambda: tally(post(content=body).status_code for body in bodies))


@contextmanager
def huge_heads(_: Namespace) -> Iterator[Scene]:
    def send(start: bytes, end: bytes) -> str:
        with connect(server) as connection:
            with suppress(ConnectionError):
                for chunk in (start, *[b"a" * MIB] * 50, end):
                    connection.sendall(chunk)
            return status_on(connection)

    heads = [
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Long: ", b"\r\n\r\n"),
        (b"GET /healthz?", b" HTTP/1.1\r\nHost: localhost\r\n\r\n"),
    ]
    with serving() as server:
        yield Scene(server, lambda: tally(send(*head) for head in heads))


@contextmanager
def idle_sockets(_: Namespace) -> Iterator[Scene]:
    def crowd() -> str:
        with ExitStack() as sockets:
            for _ in range(1100):
                sockets.enter_context(connect(server))
            time.sleep(1)
            try:
                post = partial(httpx.post, server.url + SINGLE.path, content=SINGLE.body, timeout=20, trust_env=False)
                return timed("a new client", post)
            except httpx.TransportError:
                return "**a new client gets no answer**"

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    port = free_port()
    limited = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", Path(sys.executable).with_name("fitline")]
    with (
        tempfile.TemporaryDirectory() as folder,
        launch([*limited, "serve", "--port", port, "--data-dir", folder], port, "/readyz") as server,
    ):
        fit_synthetic(server, name="bench")
        yield Scene(server, crowd)


@contextmanager
def large_answers(given: Namespace) -> Iterator[Scene]:
    def ask_and_stall() -> str:
        with ExitStack() as readers:
            return tally([status_on(readers.enter_context(begin_post(server, path, body))) for body in bodies])

    path = "/models/bench/predict?explain=true"
    names = list(FULL_ROW)[:10]
    bodies = [constant_parquet(2_000_000, names), *[constant_parquet(scaled(given, 1_000_000), names)] * 5]
    with serving() as server:
        yield Scene(server, ask_and_stall)


@contextmanager
def wide_listing(given: Namespace) -> Iterator[Scene]:
    with tempfile.TemporaryDirectory() as folder, serving(data_dir=Path(folder)) as server:
        wide = fit_synthetic(server, 100, 2000, penalty={"alpha": 1})
        add_copies(server, wide, scaled(given, 300), Path(folder))
        yield Scene(server, partial(timed, "the list", partial(server.client.get, "/models?limit=1000")))


@contextmanager
def wide_fit(given: Namespace) -> Iterator[Scene]:
    def fit() -> str:
        answer = server.client.post("/fit?wait=600", json={"dataset": dataset, "target": "y", "features": ["level"]})
        return f"{answer.status_code}, {answer.json().get('code') or answer.json()['status']}"

    levels = [f"level {at % scaled(given, 3000)}" for at in range(30_000)]
    with serving(env={"FITLINE_MAX_FIT_BYTES": "600000000"}) as server:
        dataset = server.upload({"level": levels, "y": np.random.default_rng(0).standard_normal(len(levels))})
        yield Scene(server, fit)


@contextmanager
def long_uploads(given: Namespace) -> Iterator[Scene]:
    def upload() -> str:
        with begin_post(server, "/datasets", long), begin_post(server, "/datasets", long):
            time.sleep(2)
            return timed("a 4 MB upload", partial(server.client.post, "/datasets", content=short))

    long = constant_parquet(scaled(given, 10_000_000), list(FULL_ROW)[:10], "$1,234.50")
    short = as_csv(as_table(*linear(20_000, 10)))
    with serving() as server:
        yield Scene(server, upload)


@contextmanager
def long_descents(_: Namespace) -> Iterator[Scene]:
    def descend() -> str:
        jobs = [server.call("POST", "/fit", json=request | {"solver": ENDLESS}).json()["id"] for _ in range(2)]
        time.sleep(2)
        outcome = timed("a short fit", partial(server.client.post, "/fit?wait=20", json=request))
        for job in jobs:
            server.call("POST", f"/jobs/{job}/cancel")
        return outcome

    with serving() as server:
        request = {"dataset": synthetic(server, 1000, 10), "target": "y"}
        yield Scene(server, descend)


@contextmanager
def full_disk(_: Namespace) -> Iterator[Scene]:
    def carry_on() -> str:
        responses = {
            "a batch": server.client.post(SINGLE.path, content=batch),
            "an export": server.client.get("/models/bench/export"),
        }
        return "; ".join(f"{what}: {response.status_code}" for what, response in responses.items())

    batch = prediction_request("arrow", linear(200_000, 10)[0]).body
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", folder]
        if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
            raise CannotRunError("mounting a small disk needs root on Linux")
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        server = stack.enter_context(serving(data_dir=Path(folder, "data")))
        with suppress(OSError), Path(folder, "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        yield Scene(server, carry_on)


@contextmanager
def stopped_database(given: Namespace) -> Iterator[Scene]:
    def ask_each() -> str:
        return tally(
            server.client.post(f"/models/{model}/predict", content=SINGLE.body).status_code for model in models
        )

    def ask_each_without_it() -> str:
        with postgres.stopped():
            return ask_each()

    if not shutil.which("initdb") and not any(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        raise CannotRunError("PostgreSQL is not installed")
    with closing(Postgres()) as postgres, tempfile.TemporaryDirectory() as folder:
        postgres.start()
        url = postgres.new_database()
        with serving("--store", url, data_dir=Path(folder)) as server:
            models = add_copies(server, "bench", scaled(given, 2000), Path(folder), url)
            ask_each()
            yield Scene(server, ask_each_without_it)


SCENES: dict[str, Callable[[Namespace], AbstractContextManager[Scene]]] = {
    "nothing else": nothing,
    "six bodies of empty rows, up to 1 MB, for 700 inputs": sparse_rows,
    "quick 70 kB bodies, then one of empty rows": sparse_after_quick,
    "50 MB of headers, and of URL": huge_heads,
    "1,100 silent sockets, with 1,024 descriptors": idle_sockets,
    "explanations of a tiny Parquet body, and five that are never read": large_answers,
    "a list of 301 models of 2,000 coefficients": wide_listing,
    "a fit of 3,000 levels, limited to 600 MB": wide_fit,
    "two tiny Parquet uploads of 10M rows": long_uploads,
    "two endless descents": long_descents,
    "a full disk": full_disk,
    "2,000 models, with PostgreSQL stopped": stopped_database,
}


def measure(scene: Scene, repeats: int) -> list[str]:
    server, outcomes, growths = scene.server, [], []

    def abuse() -> None:
        before = server.memory()
        growths.append(server.peak_memory(lambda: outcomes.append(scene.abuse())) - before)

    for _ in range(5):
        SINGLE.send(server)
    loads = [drive(server, SINGLE, abuse, connections=1, pause_ms=2) for _ in range(repeats)]
    stalls = [load.longest_ms for load in loads]
    n_errors = sum(load.errors for load in loads)
    result = f"**{n_errors:,} failed**" if n_errors else "met" if max(stalls) < LIMIT_MS else "**missed**"
    return [spread(stalls, " ms"), result, figure(max(growths)), outcomes[-1]]


def rows(given: Namespace) -> Iterator[list[str]]:
    for label, set_up in SCENES.items():
        if picked(given, label):
            try:
                with set_up(given) as scene:
                    yield [label, *measure(scene, given.repeats)]
            except CannotRunError as reason:
                yield [label, "", "", "", f"skipped: {reason}"]


def report(given: Namespace) -> None:
    header = ["beside", "slowest single prediction", f"under {LIMIT_MS} ms", "most MiB added", "the other client gets"]
    print_table("Abuse", header, rows(given))


if __name__ == "__main__":
    report(options(__doc__, repeats=1).parse_args())
