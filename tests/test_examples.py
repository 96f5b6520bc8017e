"""The worked examples run as they stand, and give the results that they promise."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

import fitline
from fitline.fitting.split import permuted
from tests.conftest import environment


@pytest.fixture
def run(server, tmp_path):
    """Runs a copy of an example, and returns the lines that it printed and what its page draws."""

    def run_example(name):
        folder = shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
        page = folder / f"{name}.html"
        page.unlink(missing_ok=True)
        command, env = [sys.executable, folder / f"{name}.py"], environment(url=server.url)
        printed = subprocess.check_output(command, env=env, encoding="utf-8")
        contents = re.search(r'id="contents">(.*?)</script>', page.read_text(encoding="utf-8"))
        return printed.splitlines(), json.loads(contents[1])

    return run_example


def validation(client, model):
    return client.get(f"/models/{model}/metrics").json()["validation"]


def test_adamw_finds_the_curve(run, client):
    printed, page = run("curve")

    x, truth = np.linspace(-1, 1, 101), [3, -12, 8, 15, -6, -9, 11]
    # Weight decay keeps AdamW a little short of the least squares answer.
    for model, distance in (("curve-adamw", 0.2), ("curve-exact", 0.02)):
        assert validation(client, model)["r2"] == pytest.approx(0.999, abs=0.001)
        predicted = client.post(f"/models/{model}/predict", json={"columns": {"x": x.tolist()}}).json()["predictions"]
        assert np.sqrt(mean_squared_error(polyval(x, truth), predicted)) < distance
    assert client.get("/models/curve-adamw").json()["training"]["epochs"] == 10_000

    table = {line[:11].strip(): [float(value) for value in line[11:].split()[:7]] for line in printed[1:4]}
    assert table["truth"] == truth
    for label, model in {"AdamW": "curve-adamw", "closed form": "curve-exact"}.items():
        estimates = [each["estimate"] for each in client.get(f"/models/{model}").json()["coefficients"]]
        assert table[label] == pytest.approx(estimates, abs=0.001)
    assert page["history"] == client.get("/models/curve-adamw/history").json()
    assert page["curve"]["predicted"]
    exact, true = ([estimate for _, estimate in column["estimates"]] for column in page["beside"])
    assert (exact, true) == (pytest.approx(table["closed form"], abs=0.001), truth)


def test_descent_on_the_plane_scores_as_the_closed_form_and_scikit_learn_do(run, client):
    printed, page = run("plane")

    dataset, n_rows = client.get("/models/plane-descent").json()["dataset_id"], 10_000
    rows = client.get(f"/datasets/{dataset}/rows?limit={n_rows}").json()["rows"]
    features = np.array([[row[f"x{number}"] for number in range(1, 6)] for row in rows])
    target = np.array([row["y"] for row in rows])
    held_out = permuted(np.arange(n_rows), n_rows, 0) < 2_000
    reference = LinearRegression().fit(features[~held_out], target[~held_out])
    expected = mean_squared_error(target[held_out], reference.predict(features[held_out]))

    assert expected == pytest.approx(2_500, rel=0.1)
    for model in ("plane-descent", "plane-exact"):
        assert validation(client, model)["mse"] == pytest.approx(expected, rel=1e-7)
    assert all(f"MSE {expected:.6g}" in line for line in printed[:2])
    assert page["history"]["validation_loss"][100] == pytest.approx(expected, rel=1e-7)
    assert page["points"]


def test_the_forecast_finds_its_seasons():
    script = Path(__file__).parents[1] / "examples" / "forecast.py"
    trend, seasons, *week = subprocess.check_output([sys.executable, script], encoding="utf-8").splitlines()
    assert "latest 219 days" in seasons
    assert float(trend.split()[-1]) < 0.1 < 0.9 < float(seasons.split()[-1])
    elapsed = 1101 + np.arange(7)
    logs = 7 + 0.0002 * elapsed - 0.3 * np.cos(2 * np.pi * elapsed / 365.25) - 0.5 * (np.arange(7) > 4)
    assert [float(line.split()[1]) for line in week] == pytest.approx(np.exp(logs + 0.08**2 / 2), rel=0.03)


def test_the_experiment_finds_the_effect_that_its_coefficient_hides(capsys):
    found = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "experiment.py"))
    printed = capsys.readouterr().out
    assert found["model"].estimates["treated"] < -5_000
    lower, upper = (float(each.replace(",", "")) for each in re.search(r"limits (\S+) to (\S+)\)", printed).groups())
    assert 1_000 < lower < found["gain"].mean() < upper < 2_000


def test_the_tutorial_quotes_what_its_data_gives(tmp_path, monkeypatch):
    root = Path(__file__).parents[1]
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(root / "examples/bakeries.py"))
    tutorial = (root / "docs/tutorial.md").read_text(encoding="utf-8")
    assert "".join(Path("history.csv").read_text(encoding="utf-8").splitlines(keepends=True)[:3]) in tutorial
    formula = re.search("formula='(.*)'", tutorial)[1]
    line, seasonal = (
        fitline.fit("history.csv", target, validation={"last": 0.2, "by": "day"}, on_warning=print)
        for target in ("loaves", formula)
    )
    assert f"R² is {line.metrics.validation.r2:.2f}" in tutorial
    assert f"R² is now {seasonal.metrics.validation.r2:.2f}" in tutorial
    for term in ("promotion", "log(price)", "weather[rain]"):
        assert f"| `{term}` | {seasonal.estimates[term]:.3f} |" in tutorial
