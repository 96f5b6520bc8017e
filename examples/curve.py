"""Fit a polynomial by AdamW, and compare it with the closed form and the truth. Needs a running fitline."""

from pathlib import Path

from common import call, fit, plot
from numpy.polynomial.polynomial import polyval

truth = [3, -12, 8, 15, -6, -9, 11]
data = {"kind": "polynomial", "n_rows": 2001, "degree": 6, "noise": 0.1, "coefficients": truth, "seed": 42}
dataset = call("/datasets/synthetic", data)["id"]
problem = {"dataset": dataset, "target": "y", "features": ["poly(x, 6)"], "validation": {"fraction": 0.2}}
adamw = {"method": "gd", "optimizer": "adamw", "learning_rate": 1e-3, "eps": 1e-7, "batch_size": 32}
adamw |= {"epochs": 10_000, "tolerance": 0, "init": "kaiming_uniform", "standardize": False}

# AdamW decays every weight by default, so its coefficients end nearer to zero than those of the closed form.
fits = {"AdamW": fit("curve-adamw", **problem, solver=adamw), "closed form": fit("curve-exact", **problem)}
fits["truth"] = truth
for name, coefficients in fits.items():
    print(f"{name:12}", *(f"{value:8.3f}" for value in coefficients))

rows = call(f"/datasets/{dataset}/rows?limit=2001")["rows"]
x, y = [row["x"] for row in rows], [row["y"] for row in rows]
lines = [{"x": x, "y": polyval(x, coefficients), "name": name} for name, coefficients in fits.items()]
plot(
    Path(__file__).with_suffix(".html"),
    "curve-adamw",
    "y by x",
    [{"x": x, "y": y, "mode": "markers", "name": "data"}, *lines],
)
