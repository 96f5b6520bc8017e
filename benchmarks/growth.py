"""How time and memory grow with each size that a user controls. Memory is the peak of all processes, files aside."""

import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import as_csv, as_table, fit_synthetic, linear, synthetic
from benchmarks.harness import Server, figure, options, picked, print_table, scaled, seconds, serve, spread
from benchmarks.load import Request
from benchmarks.serving import prediction_request

Work = Callable[[], object]
Preparation = Callable[[Server, int], Work]
MINI_BATCH = {"method": "gd", "optimizer": "adam", "tolerance": 0}


def fit(server: Server, n_rows: int, n_features: int = 20, **request: Any) -> Work:
    return partial(server.fit, dataset=synthetic(server, n_rows, n_features), target="y", **request)


def upload(server: Server, n_rows: int, n_features: int = 20) -> Work:
    return partial(Request("/datasets", as_csv(as_table(*linear(n_rows, n_features))), "text/csv").send, server)


def fit_levels(server: Server, n_levels: int) -> Work:
    table = as_table(*linear(200_000, 5))
    table = table.append_column("shop", [np.char.add("shop ", (np.arange(len(table)) % n_levels).astype(str))])
    return partial(server.fit, dataset=server.upload(table), target="y")


def descend(server: Server, n_rows: int, epochs: int, batch_size: int) -> Work:
    return fit(server, n_rows, solver={**MINI_BATCH, "epochs": epochs, "batch_size": batch_size})


def predict(server: Server, n_rows: int, form: str) -> Work:
    fit_synthetic(server, name="bench")
    return partial(prediction_request(form, linear(n_rows, 10)[0]).send, server)


# The label, its usual size, and how to set the work up at a size.
SIZES: list[tuple[str, int, Preparation]] = [
    ("rows of a CSV upload", 200_000, upload),
    ("columns of a CSV upload", 200, lambda server, size: upload(server, 5_000, size)),
    ("rows of a synthetic dataset", 500_000, lambda server, size: partial(synthetic, server, size, 20)),
    ("rows of a fit", 500_000, fit),
    ("columns of a fit (its moments grow as their square)", 100, lambda server, size: fit(server, 50_000, size)),
    ("levels of a category (so do these)", 200, fit_levels),
    ("epochs", 2_000, lambda server, size: descend(server, 2_000, size, 32)),
    ("rows in a mini-batch", 100, lambda server, size: descend(server, 200_000, 10, size)),
    ("rows of a prediction, as JSON rows", 20_000, partial(predict, form="rows")),
    ("rows of a prediction, as Arrow", 200_000, partial(predict, form="arrow")),
]
FITS = {
    "closed form": {},
    "5 folds": {"validation": {"folds": 5}},
    "HC3 errors": {"covariance": {"type": "HC3"}},
    "full-batch descent": {"solver": {"method": "gd"}},
}


def measure(prepare: Preparation, size: int, repeats: int) -> tuple[list[float], float]:
    """Seconds and peak MiB, on a server of its own so that no earlier work shows in either."""
    with serve() as server:
        work = prepare(server, size)
        work()  # compiling is not growth
        return [seconds(work) for _ in range(repeats)], server.peak_memory(work)


def tenfold(given: Namespace) -> Iterator[list[str]]:
    for label, usual, prepare in SIZES:
        if picked(given, label):
            size = scaled(given, usual)
            (short, least), (long, most) = (measure(prepare, times * size, given.repeats) for times in (1, 10))
            growth = statistics.median(long) / statistics.median(short)
            times = [spread(short, " s"), spread(long, " s"), f"{figure(growth)}×"]
            yield [label, f"{size:,}", *times, f"{figure(least)} MiB", f"{figure(most)} MiB"]


def report_fit_memory(given: Namespace) -> None:
    sizes = [scaled(given, n_rows) for n_rows in (250_000, 1_000_000, 4_000_000)]
    rows = (
        [label, *(f"{figure(measure(partial(fit, **request), size, 0)[1])} MiB" for size in sizes)]
        for name, request in FITS.items()
        if picked(given, label := f"fit memory, {name}")
    )
    print_table("Peak memory at 20 features, mapped files aside", ["fit", *(f"{size:,} rows" for size in sizes)], rows)


if __name__ == "__main__":
    arguments = options(__doc__, repeats=3).parse_args()
    report_fit_memory(arguments)
    columns = ["size", "usual", "time", "time at 10×", "growth", "memory", "memory at 10×"]
    print_table("At ten times the usual size", columns, tenfold(arguments))
