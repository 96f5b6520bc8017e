"""A mixed load for some minutes, with its errors and the server's memory over time. Fails on any error."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import httpx

from benchmarks.data import as_csv, as_table, fit_synthetic, linear
from benchmarks.harness import Server, figure, print_table, repeating, serve
from benchmarks.load import Request, drive
from benchmarks.serving import prediction_request

FITS = [
    {},
    {"solver": {"method": "gd"}, "validation": {"fraction": 0.2}},
    {"penalty": {"alpha": "cv", "l1_ratio": 1}},
    {"covariance": {"type": "HC3"}, "validation": {"folds": 5}},
]


class Soak:
    """Users at work beside a stream of single predictions. Each deletes what it makes, so memory should stay flat."""

    def __init__(self, server: Server) -> None:
        self.server, self.rounds, self.errors = server, [], []
        features, target = linear(20_000, 10)
        self.table = as_csv(as_table(features, target))
        self.batches = [prediction_request(form, features[:5_000]) for form in ("rows", "columns", "arrow")]
        self.single = prediction_request("rows", features[:1])
        self.live_model = fit_synthetic(server, name="bench")

    def retrain(self) -> None:
        """Fit new models and move the name that the predictions use to each."""
        dataset = Request("/datasets", self.table, "text/csv").send(self.server).json()["id"]
        for request in FITS:
            model = self.server.fit(dataset=dataset, target="y", **request)
            self.server.call("PUT", f"/models/{model}/names/bench")
            retired, self.live_model = self.live_model, model
            self.server.call("DELETE", f"/models/{retired}")
        self.server.call("POST", f"/models/bench/metrics?dataset={dataset}")
        self.server.call("DELETE", f"/datasets/{dataset}")

    def predict_batches(self) -> None:
        for request in self.batches:
            request.send(self.server)

    def browse(self) -> None:
        for path in ("/datasets", "/jobs", "/models", "/models/bench", "/models/bench/metrics", "/metrics"):
            self.server.call("GET", path)

    def blunder(self) -> None:
        for path in ("/datasets", "/fit", "/models/bench/predict"):
            response = self.server.client.post(path, json={"rows": "none"})
            if not response.is_client_error:
                raise RuntimeError(f"A bad POST {path} answered {response.status_code}")

    def attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
            self.rounds.append(work.__name__)
        except (RuntimeError, httpx.HTTPError) as error:
            self.errors.append(f"{work.__name__}: {error!r}")

    def run(self, minutes: float, readings: int = 10) -> Iterator[list[object]]:
        with ExitStack() as users:
            for work in (self.retrain, self.predict_batches, self.browse, self.blunder):
                users.enter_context(repeating(partial(self.attempt, work), pause=0.1))
            for reading in range(1, readings + 1):
                load = drive(self.server, self.single, partial(time.sleep, 60 * minutes / readings), 4, pause_ms=2)
                self.errors += ["a single prediction failed"] * load.errors
                rounds, self.rounds = self.rounds, []
                counts = [f"{load.requests:,}", rounds.count("retrain") * len(FITS), len(rounds), len(self.errors)]
                yield [figure(minutes * reading / readings), *counts, figure(load.p99_ms), figure(self.server.memory())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    duration = parser.parse_args().minutes
    with serve() as service:
        soak = Soak(service)
        header = ["minute", "single predictions", "fits", "rounds of other work", "errors so far", "p99, ms", "MiB"]
        print_table("Mixed load", header, soak.run(duration))
        logged = [line for line in service.log.read_text().splitlines() if '"level":"error"' in line]
    sys.exit("\n".join(soak.errors[:5] + logged[:2]) or None)
