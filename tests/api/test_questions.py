"""Questions to a model over HTTP, and the same answers in the client, the library and the command."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import Lasso
from typer.testing import CliRunner

import fitline
from fitline.cli import app
from fitline.client import Client
from fitline.errors import ConflictError, TooLargeError
from fitline.execution.cost import Budget, OverBudgetError
from fitline.execution.spool import gathered
from fitline.limits import Limits
from tests.api.helpers import fit, ok, refused, upload
from tests.fitting.helpers import Fitted, sample

COLUMNS = {name: values.tolist() for name, values in sample(150).items()} | {"note": ["=1+1", "plain", "@a"] * 50}
FEATURES = ["x*g"]


@pytest.fixture(scope="module")
def asked(client):
    return fit(client, upload(client, {"columns": COLUMNS}), "y", features=FEATURES)


def test_the_client_and_the_library_give_the_same_answers(server, asked):
    local = fitline.fit(COLUMNS, "y", features=FEATURES)
    with Client(server.url) as remote:
        for name in ("anova", "covariance", "effects"):
            assert getattr(remote, name)(asked).model_dump() == getattr(local, name)().model_dump()
        assert remote.test(asked, "g[b] = g[c]").model_dump() == local.test(["g[b] = g[c]"]).model_dump()
        assert remote.test(asked, terms="g").df == local.test(terms=["g"]).df == 2
        assert remote.residuals(asked, offset=5, keep="note") == local.residuals(offset=5, keep=["note"])
    loaded = fitline.load(local.export())
    assert loaded.anova() == local.anova()
    with pytest.raises(ConflictError, match="Effects need the training rows"):
        loaded.effects()


def test_residuals_come_in_pages_or_whole_and_text_stays_text(client, asked):
    path = f"/models/{asked}/residuals?keep=note"
    pages = [ok(client.get(f"{path}&offset={offset}"))["rows"] for offset in (0, 100, 200)]
    assert list(map(len, pages)) == [100, 50, 0]
    arrow = client.get(path, headers={"Accept": "application/vnd.apache.arrow.stream"})
    assert pa.ipc.open_stream(arrow.content).read_all().to_pylist() == pages[0] + pages[1]
    rows = list(csv.DictReader(io.StringIO(client.get(path, headers={"Accept": "text/csv"}).text)))
    assert [float(row["studentized"]) for row in rows] == [row["studentized"] for row in pages[0] + pages[1]]
    assert [row["note"] for row in rows[:3]] == ["'=1+1", "plain", "'@a"]
    refused(client.get(f"{path}&keep=nose"), 422, "unknown_column", "note")
    refused(client.get(f"{path}&limit=-1"), 422, "limit")


def test_a_large_answer_goes_to_a_file_and_within_the_limit(monkeypatch, tmp_path):
    monkeypatch.setattr("fitline.execution.spool.SPOOLED_BYTES", 10)
    chunks = [b"12345678"] * 4
    with pytest.raises(OverBudgetError):
        gathered(chunks, Budget(1), Limits(), "")
    worker = Budget(np.inf, True, tmp_path / "answer")
    assert gathered(chunks, worker, Limits(), "").read_bytes() == b"".join(chunks)
    with pytest.raises(TooLargeError, match="limit="):
        gathered(chunks, worker, Limits(max_answer_bytes=30), "Give ?limit=.")


def test_tests_outlive_the_dataset_and_an_import_and_rows_do_not(client):
    dataset = upload(client, {"columns": COLUMNS})
    model = fit(client, dataset, "y", features=FEATURES, covariance={"type": "cluster", "columns": ["site", "count"]})

    def answers(model):
        tests = client.post(f"/models/{model}/test", json={"hypotheses": ["x = 2"]})
        return [ok(tests), *(ok(client.get(f"/models/{model}/{route}")) for route in ("anova", "covariance"))]

    before = answers(model)
    copy = ok(client.post("/models/import", content=client.get(f"/models/{model}/export").content), 201)["id"]
    client.delete(f"/datasets/{dataset}")
    for each in (model, copy):
        assert answers(each) == before
        for route in ("effects", "residuals"):
            refused(client.get(f"/models/{each}/{route}"), 409, "dataset_deleted")
    for body in ({}, {"hypotheses": []}, {"hypotheses": ["x"], "terms": ["x"]}, {"hypotheses": "x"}):
        refused(client.post(f"/models/{model}/test", json=body), 422, "hypotheses")


def test_the_path_has_the_loss_and_the_size_of_a_fit_at_each_alpha():
    data = sample() | {"fold": np.arange(200) % 4}
    request = {"features": ["x", "z", "w", "site"], "validation": {"fold_column": "fold"}}
    lasso = {"l1_ratio": 1.0, "standardize": False}
    chosen = Fitted(data, penalty=lasso | {"alpha": "cv"}, **request)
    path = chosen.details.history().path
    assert path.alpha[np.argmin(path.validation_loss)] == chosen.model.training.alpha
    design = np.column_stack([data[name] for name in request["features"]])
    for at in (5, 40, 90):
        refitted = Fitted(data, penalty=lasso | {"alpha": path.alpha[at]}, **request)
        assert path.validation_loss[at] == pytest.approx(refitted.metrics.validation.loss, rel=1e-3)
        assert path.n_nonzero[at] == np.count_nonzero(Lasso(path.alpha[at], tol=1e-10).fit(design, data["y"]).coef_)
    assert refitted.details.history().path is None


def test_the_path_is_kept_beside_the_epochs_and_in_an_export():
    model = fitline.fit(COLUMNS, "y", features=["x", "z"], penalty={"alpha": "cv"}, solver={"method": "gd"})
    history = fitline.load(model.export()).history()
    assert history == model.history()
    assert history.epoch
    assert set(history.path.n_nonzero) == {2}
    document = json.loads(model.export())
    del document["arrays"]["path.alpha"]
    with pytest.raises(fitline.FitlineError, match="path lacks a curve"):
        fitline.load(document)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["anova"], "x:g"),
        (["test", "x = 2", "g[b] = g[c]"], "F(2, 144)"),
        (["effects"], "g[c]"),
        (["covariance"], "(Intercept)"),
        (["residuals", "--keep", "g", "--limit", "2"], '"g","row","prediction"'),
        (["diagnostics"], "Breusch-Pagan"),
    ],
)
def test_each_question_is_a_command(server, asked, arguments, words):
    command = ["--url", server.url]
    printed = CliRunner().invoke(app, [arguments[0], asked, *arguments[1:], *command])
    assert (printed.exit_code, words in printed.stdout) == (0, True), printed.output
    assert json.loads(CliRunner().invoke(app, [arguments[0], asked, *arguments[1:], *command, "--json"]).stdout)


def test_the_diagnostics_command_prints_only_the_tables_that_a_family_has(server, client):
    model = fit(client, upload(client, {"columns": COLUMNS}), "h", features=["x"], family="binomial")
    printed = CliRunner().invoke(app, ["diagnostics", model, "--url", server.url]).stdout
    assert [table.split()[0] for table in printed.split("\n\n")] == ["WEIGHT", "TERM", "ROW"]
