"""A model for every group in one job: beside a NumPy loop, its single predictions, and ten times the groups."""

import json
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np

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
    spread,
)
from benchmarks.load import Request
from benchmarks.many_models import rate
from benchmarks.ratios import PER_SECOND, Ratio, check_same, print_ratios

N_ROWS = 2_000_000
N_FEATURES = 10
N_GROUPS = 5_000
FEATURES = [f"x{number}" for number in range(N_FEATURES)]


def table(n_rows: int, n_groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The design with its ones, the target, and the groups, which come in no order and have slopes of their own."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(n_rows) % n_groups
    design = rng.standard_normal((n_rows, 1 + N_FEATURES))
    design[:, 0] = 1
    slopes = rng.standard_normal((n_groups, 1 + N_FEATURES))
    return design, np.vecdot(design, slopes[groups]) + rng.standard_normal(n_rows), groups


def numpy_loop(design: np.ndarray, target: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, 2, coefficients): the estimates and their standard errors, by sorting the rows and `lstsq` in a loop."""
    order = np.argsort(groups)
    ends = np.cumsum(np.bincount(groups))[:-1]
    fits = []
    for x, y in zip(np.split(design.take(order, axis=0), ends), np.split(target.take(order), ends), strict=True):
        estimates, squared_error, rank, _ = np.linalg.lstsq(x, y)
        fits.append([estimates, np.sqrt(np.linalg.inv(x.T @ x).diagonal() * squared_error / (len(y) - rank))])
    return np.array(fits)


def upload(server: Server, design: np.ndarray, target: np.ndarray, groups: np.ndarray) -> str:
    return server.upload({**dict(zip(FEATURES, design.T[1:], strict=True)), "y": target, "store": groups})


def fit(server: Server, dataset: str) -> str:
    return server.fit(dataset=dataset, target="y", features=FEATURES, group_by="store")


def check_groups(server: Server, model: str, expected: np.ndarray) -> None:
    """Every group of the first and of the last page."""
    for start in (0, max(len(expected) - 1000, 0)):
        items = server.call("GET", f"/models/{model}/groups", params={"limit": 1000, "cursor": start}).json()["items"]
        for at, field in enumerate(("estimate", "std_error")):
            ours = [[row[field] for row in item["coefficients"]] for item in items]
            check_same(f"each group's {field}", ours, expected[start : start + 1000, at])


def fit_ratio(server: Server, given: Namespace, n_groups: int, target: float | None) -> Ratio:
    rows = table(scaled(given, N_ROWS), n_groups)
    dataset = upload(server, *rows)
    check_groups(server, fit(server, dataset), numpy_loop(*rows))
    sides = {"ours": partial(fit, server, dataset), "theirs": partial(numpy_loop, *rows)}
    runs = interleaved({side: partial(rested_seconds, work) for side, work in sides.items()}, given.repeats)
    work = f"fit {n_groups:,} groups of {len(rows[1]):,} × {N_FEATURES}, with errors"
    return Ratio(work, "NumPy: sort, then lstsq in a loop", " s", runs["ours"], runs["theirs"], target)


def prediction_ratios(server: Server, given: Namespace) -> Iterator[Ratio]:
    n_groups = scaled(given, N_GROUPS)
    design, target, groups = table(40 * n_groups, n_groups)
    expected = numpy_loop(design, target, groups)[groups[0], 0] @ design[0]
    columns = {**dict(zip(FEATURES, design.T[1:], strict=True)), "y": target}
    row = dict(zip(FEATURES, design[0, 1:], strict=True))
    plain = server.fit(dataset=server.upload(columns), target="y")
    theirs = Request(f"/models/{plain}/predict", json.dumps({"rows": [row]}).encode())
    for kind, labels in (("numbers", groups), ("texts", np.char.add("store ", groups.astype(str)))):
        model = fit(server, server.upload({**columns, "store": labels}))
        ours = Request(f"/models/{model}/predict", json.dumps({"rows": [row | {"store": labels[0].item()}]}).encode())
        check_same("a prediction", ours.send(server).json()["predictions"], expected)
        sides = {"ours": partial(rate, server, ours, []), "theirs": partial(rate, server, theirs, [])}
        rates = [[per_second for per_second, _ in runs] for runs in interleaved(sides, given.repeats).values()]
        work = f"predict 1 row, from {n_groups:,} groups named by {kind}"
        yield Ratio(work, "fitline, from a plain model", PER_SECOND, *rates, 0.5)


def ratios(given: Namespace) -> Iterator[Ratio]:
    with serve() as server:
        if picked(given, "fit"):
            yield fit_ratio(server, given, scaled(given, N_GROUPS), 2)
            yield fit_ratio(server, given, scaled(given, 10 * N_GROUPS), None)
        if picked(given, "predict"):
            yield from prediction_ratios(server, given)


def growth(given: Namespace) -> Iterator[list[str]]:
    """A server for each size, so that none inherits another's memory."""
    for n_groups in (scaled(given, N_GROUPS), scaled(given, 10 * N_GROUPS)):
        with serve() as server:
            fit(server, upload(server, *table(200_000, 100)))
            dataset = upload(server, *table(scaled(given, N_ROWS), n_groups))
            before = server.memory()
            added = server.peak_memory(partial(fit, server, dataset)) - before
            times = [rested_seconds(partial(fit, server, dataset)) for _ in range(given.repeats)]
            size = len(server.call("GET", f"/models/{fit(server, dataset)}/export").content)
            yield [f"{n_groups:,}", spread(times, " s"), f"{figure(added)} MiB", f"{figure(size / 2**20)} MiB"]


if __name__ == "__main__":
    given = options(__doc__, repeats=3).parse_args()
    print_ratios("Many groups", ratios(given))
    if picked(given, "growth"):
        header = ["groups", "fit", "memory added at its peak", "JSON export"]
        print_table(f"Ten times the groups, in {scaled(given, N_ROWS):,} rows", header, growth(given))
