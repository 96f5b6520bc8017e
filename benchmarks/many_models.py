"""Single predictions spread over many models, beside those from one, and what the models cost in memory."""

import asyncio
import random
import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from benchmarks.data import fit_synthetic, linear
from benchmarks.harness import Server, figure, interleaved, options, print_table, scaled, serve, spread
from benchmarks.load import Request, drive
from benchmarks.ratios import PER_SECOND, Ratio, check_same, print_ratios
from benchmarks.serving import prediction_request, predictions
from fitline.exports.document import from_json
from fitline.limits import Limits
from fitline.store.opening import open_store

N_MODELS = 10_000
SECONDS = 3


def add_copies(server: Server, model: str, count: int, data_dir: Path, location: str | None = None) -> list[str]:
    """The names of new copies of a model. They go straight into the store, since imports would take minutes."""
    copy = from_json(server.call("GET", f"/models/{model}/export").content, Limits())
    names = [f"m{number}" for number in range(count)]

    async def add() -> None:
        async with open_store(location, data_dir, Limits()) as store:
            for start in range(0, count, 100):
                await asyncio.gather(*(store.models.add(*copy, name) for name in names[start : start + 100]))

    asyncio.run(add())
    return names


def rate(server: Server, request: Request, paths: list[str]) -> tuple[float, float]:
    """Predictions a second, and the server's processor time for each in µs, which other programs disturb less."""
    process = psutil.Process(server.pid)
    before = sum(process.cpu_times()[:2])
    load = drive(server, request, partial(time.sleep, SECONDS), paths=paths).faultless()
    return load.per_second, (sum(process.cpu_times()[:2]) - before) / load.requests * 1e6


def report(given: Namespace) -> None:
    request = prediction_request("rows", linear(1, 10)[0] / 2)
    with tempfile.TemporaryDirectory() as folder, serve(data_dir=Path(folder)) as server:
        fit_synthetic(server, name="bench")
        expected = predictions(server, request)
        idle = psutil.Process(server.pid).memory_info().rss
        names = add_copies(server, "bench", scaled(given, N_MODELS), Path(folder))
        paths = [f"/models/{name}/predict" for name in random.Random(0).sample(names, len(names))]
        for path in paths:
            check_same(path, predictions(server, replace(request, path=path)), expected)
        grown = psutil.Process(server.pid).memory_info().rss - idle
        # wrk does the same work for both: it steps through a list of requests.
        sides = {"many": paths, "one": [request.path] * len(paths)}
        runs = interleaved({side: partial(rate, server, request, sides[side]) for side in sides}, given.repeats)

    (many, many_times), (one, one_times) = (zip(*runs[side], strict=True) for side in sides)
    work = f"predict 1 row, from each of {len(names):,} models in turn"
    print_ratios("Many models", [Ratio(work, "fitline, from one model", PER_SECOND, many, one, 0.8)])
    costs = [
        ["processor time for a prediction, from many models", spread(many_times, " µs")],
        ["processor time for a prediction, from one", spread(one_times, " µs")],
        ["resident memory for each model of 10 features", f"{figure(grown / len(names) / 1024)} KiB"],
    ]
    print_table("Their cost", ["cost", "median (least–greatest)"], costs)


if __name__ == "__main__":
    report(options(__doc__, repeats=3).parse_args())
