"""Predictions a second from a model of 10 features, time to the first one, and idle memory, beside model servers."""

import statistics
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa

from benchmarks.data import as_table, coefficients, fit_synthetic, linear
from benchmarks.harness import ARROW, Server, arrow_stream, interleaved, options, picked, serve
from benchmarks.load import Load, Request, drive
from benchmarks.peers import serve_peer
from benchmarks.ratios import PER_SECOND, Ratio, check_same, print_ratios

# What each side is called in the table: its program, and the form in which it is sent the rows.
SIDES = {
    "rows": ("fitline", "rows"),
    "columns": ("fitline", "columns"),
    "arrow": ("fitline", "arrow"),
    "/v2": ("fitline", "tensor"),
    "two workers": ("two workers", "rows"),
    "fitline, one worker": ("fitline", "rows"),
    "KServe": ("kserve", "tensor"),
    "KServe, V1 protocol": ("kserve", "instances"),
    "MLServer": ("mlserver", "tensor"),
    "FastAPI with scikit-learn": ("fastapi", "rows"),
}
MODEL_SERVERS = ("KServe", "MLServer")
ANY_PROTOCOL = (*MODEL_SERVERS, "KServe, V1 protocol")
# The code was not tuned on 300.
BATCH_ROWS = [1_000, 300, 3_000]

# The label, the rows in a request, fitline's side, the sides of which the best is its peer, and the target.
CONTESTS = [
    ("predict 1 row", 1, "rows", ANY_PROTOCOL, 8),
    *(
        (f"predict {n_rows:,} rows as {form}", n_rows, side, ANY_PROTOCOL, target)
        for n_rows in BATCH_ROWS
        for form, side, target in [("JSON rows", "rows", 1.5), ("JSON columns", "columns", 3), ("Arrow", "arrow", 6)]
    ),
    ("/v2, 1 row", 1, "/v2", MODEL_SERVERS, 3),
    ("/v2, 1,000 rows", 1000, "/v2", MODEL_SERVERS, 1.5),
    ("predict 1 row, against a usual app", 1, "rows", ("FastAPI with scikit-learn",), 2),
    ("predict 1,000 rows as JSON rows, against a usual app", 1000, "rows", ("FastAPI with scikit-learn",), None),
    ("two workers, 1 row", 1, "two workers", ("fitline, one worker",), None),
    ("two workers, 1,000 rows as JSON rows", 1000, "two workers", ("fitline, one worker",), None),
]


def prediction_request(form: str, features: np.ndarray) -> Request:
    """The request that sends `features` to the model `bench` in one of the forms."""
    table, path = as_table(features), "/models/bench/predict"
    match form:
        case "rows":
            return Request(path, orjson.dumps({"rows": table.to_pylist()}))
        case "columns":
            return Request(path, orjson.dumps({"columns": table.to_pydict()}))
        case "arrow":
            return Request(path, arrow_stream(table), ARROW)
        case "instances":
            return Request("/v1/models/bench:predict", orjson.dumps({"instances": features.tolist()}))
    tensor = {"name": "x", "shape": features.shape, "datatype": "FP64", "data": features.ravel().tolist()}
    return Request("/v2/models/bench/infer", orjson.dumps({"inputs": [tensor]}))


def predictions(server: Server, request: Request) -> list[float]:
    response = request.send(server)
    if request.media_type == ARROW:
        return pa.ipc.open_stream(response.content).read_all().column(0).to_pylist()
    answer = response.json()
    return answer["outputs"][0]["data"] if "outputs" in answer else answer["predictions"]


class Stage:
    """Starts any of the programs on the same model. fitline finds it in its data folder."""

    def __init__(self, data_dir: Path, stock_peers: bool) -> None:
        self.data_dir = data_dir
        self.stock_peers = stock_peers
        with serve(data_dir=data_dir) as server:
            self.coefficients = coefficients(server, fit_synthetic(server, name="bench"))

    def start(self, program: str) -> AbstractContextManager[Server]:
        if program == "fitline":
            return serve(data_dir=self.data_dir)
        if program == "two workers":
            return serve("--workers", 2, data_dir=self.data_dir)
        return serve_peer(program, self.coefficients, self.stock_peers)

    def checked_request(self, server: Server, form: str, n_rows: int) -> Request:
        """A request to which this server has given the right answer."""
        features = np.clip(linear(n_rows, 10)[0], -2.5, 2.5)  # within the training range, as most requests are
        request = prediction_request(form, features)
        check_same(request.path, predictions(server, request), self.coefficients[0] + features @ self.coefficients[1:])
        return request


def throughput(stage: Stage, given: Namespace) -> Iterator[Ratio]:
    contests = [contest for contest in CONTESTS if picked(given, contest[0])]
    needed = dict.fromkeys((SIDES[side], n_rows) for _, n_rows, ours, peers, _ in contests for side in (ours, *peers))
    with ExitStack() as stack:
        programs = dict.fromkeys(program for (program, _), _ in needed)
        servers = {program: stack.enter_context(stage.start(program)) for program in programs}
        measures = {
            ((program, form), n_rows): _warm_load(stage, servers[program], form, n_rows, given.seconds)
            for (program, form), n_rows in needed
        }
        loads = interleaved(measures, given.repeats)
    for label, n_rows, side, peers, target in contests:
        rates = {name: [load.per_second for load in loads[SIDES[name], n_rows]] for name in (side, *peers)}
        best = max(peers, key=lambda peer: statistics.median(rates[peer]))
        yield Ratio(label, best, PER_SECOND, rates[side], rates[best], target)
        if label == "predict 1 row":
            tails = {name: [load.p99_ms for load in loads[SIDES[name], n_rows]] for name in (side, *peers)}
            yield _against_least(f"{label}, p99 at 16 connections", " ms", tails, side)


def _warm_load(stage: Stage, server: Server, form: str, n_rows: int, seconds: float) -> Callable[[], Load]:
    request = stage.checked_request(server, form, n_rows)
    drive(server, request, lambda: time.sleep(0.2))
    return lambda: drive(server, request, lambda: time.sleep(seconds)).faultless()


def _against_least(work: str, unit: str, figures: dict[str, list[float]], ours: str) -> Ratio:
    best = min(figures.keys() - {ours}, key=lambda peer: statistics.median(figures[peer]))
    return Ratio(work, best, unit, figures[ours], figures[best], target=1)


def starting(stage: Stage, given: Namespace) -> Iterator[Ratio]:
    def start(program: str, form: str) -> tuple[float, float]:
        with stage.start(program) as server:
            stage.checked_request(server, form, 1)
            elapsed = time.perf_counter() - server.started
            time.sleep(2)  # whatever a server loads in the background counts too
            return elapsed, server.memory(mapped_files=True)

    labels = {"start to first prediction": " s", "idle memory, libraries included": " MiB"}
    if any(picked(given, label) for label in labels):
        starts = interleaved({side: partial(start, *SIDES[side]) for side in ("rows", *MODEL_SERVERS)}, given.repeats)
        for index, (label, unit) in enumerate(labels.items()):
            yield _against_least(label, unit, {side: [run[index] for run in starts[side]] for side in starts}, "rows")


def ratios(given: Namespace) -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory(prefix="fitline-bench-") as scratch:
        stage = Stage(Path(scratch, "data"), stock_peers=not given.bare_peers)
        yield from throughput(stage, given)
        yield from starting(stage, given)


def serving_options(description: str | None, repeats: int) -> ArgumentParser:
    parser = options(description, repeats)
    parser.add_argument("--seconds", type=float, default=3.0, help="length of each run of wrk")
    parser.add_argument("--bare-peers", action="store_true", help="peers predict by a NumPy product, not scikit-learn")
    return parser


if __name__ == "__main__":
    print_ratios("Serving", ratios(serving_options(__doc__, repeats=5).parse_args()))
