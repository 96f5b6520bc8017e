"""What every benchmark needs: a running server, its memory, repeated measurements and a table of them."""

import argparse
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil
import pyarrow as pa

K = TypeVar("K")
T = TypeVar("T")

MIB = 1 << 20
ARROW = "application/vnd.apache.arrow.stream"

# A benchmark that is terminated stops its servers on the way out, as one that is interrupted does.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@dataclass
class Server:
    """A server on loopback, with the processes that it started."""

    url: str
    pid: int
    started: float  # on the clock of time.perf_counter
    client: httpx.Client
    log: Path

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        if isinstance(body := options.get("content"), bytes) and len(body) > MIB:
            # Given one long string, httpx copies all that remains of it after every send.
            options["content"] = (body[start : start + MIB] for start in range(0, len(body), MIB))
            options["headers"] = {**options.get("headers", {}), "Content-Length": str(len(body))}
        response = self.client.request(method, path, **options)
        if response.is_error:
            raise RuntimeError(f"{method} {path} answered {response.status_code}: {response.text[:500]}")
        return response

    def upload(self, columns: Any, name: str | None = None) -> str:
        """Store anything that makes an Arrow table, and return the dataset's id."""
        body, query = arrow_stream(columns), {"name": name} if name else {}
        return self.call("POST", "/datasets", params=query, content=body, headers={"Content-Type": ARROW}).json()["id"]

    def fit(self, **request: Any) -> str:
        """Run a fit to its end, and return the model's id."""
        job = self.call("POST", "/fit?wait=1800", json=request).json()
        if job["status"] != "succeeded":
            raise RuntimeError(f"The fit is {job['status']}: {job}")
        return job["model_id"]

    def memory(self, mapped_files: bool = False) -> float:
        """Resident MiB of the process tree. The kernel can drop mapped files at will, so they count only if asked."""
        root, total = psutil.Process(self.pid), 0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                used = process.memory_info()
                total += used.rss if mapped_files else used.rss - used.shared
        return total / MIB

    def peak_memory(self, work: Callable[[], object]) -> float:
        """The most that `memory` showed while `work` ran."""
        readings = [self.memory()]
        with repeating(lambda: readings.append(self.memory()), pause=0.005):
            work()
        return max(*readings, self.memory())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def launch(command: Sequence[object], port: int, ready: str, env: Mapping[str, str] | None = None) -> Iterator[Server]:
    """Run a server, from the moment that it answers a GET of `ready` until the block ends."""
    url = f"http://127.0.0.1:{port}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FITLINE_")}
    with tempfile.NamedTemporaryFile() as log, httpx.Client(base_url=url, timeout=1900, trust_env=False) as client:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), env={**inherited, **(env or {})}, stdout=log, stderr=log, start_new_session=True
        )
        try:
            while not _answers(client, ready):
                if process.poll() is not None or time.perf_counter() > started + 120:
                    raise RuntimeError(f"{command} did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.01)
            yield Server(url, process.pid, started, client, Path(log.name))
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


@contextmanager
def serve(*flags: object, data_dir: Path | None = None, env: Mapping[str, str] | None = None) -> Iterator[Server]:
    """`fitline serve` with default settings but for `flags` and `env`, by default in a temporary data folder."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="fitline-bench-") as scratch:
        program = Path(sys.executable).with_name("fitline")
        command = [program, "serve", "--port", port, "--data-dir", data_dir or Path(scratch, "data"), *flags]
        with launch(command, port, "/readyz", env) as server:
            yield server


def arrow_stream(columns: Any) -> bytes:
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=1 << 16)
    return sink.getvalue().to_pybytes()


@contextmanager
def repeating(step: Callable[[], object], pause: float) -> Iterator[None]:
    """Run `step` over and over on another thread while the block runs. Its failure is the block's."""
    stop, failures = threading.Event(), []

    def loop() -> None:
        try:
            while not stop.wait(pause):
                step()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if failures:
        raise failures[0]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rested_seconds(work: Callable[[], object]) -> float:
    """`seconds` after a pause: BLAS threads spin on for a while after a call, which would slow the next side."""
    time.sleep(0.25)
    return seconds(work)


def interleaved(measures: Mapping[K, Callable[[], T]], repeats: int) -> dict[K, list[T]]:
    """Take each measure in turn, `repeats` times over, so that a busy spell on the machine falls on all alike."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(repeats)]
    return {name: [taken[name] for taken in rounds] for name in measures}


def figure(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, then the least and the greatest: `12.5 ms (11.9–14)`."""
    median = figure(statistics.median(values)) + unit
    return median if len(values) == 1 else f"{median} ({figure(min(values))}–{figure(max(values))})"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    for index, row in enumerate(rows):
        if index == 0:
            print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def options(description: str | None, repeats: int = 5) -> argparse.ArgumentParser:
    """The options that all benchmarks share."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--repeats", type=int, default=repeats, help="runs of each measurement")
    parser.add_argument("--only", default="", metavar="REGEX", help="measure only the rows whose label matches")
    parser.add_argument("--scale", type=float, default=1.0, help="shrink or grow the large inputs by this factor")
    return parser


def picked(given: argparse.Namespace, label: str) -> bool:
    return re.search(given.only, label) is not None


def scaled(given: argparse.Namespace, size: int) -> int:
    return max(1, round(size * given.scale))
