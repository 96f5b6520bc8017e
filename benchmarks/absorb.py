"""Fits that absorb workers, firms and years, with clustered errors, beside fixest and pyfixest; and serving them."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import orjson
import pyarrow as pa

from benchmarks.data import coefficients
from benchmarks.fitting import with_errors
from benchmarks.harness import (
    Server,
    figure,
    interleaved,
    options,
    picked,
    print_table,
    rested_seconds,
    scaled,
    serve,
)
from benchmarks.load import Request, drive
from benchmarks.peers import HERE, python_of
from benchmarks.peers.scripts import rscript, run_script
from benchmarks.ratios import PER_SECOND, Ratio, check_same, print_ratios
from benchmarks.serving import predictions

FEATURES = ["x1", "x2", "x3", "x4", "x5"]
YEARS = 10
# The chance that a worker has another firm than the year before.
MOBILITY = {"well mixed": 1.0, "poorly connected": 0.01}


def panel(n_workers: int, mobility: float, n_years: int = YEARS) -> dict[str, np.ndarray]:
    """A row for each worker and year, in random order, with a firm for 20 workers. Features depend on the effects."""
    random = np.random.default_rng(0)
    n_firms = max(n_workers // 20, 2)
    steps = random.integers(0, n_firms, (n_workers, n_years))
    steps[:, 1:] *= random.random((n_workers, n_years - 1)) < mobility
    order = random.permutation(n_workers * n_years)
    worker, year = np.divmod(order, n_years)
    firm = steps.cumsum(axis=1).ravel()[order] % n_firms
    effects = sum(random.standard_normal(ids.max() + 1)[ids] for ids in (worker, firm, year))
    features = {name: random.standard_normal(len(order)) + 0.3 * effects for name in FEATURES}
    target = effects + sum(features.values()) + random.standard_normal(len(order))
    return {"y": target, **features, "worker": worker, "firm": firm, "year": year}


def fitter(server: Server, dataset: str) -> Callable[[], str]:
    request = {"absorb": ["worker", "firm", "year"], "covariance": {"type": "cluster", "column": "worker"}}
    return partial(server.fit, dataset=dataset, target="y", features=FEATURES, **request)


def against_peer(server: Server, given: Namespace, kind: str) -> Iterator[Ratio]:
    n_workers = scaled(given, 200_000)
    levels = f"{n_workers:,} + {n_workers // 20:,} + {YEARS} levels"
    if not picked(given, label := f"absorb {levels}, {kind}, {n_workers * YEARS:,} × 5"):
        return
    if kind == "well mixed":
        peer, command, target = "R fixest", [*rscript(), HERE / "absorb.R"], 2
    else:
        peer, command, target = "pyfixest, LSMR", [python_of("pyfixest"), HERE / "pyfixest_fits.py"], 1
    columns = panel(n_workers, MOBILITY[kind])
    ours = fitter(server, dataset := server.upload(columns))
    with run_script(command, columns) as script:
        # The peers are checked at tight tolerances, and timed at their looser defaults.
        check_same(label, np.divide(with_errors(server, ours()), script.answer("exactly")), np.ones(10), 1e-6)
        measures = {"ours": partial(rested_seconds, ours), "theirs": partial(script.seconds, "default")}
        yield Ratio(label, peer, " s", **interleaved(measures, given.repeats), target=target)
    server.call("DELETE", f"/datasets/{dataset}")


def single_predictions(server: Server, given: Namespace) -> Iterator[Ratio]:
    n_workers = scaled(given, 1_000_000)
    labels = {kind: f"predict 1 row, {n_workers:,} levels of {kind}" for kind in ("numbers", "text")}
    if not (labels := {kind: label for kind, label in labels.items() if picked(given, label)}):
        return
    columns = panel(n_workers, 1.0, n_years=2)
    table = pa.table(columns).append_column("name", pa.array(np.char.add("w", columns["worker"].astype(str))))
    dataset = server.upload(table)
    own = table.take(np.flatnonzero(columns["worker"] == n_workers // 3))

    def rate_of(*absorb: str) -> Callable[[], float]:
        model = server.fit(dataset=dataset, target="y", features=FEATURES, absorb=absorb)
        rows = own.select([*FEATURES, *absorb]).to_pylist()
        request = Request(f"/models/{model}/predict", orjson.dumps({"rows": rows[:1]}))
        if absorb:
            # A level's effect is the mean of what the features leave of its rows' target.
            explained = np.column_stack([own[name] for name in FEATURES]) @ coefficients(server, model)
            check_same(absorb[0], predictions(server, request), explained[0] + np.mean(own["y"] - explained))
        return lambda: drive(server, request, partial(time.sleep, given.seconds)).faultless().per_second

    measures = {kind: rate_of("worker" if kind == "numbers" else "name") for kind in labels}
    rates = interleaved({"plain": rate_of(), **measures}, given.repeats)
    for kind, label in labels.items():
        yield Ratio(label, "a plain model", PER_SECOND, rates[kind], rates["plain"], target=0.5)


def ratios(given: Namespace) -> Iterator[Ratio]:
    with serve() as server:
        for kind in MOBILITY:
            yield from against_peer(server, given, kind)
        yield from single_predictions(server, given)


def growth(given: Namespace) -> Iterator[list[str]]:
    """Each size has a server of its own, whose memory is taken after a small fit has loaded the code."""
    for kind, mobility in MOBILITY.items():
        for n_workers in (scaled(given, 200_000), scaled(given, 2_000_000)):
            if not picked(given, label := f"growth, {kind}, {n_workers:,} workers"):
                continue
            with serve() as server:
                fitter(server, server.upload(panel(10_000, mobility)))()
                fit = fitter(server, server.upload(panel(n_workers, mobility)))
                idle = server.memory()
                memory = server.peak_memory(fit) - idle
                elapsed = rested_seconds(fit)
            yield [label, f"{n_workers * YEARS:,}", f"{figure(elapsed)} s", f"{figure(memory)} MiB"]


if __name__ == "__main__":
    parser = options(__doc__, repeats=3)
    parser.add_argument("--seconds", type=float, default=1.0, help="length of each run of wrk")
    arguments = parser.parse_args()
    print_ratios("Absorbed effects", ratios(arguments))
    print_table("At ten times the levels", ["work", "rows", "time", "memory above idle"], growth(arguments))
