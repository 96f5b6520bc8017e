"""Fit a plane by full-batch descent, which ends where the closed form does. Needs a running fitline."""

from pathlib import Path

from common import call, fit, plot

dataset = call("/datasets/synthetic", {"kind": "linear", "n_rows": 10_000, "n_features": 5, "noise": 50})["id"]
problem = {"dataset": dataset, "target": "y", "validation": {"fraction": 0.2}}
descent = {"method": "gd", "learning_rate": 0.8, "epochs": 100, "tolerance": 0, "init": "uniform", "standardize": False}

fit("plane-descent", **problem, solver=descent)
fit("plane-exact", **problem)

sample = call(f"/datasets/{dataset}/rows?limit=1000")
actual, predicted = (
    [row["y"] for row in sample["rows"]],
    call("/models/plane-descent/predict", {"rows": sample["rows"]})["predictions"],
)
points = {"x": predicted, "y": actual, "mode": "markers", "name": "1,000 rows"}
plot(Path(__file__).with_suffix(".html"), "plane-descent", "Actual by predicted", [points])
