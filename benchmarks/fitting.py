"""Fits of a stored dataset, from request to finished job, beside libraries that have the rows in memory.

Each run fits a dataset that was just uploaded, with a seed of its own. The peers get column-major arrays, on which
they are quickest. `--only Ridge` measures the fits in closed form.
"""

import json
import subprocess
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LassoCV, Ridge, SGDRegressor
from sklearn.model_selection import train_test_split

from benchmarks.data import as_table, coefficients, linear, metrics
from benchmarks.harness import Server, interleaved, options, picked, rested_seconds, scaled, serve
from benchmarks.peers import HERE, python_of
from benchmarks.ratios import Ratio, check_same, print_ratios

SGD_RATE = 1e-4
TORCH_EPOCHS = 300
HELD_OUT = 0.2


def ridge(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    model = Ridge(alpha=0, solver="cholesky").fit(features, target)
    return np.r_[model.intercept_, model.coef_, model.score(features, target)]


def ridge_held_out(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    # As a DataFrame, the same memory is split in half the time.
    frame = pd.DataFrame(features, copy=False)
    training, held_out, trained, unseen = train_test_split(frame, target, test_size=HELD_OUT, random_state=0)
    model = Ridge(alpha=0, solver="cholesky").fit(training, trained)
    return np.r_[model.intercept_, model.coef_, model.score(training, trained), model.score(held_out, unseen)]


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
    scores = metrics(server, model)
    return [*coefficients(server, model), *(scores[rows]["r2"] for rows in ("train", "validation") if scores[rows])]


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
    on_every_run: bool = False

    def label(self, given: Namespace) -> str:
        return f"{self.work}, {scaled(given, self.shape[0]):,} × {self.shape[1]:,}"


def closed_form(shape: tuple[int, int], target: float, on_every_run: bool = False) -> Contest:
    peer = "scikit-learn `Ridge`, fit and score"
    return Contest("closed form", shape, peer, ridge, with_r2, target, on_every_run=on_every_run)


def hold_out(shape: tuple[int, int]) -> Contest:
    peer = "`train_test_split`, `Ridge` and both scores"
    return Contest("a hold-out", shape, peer, ridge_held_out, with_r2, 2, {"validation": {"fraction": HELD_OUT}}, 0.005)


DESCENT = {"method": "gd", "standardize": False, "tolerance": 0}
LASSO = {"penalty": {"alpha": "cv", "l1_ratio": 1}}
SGD = {"solver": {**DESCENT, "learning_rate": SGD_RATE, "batch_size": 1, "epochs": 20}}
# The two sides draw their own splits and shuffles, so a hold-out, lasso and SGD agree only as far as those allow.
CONTESTS = [
    closed_form((1_300_000, 23), target=2, on_every_run=True),
    closed_form((700_000, 90), target=2, on_every_run=True),
    closed_form((40_000, 900), target=1),
    hold_out((1_000_000, 10)),
    # Sizes that the code was not tuned on.
    closed_form((2_100_000, 14), target=2, on_every_run=True),
    closed_form((850_000, 55), target=2, on_every_run=True),
    closed_form((55_000, 650), target=1),
    closed_form((30_000, 1_200), target=1),
    hold_out((1_400_000, 27)),
    Contest("closed form", (1_000_000, 20), "statsmodels `OLS` with standard errors", ols, with_errors, 10),
    Contest("lasso, alpha by 5 folds", (1_000_000, 100), "`LassoCV`", lasso, coefficients, 10, LASSO, 0.01),
    Contest("20 epochs of per-row SGD", (300_000, 40), "`SGDRegressor`", sgd, coefficients, 2, SGD, 0.03),
]


def against_library(server: Server, given: Namespace, contest: Contest) -> Ratio:
    label = contest.label(given)
    features, target = linear(scaled(given, contest.shape[0]), contest.shape[1])
    features = np.asfortranarray(features)
    table = as_table(features, target)
    theirs = partial(contest.theirs, features, target)
    seeds = count()

    def on_new_dataset(use: Callable[[Callable[[], str]], Any]) -> Any:
        dataset = server.upload(table)
        result = use(partial(server.fit, dataset=dataset, target="y", seed=next(seeds), **contest.request))
        server.call("DELETE", f"/datasets/{dataset}")
        return result

    def their_seconds() -> float:
        # After an upload, a virtual machine can take seconds to hand out memory again. That is no fault of the peer's.
        np.ones((2, *features.shape))
        return rested_seconds(theirs)

    check_same(label, on_new_dataset(lambda fit: contest.ours(server, fit())), theirs(), contest.tolerance)
    times = interleaved({"ours": partial(on_new_dataset, rested_seconds), "theirs": their_seconds}, given.repeats)
    return Ratio(label, contest.peer, " s", **times, target=contest.target, on_every_run=contest.on_every_run)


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
        for contest in CONTESTS:
            if picked(given, f"{contest.label(given)} {contest.peer}"):
                yield against_library(server, given, contest)
        yield from against_pytorch(server, given)


if __name__ == "__main__":
    print_ratios("Fitting", ratios(options(__doc__).parse_args()))
