"""Run each kind of fit once while the image is built, so that no user waits for Numba to compile."""

import itertools
import subprocess

import httpx
import numpy as np

SOLVERS = [
    {"solver": {"method": "closed_form"}, "covariance": {"type": "HC3"}, "validation": {"fraction": 0.2}},
    {"covariance": {"type": "cluster", "column": "group"}, "weights": {"column": "weight"}},
    {"penalty": {"alpha": "cv", "l1_ratio": 0.5}, "validation": {"folds": 3}},
    {"group_by": "store", "covariance": {"type": "cluster", "column": "group"}},
    {"solver": {"method": "gd"}},
    {"solver": {"method": "gd"}, "penalty": {"alpha": 0.1, "l1_ratio": 1}},
    {"solver": {"method": "gd", "optimizer": "adam", "epochs": 2}},
    {"solver": {"method": "gd", "optimizer": "sgd", "epochs": 2, "batch_size": 32}},
    {"solver": {"method": "gd", "optimizer": "adamw", "epochs": 2, "batch_size": 32}, "validation": {"fraction": 0.2}},
]
TERMS = [["x", "z"], ["poly(x, 2)", "group"]]


def warm_up(client: httpx.Client) -> None:
    # Small and large problems are solved in different precisions, by different code.
    for n_rows in (100, 500_000):
        x, z, noise = np.random.default_rng(0).standard_normal((3, n_rows))
        columns = {"x": x, "z": z, "y": x + z + noise, "weight": 1 + z**2, "group": np.resize(list("abcde"), n_rows)}
        # Two of them form a chain, as poorly connected effects do.
        rows = np.arange(n_rows)
        ids = {"worker": rows // 4, "firm": (rows + 1) // 8, "year": rows % 3}
        columns["store"] = np.arange(n_rows) % 3
        table = {"columns": {name: values.tolist() for name, values in (columns | ids).items()}}
        client.post("/datasets?name=table", json=table).raise_for_status()
        client.post(
            "/fit?wait=300", json={"dataset": "table", "target": "y", "exclude": list(ids), "name": "plain"}
        ).raise_for_status()
        client.get("/models/plain/diagnostics").raise_for_status()
        for count in (1, 2, 3):
            body = {"dataset": "table", "target": "y", "features": ["x"], "absorb": list(ids)[:count]}
            client.post("/fit?wait=300", json=body).raise_for_status()
        for features, request in itertools.product(TERMS, SOLVERS):
            body = {"dataset": "table", "target": "y", "features": features, **request}
            client.post("/fit?wait=300", json=body).raise_for_status()


with subprocess.Popen(["fitline", "serve", "--store", "memory", "--port", "8765"]) as server:
    try:
        until_listening = httpx.HTTPTransport(retries=7)
        with httpx.Client(base_url="http://127.0.0.1:8765", transport=until_listening, timeout=330) as client:
            warm_up(client)
    finally:
        server.terminate()
