"""Fits of the other families with their errors and scores, beside peers that find only the estimates."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from benchmarks.data import as_table, coefficients
from benchmarks.fitting import with_errors
from benchmarks.harness import Server, interleaved, options, picked, rested_seconds, scaled, serve
from benchmarks.load import drive
from benchmarks.peers import HERE, python_of
from benchmarks.peers.scripts import rscript, run_script
from benchmarks.ratios import PER_SECOND, Ratio, check_same, print_ratios
from benchmarks.serving import prediction_request, predictions

GLM_SHAPES = [(1_000_000, 20), (500_000, 100)]
# The inverse link, and a draw of the target from the linear predictor.
FAMILIES = {
    "gaussian": (lambda linear: linear, lambda random, linear: random.normal(linear)),
    "binomial": (lambda linear: 1 / (1 + np.exp(-linear)), lambda random, linear: random.logistic(linear) > 0),
    "poisson": (np.exp, lambda random, linear: random.poisson(np.exp(linear))),
    "gamma": (np.exp, lambda random, linear: random.gamma(2, np.exp(linear) / 2)),
    "huber": (lambda linear: linear, lambda random, linear: linear + random.standard_t(3, len(linear))),
    "quantile": (lambda linear: linear, lambda random, linear: linear + random.lognormal(0 * linear)),
}
SCIKIT_LEARN = {"binomial": partial(LogisticRegression, C=np.inf), "poisson": partial(PoissonRegressor, alpha=0)}
R_PEERS = {"quantile": 'R `rq(method = "pfn")`', "huber": "R `MASS::rlm`"}


def table_for(family: str, n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Features that are correlated by 0.5, in units from 0.1 to 100 and away from 0, and a target of this family."""
    random = np.random.default_rng(0)
    standard = (random.standard_normal((n_rows, n_features)) + random.standard_normal((n_rows, 1))) * 0.5**0.5
    linear = standard @ random.standard_normal(n_features)
    target = FAMILIES[family][1](random, 0.3 + linear * (0.8 / linear.std())).astype(float)
    standard += random.uniform(-3, 3, n_features)
    return standard * 10 ** random.uniform(-1, 2, n_features), target


def fitter(server: Server, family: str, dataset: str) -> Callable[..., str]:
    quantile = 0.9 if family == "quantile" else None
    return partial(server.fit, dataset=dataset, target="y", family=family, quantile=quantile)


def newton_cholesky(family: str, features: np.ndarray, target: np.ndarray, **settings: float) -> np.ndarray:
    model = SCIKIT_LEARN[family](solver="newton-cholesky", **settings).fit(features, target)
    return np.r_[model.intercept_, model.coef_.ravel()]


def check_each(label: str, ours: list[float], theirs: list[float], sizes: np.ndarray, tolerance: float) -> None:
    """Columns differ in their units, so each value is compared in multiples of its own size."""
    check_same(label, np.divide(ours, sizes), np.divide(theirs, sizes), tolerance)


def against_python(server: Server, given: Namespace, family: str, shape: tuple[int, int]) -> Iterator[Ratio]:
    n_rows, n_features = scaled(given, shape[0]), shape[1]
    if not picked(given, label := f"{family}, {n_rows:,} × {n_features}"):
        return
    features, target = table_for(family, n_rows, n_features)
    table = as_table(features, target)
    ours = fitter(server, family, dataset := server.upload(table))
    theirs = partial(newton_cholesky, family, features, target)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    with run_script([python_of("glum"), HERE / "glum_fits.py"], columns) as glum:
        estimates, errors = np.reshape(with_errors(server, ours()), (2, -1))
        # The peers are checked at tight tolerances, and timed at their looser defaults.
        check_each(label, estimates, glum.answer(f"{family} exactly"), errors, 1e-6)
        check_each(label, estimates, theirs(tol=1e-10), errors, 1e-6)
        measures = {
            "ours": partial(rested_seconds, ours),
            "glum": partial(glum.seconds, family),
            "scikit-learn `newton-cholesky`": partial(rested_seconds, theirs),
        }
        times = interleaved(measures, given.repeats)
    server.call("DELETE", f"/datasets/{dataset}")
    best = min(times.keys() - {"ours"}, key=lambda peer: statistics.median(times[peer]))
    yield Ratio(label, best, " s", times["ours"], times[best], target=3)


def against_r(server: Server, given: Namespace, family: str) -> Iterator[Ratio]:
    n_rows = scaled(given, 1_000_000)
    if not picked(given, label := f"{family}, {n_rows:,} × 10"):
        return
    table = as_table(*table_for(family, n_rows, 10))
    ours = fitter(server, family, dataset := server.upload(table))
    with run_script([*rscript(), HERE / "families.R"], dict(zip(table.column_names, table.columns, strict=True))) as r:
        estimates, errors = np.reshape(with_errors(server, ours()), (2, -1))
        their_estimates, their_errors = np.reshape(r.answer(f"{family}_with_errors"), (2, -1))
        check_each(label, estimates, their_estimates, errors, 1e-6)
        check_each(label, errors, their_errors, errors, 1e-4)
        measures = {"ours": partial(rested_seconds, ours), "theirs": partial(r.seconds, family)}
        yield Ratio(label, R_PEERS[family], " s", **interleaved(measures, given.repeats), target=2)
    server.call("DELETE", f"/datasets/{dataset}")


def single_predictions(server: Server, given: Namespace) -> Iterator[Ratio]:
    labels = {family: f"predict 1 row, {family}" for family in FAMILIES if family != "gaussian"}
    labels = {family: label for family, label in labels.items() if picked(given, label)}

    def rate_of(family: str) -> Callable[[], float]:
        features, target = table_for(family, 1000, 10)
        model = fitter(server, family, server.upload(as_table(features, target)))()
        request = replace(prediction_request("rows", features[:1]), path=f"/models/{model}/predict")
        intercept, *slopes = coefficients(server, model)
        check_same(family, predictions(server, request), FAMILIES[family][0](intercept + features[:1] @ slopes))
        return lambda: drive(server, request, partial(time.sleep, given.seconds)).faultless().per_second

    if labels:
        rates = interleaved({family: rate_of(family) for family in ("gaussian", *labels)}, given.repeats)
        for family, label in labels.items():
            yield Ratio(label, "a Gaussian model", PER_SECOND, rates[family], rates["gaussian"], target=0.9)


def ratios(given: Namespace) -> Iterator[Ratio]:
    with serve() as server:
        for shape in GLM_SHAPES:
            for family in SCIKIT_LEARN:
                yield from against_python(server, given, family, shape)
        for family in R_PEERS:
            yield from against_r(server, given, family)
        yield from single_predictions(server, given)


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="length of each run of wrk")
    print_ratios("Families", ratios(parser.parse_args()))
