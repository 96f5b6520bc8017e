"""Fit a plane by full-batch descent, which ends where the closed form does. Needs a running fitline."""

from pathlib import Path

from fitline.client import Client

steps = {"method": "gd", "learning_rate": 0.8, "epochs": 100, "tolerance": 0, "init": "uniform", "standardize": False}

with Client() as client:
    data = client.synthetic("linear", n_rows=10_000, n_features=5, noise=50)
    descent = client.fit(data, "y", name="plane-descent", solver=steps, validation={"fraction": 0.2})
    exact = client.fit(data, "y", name="plane-exact", validation={"fraction": 0.2})

    for label, model in {"descent": descent, "closed form": exact}.items():
        scores = client.metrics(model).validation
        print(f"{label:11}  validation MSE {scores.mse:.6g}, R² {scores.r2:.5f}")

    page = Path(__file__).with_suffix(".html")
    page.write_text(client.report(descent, beside=exact), encoding="utf-8")
    print(f"Wrote {page}")
