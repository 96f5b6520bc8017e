import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.conftest import Server
from tests.faults.driving import ended, ok, submit
from tests.store.freeze import EXTERNAL_FIT, FROZEN, LAKE, PARCEL_FITS, answer, move_lake


def check_kept(now, then, tolerance, where):
    """Later versions may add fields, but not lose or change any."""
    if isinstance(then, dict):
        for key, value in then.items():
            check_kept(now[key], value, tolerance, f"{where}.{key}")
    elif isinstance(then, list):
        for index, (ours, theirs) in enumerate(zip(now, then, strict=True)):
            check_kept(ours, theirs, tolerance, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=tolerance, abs=tolerance) if isinstance(then, float) else then), where


@pytest.fixture(scope="module", params=sorted(path.name for path in FROZEN.iterdir()))
def thawed(request, tmp_path_factory):
    """A server on a copy of a frozen store."""
    folder = tmp_path_factory.mktemp("frozen").resolve()
    data = shutil.copytree(FROZEN / request.param, folder / "data", copy_function=shutil.copyfile)
    move_lake(data, LAKE, str(data / "lake"))
    with closing(sqlite3.connect(data / "fitline.db")) as database:
        database.executescript((data / "fitline.sql").read_text(encoding="utf-8"))
    with closing(Server(folder, data_roots=data / "lake")) as server:
        yield server.start()


def recorded(server):
    return [json.loads(line) for line in (server.data_dir / "answers.jsonl").read_text().splitlines()]


def check_predicts_as(server, model, original):
    asked = [each for each in recorded(server) if each[0].startswith(f"/models/{original}/predict")]
    assert asked
    for path, body, then in asked:
        now = answer(server.client, path.replace(original, model, 1), body, server.data_dir)
        check_kept(now, {key: value for key, value in then.items() if key != "model_id"}, 1e-8, path)


def test_a_store_of_an_earlier_version_opens_whole_and_takes_new_work(thawed):
    client = thawed.client
    for path, body, then in recorded(thawed):
        # What is stored must be exact. What is computed from it may round otherwise on another processor.
        is_computed = body or path.endswith("/groups")
        check_kept(answer(client, path, body, thawed.data_dir), then, 1e-10 if is_computed else 0, path)
    assert ended(client, submit(client, dataset="curve"))["status"] == "succeeded"
    if (thawed.data_dir / "lake").exists():
        check_refits(client)
        check_imports(thawed)


def test_a_model_of_an_earlier_version_has_drift_and_its_dataset_takes_appends(thawed):
    client = thawed.client
    for model in ok(client.get("/models"))["items"]:
        if model["dataset_id"] and client.get(f"/datasets/{model['dataset_id']}").is_success:
            drift = ok(client.post(f"/models/{model['id']}/drift", params={"dataset": model["dataset_id"]}))
            assert drift["n_rows"] >= model["n_rows"]
            assert max(column["psi"] for column in drift["inputs"]) < 0.2, model["names"]
    first = ok(client.get("/datasets/curve/rows?limit=3"))
    longer = ok(client.post(f"/datasets/{ok(client.get('/datasets/curve'))['id']}/rows", json=first["rows"]))
    assert ok(client.get(f"/datasets/{longer['id']}/rows", params={"offset": first["n_rows"]}))["rows"] == first["rows"]


def test_a_model_of_an_earlier_version_answers_questions(thawed):
    client = thawed.client
    for name in ("plain", "terms"):
        model = ok(client.get(f"/models/{name}"))
        errors = [row["std_error"] for row in model["coefficients"]]
        matrix = ok(client.get(f"/models/{name}/covariance"))["matrix"]
        rank = len(errors) - errors.count(None)
        assert [row[at] and row[at] ** 0.5 for at, row in enumerate(matrix)] == pytest.approx(errors)
        assert len(ok(client.get(f"/models/{name}/anova"))["terms"]) == len(model["spec"]["features"])
        rows = ok(client.get(f"/models/{name}/residuals"))["rows"]
        assert sum(row["leverage"] or 0 for row in rows) == pytest.approx(rank)
    [slope] = ok(client.get("/models/descent/effects"))["effects"]
    assert slope == pytest.approx(ok(client.get("/models/descent"))["coefficients"][1])


def check_refits(client):
    """Its datasets, external ones too, give the same models as they did."""
    for name, request in [*PARCEL_FITS.items(), ("external", EXTERNAL_FIT)]:
        job = ended(client, submit(client, **{"dataset": "parcels", "target": "price", **request}))
        assert job["status"] == "succeeded", job
        now, then = (ok(client.get(f"/models/{model}"))["coefficients"] for model in (job["model_id"], name))
        check_kept(now, then, 1e-7, name)


def check_imports(server):
    """The exports that it wrote import, and so do today's exports of its models."""
    exports = [("names", (server.data_dir / "export.json").read_bytes())]
    exports += [(path.stem.removeprefix("export-"), path.read_bytes()) for path in server.data_dir.glob("export-*")]
    for name in [*PARCEL_FITS, "external"]:
        exports.append((name, server.client.get(f"/models/{name}/export?format=json").content))
    for name, export in exports:
        check_predicts_as(server, ok(server.client.post("/models/import", content=export))["id"], name)
