"""Questions to a model through HTTP, beside statsmodels with its rows and its fit already in this process."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from scipy.special import expit

from benchmarks.data import as_table, coefficients, linear
from benchmarks.harness import (
    Server,
    interleaved,
    options,
    picked,
    print_table,
    rested_seconds,
    scaled,
    seconds,
    serve,
    spread,
)
from benchmarks.ratios import Ratio, check_same, print_ratios

N_FEATURES = 20
MOST_MILLISECONDS = 10


def compared(label: str, peer: str, ours: Callable[[], Any], theirs: Callable[[], Any], given: Namespace) -> Ratio:
    check_same(label, ours(), theirs(), 1e-6)
    sides = {"ours": partial(rested_seconds, ours), "theirs": partial(rested_seconds, theirs)}
    return Ratio(label, f"statsmodels `{peer}`", " s", **interleaved(sides, given.repeats), target=3)


def ratios(server: Server, features: np.ndarray, target: np.ndarray, given: Namespace) -> Iterator[Ratio]:
    size = f"{len(target):,} × {N_FEATURES}"
    design = sm.add_constant(features)
    if picked(given, label := f"average effects of a logistic fit, {size}"):
        outcome = (np.random.default_rng(1).random(len(target)) < expit(target / target.std())) * 1.0
        model = server.fit(dataset=server.upload(as_table(features, outcome)), target="y", family="binomial")
        logit = sm.Logit(outcome, design).fit(disp=False)

        def our_effects() -> list[list[float]]:
            rows = server.call("GET", f"/models/{model}/effects").json()["effects"]
            return [[row[field] for row in rows] for field in ("estimate", "std_error")]

        def their_effects() -> list[np.ndarray]:
            found = logit.get_margeff()
            return [found.margeff, found.margeff_se]

        yield compared(label, "get_margeff", our_effects, their_effects, given)

    if picked(given, label := f"a fit with Newey-West errors, {size}"):
        dataset = server.upload(as_table(features, target))
        settings = {"maxlags": int(4 * (len(target) / 100) ** (2 / 9)), "use_correction": True}
        yield compared(
            label,
            "OLS",
            lambda: coefficients(
                server, server.fit(dataset=dataset, target="y", covariance={"type": "HAC"}), "std_error"
            ),
            lambda: sm.OLS(target, design).fit(cov_type="HAC", cov_kwds=settings).bse,
            given,
        )


def report_tests(server: Server, features: np.ndarray, target: np.ndarray) -> None:
    model = server.fit(dataset=server.upload(as_table(features, target)), target="y")
    test = partial(server.call, "POST", f"/models/{model}/test", json={"hypotheses": ["x1 = x2", "2*x3 + x4 = 1"]})
    theirs = sm.OLS(target, sm.add_constant(features)).fit().f_test("x1 = x2, 2*x3 + x4 = 1")
    check_same("a hypothesis test", test().json()["statistic"], theirs.fvalue)
    times = [1000 * seconds(test) for _ in range(200)]
    verdict = f"under {MOST_MILLISECONDS} ms, {'met' if np.median(times) < MOST_MILLISECONDS else '**missed**'}"
    row = [f"two hypotheses, {len(target):,} × {N_FEATURES}", spread(times, " ms"), verdict]
    print_table("A test, 200 times: median (least–greatest)", ["work", "fitline", "target"], [row])


def main(given: Namespace) -> None:
    features, target = linear(scaled(given, 1_000_000), N_FEATURES)
    with serve() as server:
        print_ratios("Questions to a model", ratios(server, features, target, given))
        if picked(given, "a hypothesis test"):
            report_tests(server, features, target)


if __name__ == "__main__":
    main(options(__doc__, repeats=3).parse_args())
