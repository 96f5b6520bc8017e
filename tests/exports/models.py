"""Models with every kind of term, and rows to predict from."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np

from tests.fitting.helpers import Fitted

ODD_LEVELS = ["O'Hara", 'say "hi"', "back\\slash", "end\\", "a", "A", "%s ? :x $1", "two\r\nlines", "東京", "'; --"]
ODD_NAMES = ['say "x"', "it's", "tick`tock", "back\\slash", "select", "prediction", "_0", "größe; --"]


def table(n=240, seed=0, gaps=False):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(5, 2, n), rng.lognormal(0, 1, n)
    start = datetime(1969, 12, 30)
    columns = {
        "x": x.tolist(),
        "z": z.tolist(),
        "twice": (2 * x).tolist(),
        "big": rng.integers(10**9, 4 * 10**9, n).tolist(),
        "huge": (rng.uniform(1, 2, n) * 1e200).tolist(),
        "vast": (rng.uniform(1, 2, n) * 1e180).tolist(),
        "tiny": (rng.uniform(1, 2, n) * 1e-250).tolist(),
        "g": rng.choice(["a", "b", "c"], n).tolist(),
        "h": rng.choice(["u", "v"], n).tolist(),
        "same": ["only"] * n,
        "odd": rng.choice(ODD_LEVELS, n).tolist(),
        "cyl": rng.choice([4, 6, 8], n).tolist(),
        "dose": rng.choice([-0.1, 0.0, 1 / 3, 1e-7, 1e22], n).tolist(),
        "flag": (rng.random(n) < 0.5).tolist(),
        "sold": [start + timedelta(microseconds=int(each)) for each in rng.integers(0, 4 * 86400e6, n)],
        "day": [datetime(2024, 1, 1) + timedelta(seconds=each) for each in rng.choice([0, 86400, 3599.999999], n)],
        **{name: rng.normal(size=n).tolist() for name in ODD_NAMES},
    }
    columns["g again"] = [level.upper() for level in columns["g"]]
    if gaps:
        columns = {name: [None if rng.random() < 0.2 else v for v in values] for name, values in columns.items()}
    y = 3 + 2 * x - z + rng.normal(size=n)
    return columns | {"y": y.tolist(), "far": (y * 1e300).tolist(), "w": rng.integers(1, 4, n).tolist()}


_IMPUTED = ["x", "log(z)", "poly(big, 2):h", "g", "C(cyl)", "flag", "sold", "C(day)", "C(flag):x", "C(dose)"]
_AVERAGED = ["g", "h", "g:h", "poly(x, 2):g", "C(cyl)", "log(z):h:C(cyl)", "same"]
REQUESTS = {
    "numbers": {"features": ["x", "z", "big"]},
    "powers": {"features": ["poly(x, 6)", "poly(big, 4)", "poly(log(z), 2)"]},
    "functions": {"features": ["log(z)", "sqrt(z)", "log(big)"], "target": "sqrt(w)"},
    "products": {"features": ["x:z", "big:cyl", "x:g", "g:h", "log(z):h:C(cyl)", "poly(z, 2):flag"]},
    "categories": {"features": ["g", "odd", "C(cyl)", "C(dose)", "C(flag)", "C(day)", "same"]},
    "booleans and dates": {"features": ["flag", "sold", "poly(day, 2)"]},
    "a date near 1970": {"features": ["sold"], "intercept": False},
    "imputed": {"features": _IMPUTED, "missing": "impute"},
    "averaged": {"features": _AVERAGED, "unseen": "average"},
    "imputed without gaps": {"features": _AVERAGED, "missing": "impute"},
    "collinear": {"features": ["x", "twice", "g", "g again"]},
    "no intercept": {"features": ["g", "h", "x"], "intercept": False},
    "no features": {"features": []},
    "odd names": {"features": ODD_NAMES},
    "far from 1": {"features": ["huge", "tiny", "huge:vast:tiny"]},
    "a target near overflow": {"features": ["poly(x, 3)", "g"], "target": "far"},
    "penalised": {"features": ["x", "z", "g"], "penalty": {"alpha": "cv", "l1_ratio": 1.0}},
    "descent": {"features": ["x", "g"], "solver": {"method": "gd"}, "validation": {"fraction": 0.2}},
    "unconverged": {"features": ["x", "z"], "solver": {"method": "gd", "learning_rate": 0.01, "epochs": 3}},
    "huber": {"features": ["x", "twice", "g"], "family": "huber", "weights": {"column": "w"}},
    "quantile": {"features": ["poly(x, 2)", "g"], "family": "quantile", "quantile": 0.9},
    "robust": {"features": ["x", "twice", "g"], "covariance": {"type": "HC3"}, "weights": {"column": "w"}},
    "clustered": {"features": ["x"], "covariance": {"type": "cluster", "column": "odd"}, "validation": {"folds": 4}},
}


@cache
def fitted(kind):
    return Fitted(table(gaps=kind == "imputed"), **REQUESTS[kind])


def new_rows(kind, n=20):
    """With the weights, which intervals may need, and which give a model without features its rows."""
    rows = table(n, seed=1, gaps=kind == "imputed")
    return {name: rows[name] for name in (*(column.name for column in fitted(kind).model.inputs), "w")}
