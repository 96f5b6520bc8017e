"""Random options on small, awkward tables: each is refused by name, or gives a model that agrees with itself."""

import numpy as np
import pytest

from fitline.errors import FitlineError
from tests.fitting.helpers import Fitted

CASES = 150
TERMS = ["a", "b", "g", "flag", "C(k)", "poly(b, 3)", "sqrt(k)", "log(a)", "a:g", "g:C(k)", "a:b", "same", "C(flag):b"]


def random_case(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    def with_gaps(values):
        return np.where(rng.random(n) < pick(0, 0, 0, 0.1, 0.6), None, values).tolist()

    n = pick(1, 2, 3, 6, 20, 60, 60)
    a, b = rng.uniform(1, 2, n), rng.normal(size=n)
    y = pick(a + b + rng.normal(size=n), a + rng.normal(size=n), 2 * a + 1, np.full(n, 0.1), np.zeros(n))
    data = {
        "a": with_gaps(a * pick(1, 1, 1e-60, 1e60)),
        "b": with_gaps(b + pick(0, 0, 1e6)),
        "same": pick(a, b, np.full(n, 3.3), np.zeros(n)),
        "g": with_gaps(rng.choice(["p", "q", "r"], n, p=[0.05, 0.35, 0.6])),
        "flag": with_gaps(rng.random(n) < 0.5),
        "k": with_gaps(rng.integers(0, 3, n)),
        "w": with_gaps(rng.integers(0, 4, n)),
        "y": with_gaps(y * pick(1, 1, 1e-80, 1e80)),
    }
    penalty = {"alpha": pick(0, 0.1, "cv"), "l1_ratio": pick(0, 0.5, 1), "standardize": pick(True, False)}
    stepper = {"method": "gd", "optimizer": pick("sgd", "adam"), "batch_size": pick(None, 4), "epochs": 5}
    request = {
        "features": [str(term) for term in rng.choice(TERMS, rng.integers(0, 5), replace=False)],
        "intercept": pick(True, True, False),
        "missing": pick("drop", "impute"),
        "weights": pick(None, None, {"column": "w"}, {"column": "w", "kind": "frequency"}),
        "covariance": pick({}, {}, {"type": "HC1"}, {"type": "HC3"}, {"type": "cluster", "column": "k"}),
        "validation": pick(None, {"fraction": 0.3}, {"folds": 2}, {"folds": 3}, {"fold_column": "k"}, {"dataset": "d"}),
        "penalty": pick(None, None, None, penalty),
        "solver": pick({"method": "closed_form"}, {"method": "closed_form"}, {"method": "gd"}, stepper),
        "partition_rows": pick(7, 1000),
    }
    return data, request | {"second": data if request["validation"] == {"dataset": "d"} else None}


def test_any_request_is_refused_or_consistent(precision):
    fitted = 0
    for seed in range(CASES):
        data, request = random_case(np.random.default_rng(seed))
        try:
            ours = Fitted(data, **request)
        except FitlineError:
            continue
        fitted += 1
        interval = "confidence" if ours.model.internals.df else None
        answer = ours.predict(data, invalid="null", explain=True, interval=interval)
        assert len(answer["predictions"]) == len(data["y"]), seed
        assert ours.diagnose().jarque_bera.df == 2, seed
        if request["validation"] in (None, {"folds": 2}, {"folds": 3}) and not request["covariance"].get("column"):
            train, scale = ours.metrics.train, max(abs(value or 0) for value in data["y"])
            again = ours.evaluate(data)
            assert (again.n, again.rmse) == (train.n, pytest.approx(train.rmse, rel=1e-6, abs=1e-9 * scale)), seed
    assert fitted > CASES / 3
