"""Fits without a finite estimate are refused by name, and those that only come close are not."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit

from fitline.errors import InvalidError
from tests.fitting.helpers import Fitted, refusal

RANDOM = np.random.default_rng(0)
X, Z = RANDOM.normal(size=(2, 200))
A, B = RANDOM.integers(-3, 4, (2, 200)) * 1.0
G = RANDOM.choice(list("abcd"), 200)
COINS = RANDOM.integers(0, 2, 200)
COUNTS = RANDOM.poisson(3, 200)
COLUMNS = {"x": X, "z": Z, "a": A, "b": B, "least": np.minimum(A, B), "g": G, "h": np.where(Z > 0, "u", "v")}


@pytest.mark.parametrize(
    ("family", "features", "target", "cause"),
    [
        ("binomial", ["z", "x"], X > 0.3, ": 'x' predicts"),
        ("binomial", ["x", "z", "a"], X + 2 * Z > 0.3, "combination of 'z', 'x'"),
        ("binomial", ["x", "a"], np.where(A == 1, COINS, A > 1), ": 'a' predicts"),
        ("binomial", ["x", "a", "b"], np.where(A + B == 1, COINS, A + B > 1), "combination of"),
        ("binomial", ["x", "g"], np.where(G == "c", 1, COINS), "is 1 in every row of 'g[c]'"),
        ("binomial", ["x*g"], np.where(G == "b", X > 0.2, COINS), "'x:g[b]'"),
        ("poisson", ["x", "g"], np.where(G == "a", 0, COUNTS), "is 0 in every row of 'g[a]'"),
        ("poisson", ["g*h"], np.where((G == "b") & (Z > 0), 0, COUNTS), "'g[b]:h[u]'"),
        ("poisson", ["a", "b", "least"], np.where(A > B, 0, COUNTS), "'least'"),
        ("poisson", ["x"], 0 * COUNTS, "is 0 in every row."),
    ],
)
def test_separation_is_refused_by_name_and_a_penalty_is_a_way_out(family, features, target, cause):
    data = COLUMNS | {"y": target}
    refused = refusal(Fitted, data, features=features, family=family)
    assert refused.startswith("separation")
    assert cause in refused
    if target.any():
        assert np.isfinite(Fitted(data, features=features, family=family, penalty={"alpha": 0.01})["estimate"]).all()


def test_a_weighted_target_that_is_always_yes_is_refused():
    data = {"x": X, "y": np.ones(200), "w": np.exp(Z)}
    assert "is 1 in every row." in refusal(Fitted, data, features=["x"], family="binomial", weights={"column": "w"})


def test_a_fold_that_is_separated_says_so():
    data = {"x": [1, 2, 3, 4, 5, 6, 2, 5], "y": [0, 0, 0, 1, 1, 1, 1, 0], "fold": [0, 1, 0, 1, 0, 1, 2, 2]}
    assert "outside one fold" in refusal(Fitted, data, family="binomial", validation={"fold_column": "fold"})


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3, 3 + 1e-7, 5, 6], [0, 0, 1, 0, 1, 1]),
        (np.arange(2000.0), np.r_[np.zeros(999), 1, 0, np.ones(999)]),
        (np.r_[X, 1e12], np.r_[X + Z > 0, 1]),
    ],
)
def test_a_strong_effect_or_a_far_row_is_no_separation(x, y):
    ours = Fitted({"x": x, "y": y}, features=["x"], family="binomial")
    columns = np.column_stack([np.ones(len(x)), x])
    chances = expit(columns @ ours["estimate"])
    covariance = np.linalg.inv((columns.T * chances * (1 - chances)) @ columns)
    assert covariance @ (columns.T @ (y - chances)) / ours["std_error"] == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_refusals_are_those_that_a_linear_program_finds(family):
    verdicts = []
    for seed in range(50):
        random = np.random.default_rng(seed)
        columns = np.column_stack([np.ones(14), random.integers(-1, 3, (14, 3))])
        linear = columns[:, 1:] @ random.normal(0, 1, 3)
        y = random.random(14) < expit(linear) if family == "binomial" else random.poisson(np.exp(linear - 2))
        towards = columns * np.where(y == 0, -1, 1)[:, None]
        is_fixed = (y > 0) & (family == "poisson")
        best = linprog(-towards.sum(axis=0), -towards, np.zeros(14), towards[is_fixed], 0 * y[is_fixed], (-1, 1))
        try:
            Fitted(dict(zip("abc", columns.T[1:], strict=True)) | {"y": y}, family=family)
            code = None
        except InvalidError as error:
            code = error.code
        assert code == ("separation" if best.fun < -1e-7 else None), seed
        verdicts.append(code)
    assert 10 < verdicts.count(None) < 40
