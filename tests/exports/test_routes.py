"""Summaries, exports and imports over HTTP."""

import gzip
import sys

import numpy as np
import onnxruntime
import psutil
import pytest

from fitline.exports.formats import ExportOptions, export
from tests.exports.models import fitted, table
from tests.fitting.helpers import refusal

ROWS = {"rows": [{"x": 4.5, "g": "b"}]}


def fit(client, name, **request):
    columns = {name: values for name, values in table().items() if name in ("x", "g", "y")}
    dataset = client.post("/datasets", json={"columns": columns}).raise_for_status().json()["id"]
    client.post("/fit?wait=100", json={"dataset": dataset, "target": "y", "name": name, **request}).raise_for_status()


@pytest.fixture(scope="module")
def expected(client):
    fit(client, "exported", solver={"method": "gd"}, covariance={"type": "HC1"})
    return client.post("/models/exported/predict", json=ROWS).json()["predictions"]


def test_another_service_answers_alike_after_an_import_and_a_restart(client, expected, start_server):
    document, other = client.get("/models/exported/export").content, start_server()
    answer = other.client.post("/models/import?name=copy", content=document)
    assert (answer.status_code, answer.json()["names"], answer.json()["dataset_id"]) == (201, ["copy"], None)
    assert answer.headers["location"] == f"/models/{answer.json()['id']}"
    other.stop()
    copy = other.start().client
    for part in ("summary", "metrics", "history", "export", "export?format=sql"):
        assert copy.get(f"/models/copy/{part}").content == client.get(f"/models/exported/{part}").content
    ours = client.post("/models/exported/predict?interval=prediction&explain=true", json=ROWS).json()
    theirs = copy.post("/models/copy/predict?interval=prediction&explain=true", json=ROWS).json()
    assert theirs == ours | {"model_id": answer.json()["id"]}
    assert copy.get("/models/copy/diagnostics").status_code == 409


def test_an_import_may_be_a_form_or_compressed(client, expected):
    document = client.get("/models/exported/export").content
    assert client.post("/models/import", files={"file": document}).status_code == 201
    headers = {"Content-Encoding": "gzip"}
    assert client.post("/models/import", content=gzip.compress(document), headers=headers).status_code == 201


def test_a_large_model_makes_the_round_trip(client):
    data = client.post("/datasets/synthetic", json={"kind": "linear", "n_rows": 500, "n_features": 400}).json()
    job = client.post("/fit?wait=100", json={"dataset": data["id"], "target": "y"}).json()
    document = client.get(f"/models/{job['model_id']}/export").content
    assert len(document) > 1 << 20
    copy = client.post("/models/import", content=document).json()["id"]
    assert client.get(f"/models/{copy}/export").content == document


def test_a_refused_import_leaves_the_name_where_it_was(client, expected):
    document = client.get("/models/exported/export").content
    answer = client.post("/models/import?name=exported", content=document.replace(b'"g[b]"', b'"g[z]"'))
    assert (answer.status_code, answer.json()["code"]) == (422, "invalid_model")
    assert client.post("/models/exported/predict", json=ROWS).json()["predictions"] == expected


def test_sql_is_for_sqlite_unless_asked(client, expected, sqlite_engine, duckdb_engine):
    for engine, dialect in ((sqlite_engine, ""), (duckdb_engine, "&dialect=duckdb")):
        answer = client.get(f"/models/exported/export?format=sql{dialect}")
        assert answer.headers["content-type"] == "text/plain; charset=utf-8"
        row = engine.connection.execute(f"SELECT {answer.text} FROM (SELECT 4.5 AS x, 'b' AS g)").fetchone()
        np.testing.assert_allclose(row, expected, rtol=1e-14)


def test_onnx_is_built_outside_the_server(server, expected):
    session = onnxruntime.InferenceSession(server.client.get("/models/exported/export?format=onnx").content)
    (found,) = session.run(["prediction"], {"x": np.array([4.5]), "g": np.array(["b"])})
    np.testing.assert_allclose(found, expected, rtol=1e-14)
    if sys.platform == "linux":
        assert not [each.path for each in psutil.Process(server.process.pid).memory_maps() if "/onnx/" in each.path]


def test_without_its_extra_onnx_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    fit = fitted("numbers")
    assert "[onnx]" in refusal(export, fit.model, lambda: fit.details, ExportOptions(format="onnx"))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("format=pmml", "'onnx'"),
        ("format=sql&dialect=oracle", "'postgresql'"),
        ("dialect=duckdb", "only to format=sql"),
    ],
)
def test_a_wrong_choice_names_the_right_ones(client, expected, query, cause):
    answer = client.get(f"/models/exported/export?{query}")
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]


def test_the_predict_key_reads_models_but_imports_none(start_server):
    client = start_server(api_key="full-key-0123456789", predict_key="predict-key-0123456789").client
    fit(client, "guarded")
    document = client.get("/models/guarded/export").content
    for key, reading, importing in (("wrong", 401, 401), ("predict-key-0123456789", 200, 403)):
        headers = {"Authorization": f"Bearer {key}"}
        assert client.get("/models/guarded/summary", headers=headers).status_code == reading
        assert client.get("/models/guarded/export", headers=headers).status_code == reading
        assert client.post("/models/import", content=document, headers=headers).status_code == importing
