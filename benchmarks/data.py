"""Seeded tables to measure on."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Server


def linear(n_rows: int, n_features: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal features, and a target that is linear in them but for noise of variance 1."""
    random = np.random.default_rng(seed)
    features = random.standard_normal((n_rows, n_features))
    return features, 3 + features @ random.standard_normal(n_features) + random.standard_normal(n_rows)


def as_table(features: np.ndarray, target: np.ndarray | None = None) -> pa.Table:
    """Columns `x1`, `x2`, ... and `y`."""
    table = pa.table({f"x{number}": column for number, column in enumerate(features.T, 1)})
    return table if target is None else table.append_column("y", [target])


def as_csv(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink)
    return sink.getvalue().to_pybytes()


def synthetic(server: Server, n_rows: int, n_features: int) -> str:
    """Have the server make a table with those same columns, and return its id."""
    request = {"kind": "linear", "n_rows": n_rows, "n_features": n_features}
    return server.call("POST", "/datasets/synthetic", json=request).json()["id"]


def fit_synthetic(server: Server, n_rows: int = 1000, n_features: int = 10, **request: Any) -> str:
    return server.fit(dataset=synthetic(server, n_rows, n_features), target="y", **request)


def coefficients(server: Server, model: str, field: str = "estimate") -> list[float]:
    return [row[field] for row in server.call("GET", f"/models/{model}").json()["coefficients"]]


def metrics(server: Server, model: str) -> dict[str, Any]:
    return server.call("GET", f"/models/{model}/metrics").json()


def with_fresh_seeds(fit: Callable[..., str]) -> Callable[[], str]:
    """So that no run finds its split of the rows drawn already."""
    seeds = itertools.count()
    return lambda: fit(seed=next(seeds))
