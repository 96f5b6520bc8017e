"""Fits of a stored dataset, from request to finished job, beside libraries that have the rows in memory."""

import json
import subprocess
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LassoCV, Ridge, SGDRegressor

from benchmarks.data import as_table, coefficients, linear, metrics, with_fresh_seeds
from benchmarks.harness import Server, interleaved, options, picked, rested_seconds, scaled, serve
from benchmarks.peers import HERE, python_of
from benchmarks.ratios import Ratio, check_same, print_ratios

SGD_RATE = 1e-4
TORCH_EPOCHS = 300


def ridge(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    model = Ridge(alpha=0, solver="cholesky").fit(features, target)
    return np.r_[model.intercept_, model.coef_, model.score(features, target)]


def ols(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    result = sm.OLS(target, sm.add_constant(features)).fit()
    return np.r_[result.params, result.bse]


def lasso(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    model = LassoCV(cv=5).fit(features, target)
    return np.r_[model.intercept_, model.coef_]


def sgd(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    # Its loss is half of the squared error, so twice the rate takes the same steps.
    model = SGDRegressor(penalty=None, learning_rate="constant", eta0=2 * SGD_RATE, max_iter=20, tol=None)
    model.fit(features, target)
    return np.r_[model.intercept_, model.coef_]


def with_r2(server: Server, model: str) -> list[float]:
    return [*coefficients(server, model), metrics(server, model)["train"]["r2"]]


def with_errors(server: Server, model: str) -> list[float]:
    return coefficients(server, model) + coefficients(server, model, "std_error")


@dataclass(frozen=True)
class Contest:
    work: str
    shape: tuple[int, int]
    peer: str
    theirs: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ours: Callable[[Server, str], list[float]]  # reads from a model what `theirs` returns
    target: float
    request: dict[str, Any] = field(default_factory=dict)
    tolerance: float = 1e-8

    def label(self, given: Namespace) -> str:
        return f"{self.work}, {scaled(given, self.shape[0]):,} × {self.shape[1]:,}"


def closed_form(shape: tuple[int, int], target: float) -> list[Contest]:
    return [
        Contest("closed form", shape, "scikit-learn `Ridge`, fit and score", ridge, with_r2, target),
        Contest("closed form", shape, "statsmodels `OLS` with standard errors", ols, with_errors, 10),
    ]


DESCENT = {"method": "gd", "standardize": False, "tolerance": 0}
LASSO = {"penalty": {"alpha": "cv", "l1_ratio": 1}}
SGD = {"solver": {**DESCENT, "learning_rate": SGD_RATE, "batch_size": 1, "epochs": 20}}
# The two sides draw their own folds and shuffles, so lasso and SGD agree only as far as those allow.
CONTESTS = [
    *closed_form((1_000_000, 20), target=2),
    *closed_form((50_000, 1_000), target=0.9),
    *closed_form((1_000_000, 100), target=2),
    Contest("lasso, alpha by 5 folds", (1_000_000, 100), "`LassoCV`", lasso, coefficients, 10, LASSO, 0.01),
    Contest("20 epochs of per-row SGD", (300_000, 40), "`SGDRegressor`", sgd, coefficients, 2, SGD, 0.03),
]


def against_libraries(server: Server, given: Namespace) -> Iterator[Ratio]:
    contests = [contest for contest in CONTESTS if picked(given, f"{contest.label(given)} {contest.peer}")]
    for (n_rows, n_features), group in groupby(contests, lambda contest: contest.shape):
        features, target = linear(scaled(given, n_rows), n_features)
        dataset = server.upload(as_table(features, target))
        for contest in group:
            ours = with_fresh_seeds(partial(server.fit, dataset=dataset, target="y", **contest.request))
            theirs, label = partial(contest.theirs, features, target), contest.label(given)
            check_same(label, contest.ours(server, ours()), theirs(), contest.tolerance)
            measures = {"ours": partial(rested_seconds, ours), "theirs": partial(rested_seconds, theirs)}
            yield Ratio(label, contest.peer, " s", **interleaved(measures, given.repeats), target=contest.target)
        server.call("DELETE", f"/datasets/{dataset}")


def against_pytorch(server: Server, given: Namespace) -> Iterator[Ratio]:
    label = "the AdamW curve example, 10,000 epochs"
    if not picked(given, label):
        return
    x = np.linspace(-1, 1, 2001)
    y = np.polyval([11, -9, -6, 15, 8, -12, 3], x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    fit = partial(server.fit, dataset=server.upload({"x": x, "y": y}), target="y", features=["poly(x, 6)"])
    adamw = {**DESCENT, "optimizer": "adamw", "learning_rate": 1e-3, "eps": 1e-7, "batch_size": 32}

    def pytorch(solver: dict[str, Any], held_out: int) -> dict[str, Any]:
        request = json.dumps({"x": x.tolist(), "y": y.tolist(), "solver": solver, "held_out": held_out})
        command = [python_of("torch"), HERE / "torch_curve.py"]
        return json.loads(subprocess.check_output(command, input=request, text=True))

    # With nothing left to chance, the two must take the very same steps.
    orderly = {**adamw, "epochs": 5, "shuffle": False, "init": "zeros"}
    check_same(label, coefficients(server, fit(solver=orderly)), pytorch(orderly, held_out=0)["coefficients"])

    example = {**adamw, "epochs": 10_000, "shuffle": True, "init": "kaiming_uniform"}
    ours, epochs = partial(fit, solver=example, validation={"fraction": 0.2}), scaled(given, TORCH_EPOCHS)
    ours()
    measures = {
        "ours": partial(rested_seconds, ours),
        "theirs": lambda: pytorch({**example, "epochs": epochs}, held_out=400)["seconds"] * 10_000 / epochs,
    }
    peer = f"PyTorch with a DataLoader, scaled from {epochs} epochs"
    yield Ratio(label, peer, " s", **interleaved(measures, given.repeats), target=300)


def ratios(given: Namespace) -> Iterator[Ratio]:
    with serve() as server:
        yield from against_libraries(server, given)
        yield from against_pytorch(server, given)


if __name__ == "__main__":
    print_ratios("Fitting", ratios(options(__doc__).parse_args()))
