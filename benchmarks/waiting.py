"""How long a user waits at the worst moments: for a prediction beside heavy work, and for the first fit."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from benchmarks.data import as_csv, as_table, fit_synthetic, linear, synthetic
from benchmarks.harness import Server, interleaved, options, picked, print_table, scaled, seconds, serve, spread
from benchmarks.load import Request, drive
from benchmarks.serving import prediction_request


def row(label: str, waits: list[float], limit: float, unit: str) -> list[str]:
    return [label, spread(waits, unit), f"{limit}{unit}, {'met' if max(waits) < limit else '**missed**'}"]


def heavy_work(server: Server, n_rows: int) -> Iterator[tuple[str, Callable[[], object]]]:
    features, target = linear(n_rows, 10)
    csv = as_csv(as_table(features, target))
    yield "nothing else", partial(time.sleep, 1)
    yield f"a fit of {n_rows:,} × 100", partial(server.fit, dataset=synthetic(server, n_rows, 100), target="y")
    yield f"an upload of {n_rows:,} CSV rows", partial(Request("/datasets", csv, "text/csv").send, server)
    batches = {
        f"{n_rows:,} rows as CSV": Request("/models/bench/predict", csv, "text/csv"),
        f"{n_rows:,} rows as Arrow": prediction_request("arrow", features),
        f"{n_rows // 5:,} JSON rows": prediction_request("rows", features[: n_rows // 5]),
        f"{n_rows // 5:,} rows as JSON columns": prediction_request("columns", features[: n_rows // 5]),
    }
    for label, request in batches.items():
        yield f"a prediction of {label}", partial(request.send, server)


def stalls(given: Namespace) -> Iterator[list[str]]:
    single = prediction_request("rows", linear(1, 10)[0])
    with serve() as server:
        fit_synthetic(server, name="bench")
        for name, work in heavy_work(server, scaled(given, 1_000_000)):
            if picked(given, label := f"slowest single prediction during {name}"):
                loads = [drive(server, single, work, connections=1, pause_ms=2) for _ in range(given.repeats)]
                yield row(label, [load.faultless().longest_ms for load in loads], 50, " ms")


def first_fits(given: Namespace) -> Iterator[list[str]]:
    def first_fit(cache: str, method: str) -> float:
        with serve(env={"NUMBA_CACHE_DIR": cache}) as server:
            return seconds(partial(fit_synthetic, server, solver={"method": method}))

    def fresh_then_restarted(method: str) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as cache:
            return first_fit(cache, method), first_fit(cache, method)

    methods = [method for method in ("closed_form", "gd") if picked(given, f"first small fit, {method}")]
    runs = interleaved({method: partial(fresh_then_restarted, method) for method in methods}, given.repeats)
    for method in methods:
        fresh, restarted = map(list, zip(*runs[method], strict=True))
        yield row(f"first small fit, {method}, with nothing compiled yet", fresh, 5, " s")
        yield row(f"first small fit, {method}, after a restart", restarted, 2, " s")


def report(given: Namespace) -> None:
    header = ["wait", "median (least–greatest)", "limit on every run"]
    print_table("Waiting", header, chain(stalls(given), first_fits(given)))


if __name__ == "__main__":
    report(options(__doc__).parse_args())
