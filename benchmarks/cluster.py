"""Fits of Parquet files: one and two Dask workers beside dask-ml, the bytes sent, a memory cap, and an estimate."""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client
from pyarrow import parquet

from benchmarks import harness
from benchmarks.capping import capped, write_repeated
from benchmarks.data import as_table, coefficients, linear
from benchmarks.harness import MIB, Server, figure, free_port, launch, print_table, seconds, serve, spread
from benchmarks.peers import HERE, python_of
from fitline.tables.external.files import File, Fingerprint
from fitline.tables.external.manifest import ListedFile, spans
from fitline.tables.external.roots import Roots

N_FEATURES = 20
# Each file is one partition.
FILE_ROWS = 200_000
TINY_FILES = 200
CAP = 768 * MIB
TARGET_RATIO = 2
# Its default, ADMM, is slower than either.
PEER_SOLVERS = ("newton", "lbfgs")


@dataclass
class Timed:
    registration: float
    fits: list[float]
    coefficients: list[float]


@contextmanager
def dask_cluster(python: Path, n_workers: int) -> Iterator[int]:
    """A scheduler and workers of one thread each, from this interpreter's environment. Gives the scheduler's port."""
    port = free_port()
    with ExitStack() as stack:
        env = {"DASK_TEMPORARY_DIRECTORY": stack.enter_context(tempfile.TemporaryDirectory())}
        worker = ["worker", f"tcp://127.0.0.1:{port}", "--nthreads", 1]
        for arguments in (["scheduler", "--port", port], *[worker] * n_workers):
            health = free_port()
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", f"127.0.0.1:{health}"]
            stack.enter_context(launch([python.with_name("dask"), *arguments, *local], health, "/health", env))
        with Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client:
            client.wait_for_workers(n_workers, timeout=120)
        yield port


@contextmanager
def counting_relay(port: int) -> Iterator[tuple[int, list[int]]]:
    """A port that leads to this one, and the bytes that have gone there and come back."""
    counts = [0, 0]

    def pump(source: socket.socket, sink: socket.socket, way: int) -> None:
        with suppress(OSError), sink:
            while data := source.recv(MIB):
                counts[way] += len(data)
                sink.sendall(data)

    def accept(listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for arguments in ((near, far, 0), (far, near, 1)):
                    threading.Thread(target=pump, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1], counts


def serve_files(root: Path, scheduler: int | None) -> AbstractContextManager[Server]:
    cluster = {"FITLINE_DASK_SCHEDULER": f"tcp://127.0.0.1:{scheduler}"} if scheduler else {}
    return serve(env={"FITLINE_DATA_ROOTS": str(root), **cluster})


def write_files(folder: Path, count: int, n_rows: int) -> Path:
    folder.mkdir()
    table = as_table(*linear(count * n_rows, N_FEATURES))
    for part in range(count):
        parquet.write_table(table.slice(part * n_rows, n_rows), folder / f"part-{part}.parquet")
    return folder


def register(server: Server, folder: Path) -> Callable[[], str]:
    """Gives the fit of these files."""
    dataset = server.call("POST", "/datasets/external", json={"uri": str(folder)}).json()["id"]
    return partial(server.fit, dataset=dataset, target="y")


def time_ours(server: Server, folder: Path, repeats: int) -> Timed:
    """The first round, which starts processes and loads libraries, is not timed, here or for dask-ml."""
    fit = register(server, folder)
    found = coefficients(server, fit())
    return Timed(seconds(lambda: register(server, folder)), [seconds(fit) for _ in range(repeats)], found)


def time_peer(folder: Path, n_workers: int, repeats: int, expected: list[float]) -> tuple[str, list[float]]:
    """The fastest of dask-ml's solvers that gives the same coefficients, and its times."""
    python = python_of("dask_ml")
    with dask_cluster(python, n_workers) as port:

        def run(solver: str, files: Path = folder) -> float:
            command = [python, HERE / "dask_ml_fit.py", f"tcp://127.0.0.1:{port}", files, solver]
            result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            agrees = np.allclose(result["coefficients"], expected, rtol=0, atol=1e-5)
            return result["seconds"] if agrees else np.inf

        run(PEER_SOLVERS[0], folder / "part-0.parquet")
        first = {solver: run(solver) for solver in PEER_SOLVERS}
        best = min(first, key=first.__getitem__)
        if first[best] == np.inf:
            raise RuntimeError("None of dask-ml's solvers gives fitline's coefficients.")
        return best, [first[best], *(run(best) for _ in range(repeats - 1))]


def report_fits(given: argparse.Namespace, root: Path) -> None:
    count = harness.scaled(given, 20)
    folder, tiny = write_files(root / "table", count, FILE_ROWS), write_files(root / "tiny", TINY_FILES, 100)
    with serve_files(root, None) as server:
        ours = {0: time_ours(server, folder, given.repeats)}
    for n_workers in (1, 2):
        with dask_cluster(Path(sys.executable), n_workers) as port, serve_files(root, port) as server:
            ours[n_workers] = time_ours(server, folder, given.repeats)
            np.testing.assert_allclose(ours[n_workers].coefficients, ours[0].coefficients, rtol=1e-12)
            if n_workers == 2:
                handling = seconds(register(server, tiny)) / TINY_FILES
                traffic = measure_traffic(root, port, folder)

    def row(n_workers: int) -> list[str]:
        timed, beside = ours[n_workers], ["", ""]
        if n_workers:
            solver, theirs = time_peer(folder, n_workers, given.repeats, timed.coefficients)
            ratio = statistics.median(theirs) / statistics.median(timed.fits)
            beside = [f"{spread(theirs, ' s')}, {solver}", f"{ratio:.1f}×{'' if ratio >= TARGET_RATIO else ', missed'}"]
        return [str(n_workers or "none"), f"{figure(timed.registration)} s", spread(timed.fits, " s"), *beside]

    title = f"{count * FILE_ROWS:,} rows × {N_FEATURES} in {count} Parquet files, with equal coefficients"
    header = ["Dask workers", "registration, once", "fit", "dask-ml's fit", f"ratio (target {TARGET_RATIO}×)"]
    print_table(title, header, map(row, ours))
    sizes = [statistics.mean(path.stat().st_size for path in folder.iterdir()), *(total / count for total in traffic)]
    header = ["its file", "service to cluster", "cluster to service"]
    print_table("Bytes for each partition, over all of a fit's passes", header, [map(figure, sizes)])
    print_estimate(statistics.median(ours[1].fits) / (count * FILE_ROWS), handling, sum(traffic) / count)


def measure_traffic(root: Path, port: int, folder: Path) -> list[int]:
    with counting_relay(port) as (relay, counts), serve_files(root, relay) as server:
        fit = register(server, folder)
        counts[:] = 0, 0
        fit()
        return list(counts)


def print_estimate(row_seconds: float, partition_seconds: float, partition_bytes: float) -> None:
    n_rows, n_workers, group_rows = 10**9, 100, 10**6
    one_file = ListedFile(File("", "", Roots()), Fingerprint(0, "", 0), [group_rows] * (n_rows // group_rows))
    n_partitions = len(list(spans([one_file], N_FEATURES + 1)))
    reading, handling = n_rows * row_seconds / n_workers, n_partitions * partition_seconds
    print(
        f"\n### An estimate, not a measurement: a billion rows × {N_FEATURES} on {n_workers} workers\n\n"
        f"About {figure(reading + handling)} s, and {figure(n_partitions * partition_bytes / MIB)} MiB of messages:\n\n"
        f"- {figure(reading)} s of work, at the {figure(1e-6 / row_seconds)} million rows a second of one worker\n"
        f"- {figure(handling)} s to hand out and merge {n_partitions:,} partitions one after another, at the "
        f"{figure(1000 * partition_seconds)} ms each that a fit of {TINY_FILES} tiny files took\n\n"
        f"It assumes row groups of {group_rows:,} rows, a whole core like this machine's for each worker, and storage "
        "that feeds them all as fast as this machine's page cache. An object store will be slower."
    )


def report_cap(root: Path) -> None:
    (folder := root / "large").mkdir()
    count = write_repeated(folder, 4 * CAP, n_rows := 1_600_000)
    with serve_files(root, None) as server:
        register(server, folder / "part-0.parquet")()  # compiles, once after an installation
    with serve_files(root, None) as server, capped(server.pid, CAP) as peaks:
        taken = seconds(lambda: register(server, folder)())
    size = sum(path.stat().st_size for path in folder.iterdir())
    figures = [count * n_rows, size / MIB, CAP / MIB, sum(peaks.values()) / MIB, taken]
    header = ["rows", "files, MiB", "cap, MiB", "peak of all processes, MiB", "seconds to register and fit"]
    print_table("Without a cluster, on two cores and under a memory cap", header, [map(figure, figures)])


if __name__ == "__main__":
    given = harness.options(__doc__, repeats=3).parse_args()
    with tempfile.TemporaryDirectory(prefix="fitline-bench-") as scratch:
        if harness.picked(given, "workers"):
            report_fits(given, Path(scratch))
        if harness.picked(given, "memory"):
            report_cap(Path(scratch))
