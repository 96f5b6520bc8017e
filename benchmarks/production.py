"""What keeping a model in production costs: counting drift, and a dataset that grew by daily appends."""

import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.data import as_table, coefficients, fit_synthetic, linear
from benchmarks.harness import (
    ARROW,
    MIB,
    Server,
    arrow_stream,
    figure,
    free_port,
    interleaved,
    launch,
    options,
    picked,
    print_table,
    rested_seconds,
    scaled,
    seconds,
    serve,
    spread,
)
from benchmarks.load import Request, drive
from benchmarks.ratios import PER_SECOND, Ratio, check_same, print_ratios
from benchmarks.serving import prediction_request
from fitline.monitoring.traffic import ROUND_SECONDS

N_APPENDS = 365
# Counting cannot be turned off, so the other side is a server from which it is cut out.
SERVE = "from fitline.cli import main; from fitline.monitoring.backlog import Backlog; {}; main()"
WITHOUT_COUNTING = "Backlog.add = lambda self, kind, batch, n_rows, body_bytes: None"


@contextmanager
def serve_after(statement: str) -> Iterator[Server]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", SERVE.format(statement), "serve", "--port", port, "--data-dir", folder]
        with launch(command, port, "/readyz") as server:
            yield server


class Round(NamedTuple):
    requests: int
    cpu_seconds: float


def one_round(request: Request, server: Server) -> Round:
    """Full load for a whole round of counting, so that the server's time includes that."""
    process = psutil.Process(server.pid)
    before = sum(process.cpu_times()[:2])
    load = drive(server, request, partial(time.sleep, ROUND_SECONDS)).faultless()
    return Round(load.requests, sum(process.cpu_times()[:2]) - before)


def counting_ratios(given: Namespace) -> Iterator[Ratio]:
    with serve_after("pass") as counting, serve_after(WITHOUT_COUNTING) as bare:
        for server in (counting, bare):
            fit_synthetic(server, name="bench")
        for kind, n_rows, target in (("rows", 1, 0.95), ("arrow", 1000, None)):
            if not picked(
                given, work := f"predict {n_rows:,} {kind if n_rows > 1 else 'row'}, counting drift, by CPU time"
            ):
                continue
            request = prediction_request(kind, linear(n_rows, 10)[0] / 2)
            load = partial(one_round, request)
            # Both are driven at once and timed by their processor time, so a noisy machine slows them alike.
            with ThreadPoolExecutor(2) as threads:
                runs = [list(threads.map(load, (counting, bare))) for _ in range(given.repeats)]
            ours, theirs = ([run.requests / run.cpu_seconds for run in side] for side in zip(*runs, strict=True))
            counted = [server.call("GET", "/models/bench/drift").json()["n_rows"] for server in (counting, bare)]
            assert counted[0] >= n_rows * sum(run.requests for run, _ in runs) > counted[1] == 0
            yield Ratio(work, "fitline, not counting", PER_SECOND, ours, theirs, target)


def append_ratios(given: Namespace, costs: list[list[str]]) -> Iterator[Ratio]:
    for n_rows, n_features in ((scaled(given, 150_000), 10), (scaled(given, 1_000_000), 20)):
        if not picked(given, work := f"fit {n_rows:,} × {n_features} after {N_APPENDS} appends"):
            continue
        table = as_table(*linear(n_rows, n_features))
        step = -(-n_rows // (N_APPENDS + 1))
        with tempfile.TemporaryDirectory() as folder, serve(data_dir=Path(folder)) as server:
            server.upload(table[:step], "daily")
            append = partial(server.call, "POST", "/datasets/daily/rows", headers={"Content-Type": ARROW})
            bodies = (arrow_stream(table[start : start + step]) for start in range(step, n_rows, step))
            appends = [1000 * seconds(partial(append, content=body)) for body in bodies]
            on_disk = sum(path.stat().st_size for path in Path(folder, "datasets").iterdir())
            server.upload(table, "whole")
            fits = {name: partial(server.fit, dataset=name, target="y") for name in ("daily", "whole")}
            check_same(work, *(coefficients(server, fit()) for fit in fits.values()))
            runs = interleaved({name: partial(rested_seconds, fit) for name, fit in fits.items()}, 3 * given.repeats)
        sizes = f"{figure(on_disk / MIB)} MiB for {figure(table.nbytes / MIB)} MiB of rows"
        costs.append([f"{step:,} × {n_features}", spread(appends[1:31], " ms"), spread(appends[-30:], " ms"), sizes])
        yield Ratio(work, "fitline, uploaded whole", " s", runs["daily"], runs["whole"], 1 / 1.3)


def report(given: Namespace) -> None:
    costs: list[list[str]] = []
    print_ratios("In production", [*counting_ratios(given), *append_ratios(given, costs)])
    print_table("Appends", ["each of", "the first 30", "the last 30", "disk, with every dataset kept"], costs)


if __name__ == "__main__":
    report(options(__doc__).parse_args())
