"""What the examples share: a connection, a fit with a progress bar, and a page of plots."""

import os

import httpx
from plotly.subplots import make_subplots
from rich.progress import Progress

client = httpx.Client(base_url=os.environ.get("FITLINE_URL", "http://localhost:8000"), timeout=60)


def call(path, body=None):
    """GET a path, or POST a body to it."""
    response = client.get(path) if body is None else client.post(path, json=body)
    if response.is_error:
        raise SystemExit(response.json()["detail"])
    return response.json()


def fit(name, **request):
    """Fit a model under this name, and return its coefficients."""
    job = call("/fit", {"name": name, **request})
    with Progress() as progress:
        bar = progress.add_task(name, total=1)
        while job["status"] in ("queued", "running"):
            job = call(f"/jobs/{job['id']}?wait=0.1")
            progress.update(bar, completed=job["progress"]["fraction"])
    if job["status"] != "succeeded":
        raise SystemExit(f"The fit {job['status']}: {job['error']}")
    scores = call(f"/models/{name}/metrics")["validation"]
    print(f"validation MSE {scores['mse']:.6g}, R² {scores['r2']:.5f}")
    return [coefficient["estimate"] for coefficient in call(f"/models/{name}")["coefficients"]]


def plot(path, model, title, traces):
    """Write a model's loss and R² by epoch, beside `traces` that show the fit."""
    history = call(f"/models/{model}/history")
    page = make_subplots(cols=3, subplot_titles=["Loss by epoch", "Validation R² by epoch", title])
    for curve, column in [("train_loss", 1), ("validation_loss", 1), ("validation_r2", 2)]:
        page.add_scatter(x=history["epoch"], y=history[curve], name=curve, row=1, col=column)
    page.add_traces(traces, rows=1, cols=3).update_yaxes(type="log", col=1).write_html(path)
    print(f"Wrote {path}")
