import pytest

from tests.api.helpers import HOUSES, ITS_PRICE, ONE_HOUSE, fit, ok, refused, upload


def test_a_model_shows_its_fit_and_none_of_its_internals(client, model):
    shown = ok(client.get(f"/models/{model}"))
    assert set(shown) == {
        *("id", "names", "created_at", "dataset_id", "spec", "target_column", "target_type", "inputs"),
        *("n_rows", "rows_dropped", "coefficients", "references", "training", "warnings", "tags"),
    }
    assert shown["spec"]["features"] == ["area", "rooms"]
    assert ok(client.get(f"/models/{model}/metrics"))["train"]["mse"] == pytest.approx(2)


def test_only_descent_has_a_history(client, model):
    assert ok(client.get(f"/models/{model}/history"))["epoch"] == []
    descended = fit(client, solver={"method": "gd", "learning_rate": 0.1, "epochs": 3, "tolerance": 0})
    assert ok(client.get(f"/models/{descended}/history"))["epoch"] == [0, 1, 2, 3]


def test_a_name_promotes_and_rolls_back(client):
    old = fit(client, name="live")
    new = fit(client, upload(client, [row | {"price": 2 * row["price"]} for row in HOUSES], name="dear"), name="live")
    assert ok(client.post("/models/live/predict", json=ONE_HOUSE))["model_id"] == new
    assert [item["id"] for item in ok(client.get("/models?name=live"))["items"]] == [new, old]
    assert [item["id"] for item in ok(client.get("/models?dataset=dear"))["items"]] == [new]

    assert ok(client.put(f"/models/{old}/names/live"))["names"] == ["live"]
    assert ok(client.post("/models/live/predict", json=ONE_HOUSE))["model_id"] == old
    assert client.delete(f"/models/{old}/names/live").status_code == 204
    refused(client.post("/models/live/predict", json=ONE_HOUSE), 404, "'live'")


def test_deleting_a_named_model_by_id_takes_force(client):
    model = fit(client, name="needed")
    refused(client.delete(f"/models/{model}"), 409, "force=true")
    assert client.delete(f"/models/{model}?force=true").status_code == 204
    refused(client.get("/models/needed"), 404, "model_not_found")


def test_without_its_dataset_a_model_predicts_but_has_no_diagnostics(client):
    model = fit(client, dataset := upload(client))
    # The errors are 1, -1, -1, 1, 2, -2.
    assert ok(client.get(f"/models/{model}/diagnostics"))["durbin_watson"] == pytest.approx(25 / 12)
    assert client.delete(f"/datasets/{dataset}").status_code == 204
    refused(client.get(f"/models/{model}/diagnostics"), 409, "deleted")
    assert ok(client.post(f"/models/{model}/predict", json=ONE_HOUSE))["predictions"] == pytest.approx([ITS_PRICE])


def test_a_name_keeps_its_meaning(client):
    dataset = upload(client)
    held = fit(client, dataset, name="meaning")
    request = {"dataset": dataset, "target": "log(price)", "name": "meaning"}
    newest = ok(client.get("/jobs/latest"))["id"]
    refused(client.post("/fit", json=request), 409, "target_changed", "'price'", "'log(price)'", "?force=true")
    assert ok(client.get("/jobs/latest"))["id"] == newest

    forced = ok(client.post("/fit?wait=100&force=true", json=request))["model_id"]
    assert ok(client.get("/models/meaning"))["id"] == forced
    fit(client, dataset, target="log( price )", name="meaning")
    problem = refused(client.put(f"/models/{held}/names/meaning"), 409, "target_changed")
    assert problem["remedies"] == [{"parameter": "force", "value": "true"}]
    refused(client.post("/models/import?name=meaning", content=client.get(f"/models/{held}/export").content), 409)
    assert ok(client.put(f"/models/{held}/names/meaning?force=true"))["names"] == ["meaning"]


def test_a_target_in_another_unit_is_another_scale(client):
    kg, lb = (upload(client, [row | {"price": f"{row['price']} {unit}"} for row in HOUSES]) for unit in ("kg", "lb"))
    fit(client, kg, name="weight")
    refused(client.post("/fit", json={"dataset": lb, "target": "price", "name": "weight"}), 409, "'kg'", "'lb'")
    refused(client.put(f"/models/{fit(client, lb)}/names/weight"), 409, "'kg'", "'lb'")
