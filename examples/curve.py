"""Fit a polynomial by AdamW, and compare it with the closed form and the truth. Needs a running fitline."""

from pathlib import Path

from fitline.client import Client

truth = [3, -12, 8, 15, -6, -9, 11]
adamw = {"method": "gd", "optimizer": "adamw", "learning_rate": 1e-3, "eps": 1e-7, "batch_size": 32}
adamw |= {"epochs": 10_000, "tolerance": 0, "init": "kaiming_uniform", "standardize": False}
problem = {"features": ["poly(x, 6)"], "validation": {"fraction": 0.2}}

with Client() as client:
    data = client.synthetic("polynomial", n_rows=2001, degree=6, noise=0.1, coefficients=truth, seed=42)
    # AdamW decays every weight by default, so it ends nearer to zero than the closed form, and warns that it does not
    # reach the minimum.
    descent = client.fit(data, "y", name="curve-adamw", solver=adamw, **problem)
    exact = client.fit(data, "y", name="curve-exact", **problem)

    print(f"{'':11}", *(f"{term:>11}" for term in data.truth), "  validation R²")
    for label, model in {"AdamW": descent, "closed form": exact}.items():
        r2 = client.metrics(model).validation.r2
        print(f"{label:11}", *(f"{value:11.3f}" for value in model.estimates.values()), f"{r2:15.5f}")
    print(f"{'truth':11}", *(f"{value:11.3f}" for value in truth))

    page = Path(__file__).with_suffix(".html")
    page.write_text(client.report(descent, beside=exact), encoding="utf-8")
    print(f"Wrote {page}")
