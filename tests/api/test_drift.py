import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.helpers import fit, ok, refused

TRAINING = pd.DataFrame({"area": np.arange(400.0), "city": ["Oslo", "Bergen"] * 200}).eval("price = area % 7 + area")


@pytest.fixture(scope="module")
def dataset(client):
    return ok(client.post("/datasets", content=TRAINING.to_csv(index=False)), 201)["id"]


def by_name(drift):
    return {column["name"]: column for column in drift["inputs"]}


def samples(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = (sample for family in families for sample in family.samples if sample.labels.get("model") == name)
    return {sample.labels.get("outcome", sample.name): sample.value for sample in found}


def test_every_way_of_predicting_is_counted_and_refused_rows_too(client, dataset):
    model = fit(client, dataset, name="watched")
    assert ok(client.get("/models/watched/drift")) | {"inputs": 0, "prediction": 0} == {
        "n_rows": 0,
        "drifted": False,
        "inputs": 0,
        "prediction": 0,
    }
    for area in (10, 20, 30, 1000):
        ok(client.post("/models/watched/predict", json={"rows": [{"area": area, "city": "Oslo"}]}))
    ok(client.post(f"/models/{model}/predict?invalid=null", content="area,city\n,Oslo\n40,Tromsø\n50,Bergen\n"))
    refused(client.post("/models/watched/predict", content="area,city\n60,Bodø\n70,Oslo\n"), 422, "unseen_level")
    tensors = [
        {"name": "area", "shape": [1], "datatype": "FP64", "data": [80]},
        {"name": "city", "shape": [1], "datatype": "BYTES", "data": ["Bergen"]},
    ]
    ok(client.post("/v2/models/watched/infer", json={"inputs": tensors}))
    ok(client.post("/models/watched/drift", content="area,city\n1,Oslo\n"))

    drift = ok(client.get("/models/watched/drift"))
    area, city = by_name(drift).values()
    assert drift["n_rows"] == 10
    assert (area["missing"], area["out_of_range"], city["unseen"], drift["prediction"]["missing"]) == (1, 1, 2, 3)
    assert (area["mean"], area["training_mean"], city["mean"]) == (pytest.approx(1360 / 9), 199.5, None)
    assert samples(client, "watched") == {
        "predicted": 6,
        "null": 2,
        "refused": 2,
        "extrapolated": 1,
        "unseen": 2,
        "fitline_model_drift": max(area["psi"], city["psi"]),
        "fitline_model_drifted": drift["drifted"],
    }


def test_a_large_batch_is_sampled_and_still_counts_whole(client, dataset):
    model = fit(client, dataset)
    shifted = pd.DataFrame({"area": np.linspace(200, 600, 300_000), "city": ["Oslo", "Bergen"] * 150_000})
    client.post(f"/models/{model}/predict", content=shifted.to_csv(index=False)).raise_for_status()
    drift = ok(client.get(f"/models/{model}/drift?days=1"))
    area, city = by_name(drift).values()
    assert (drift["n_rows"], drift["drifted"], area["drifted"], city["drifted"]) == (300_000, True, True, False)
    assert (area["mean"], area["out_of_range"]) == pytest.approx((400, 150_750), rel=0.01)


def test_a_stored_dataset_and_an_imported_model(client, dataset):
    model = fit(client, dataset, where="area < 200")
    exported = client.get(f"/models/{model}/export").json()
    imported = ok(client.post("/models/import", json=exported), 201)["id"]
    drift = ok(client.post(f"/models/{imported}/drift?dataset={dataset}"))
    assert drift == ok(client.post(f"/models/{model}/drift", content=TRAINING.to_csv(index=False)))
    area = by_name(drift)["area"]
    assert (area["drifted"], area["training_mean"], area["out_of_range"]) == (True, 99.5, 200)

    exported["model"]["internals"]["profile"]["columns"].pop()
    refused(client.post("/models/import", json=exported), 422, "profile")
    exported["model"]["internals"]["profile"] = None
    bare = ok(client.post("/models/import", json=exported), 201)["id"]
    ok(client.post(f"/models/{bare}/predict", content="area,city\n1,Oslo\n"))
    refused(client.get(f"/models/{bare}/drift"), 409, "no_training_bins", "imported")
    refused(client.get(f"/models/{model}/drift?days=31"), 422, "days")


def test_small_requests_do_not_outweigh_a_sampled_batch_beside_them(client, dataset):
    model = fit(client, dataset)
    for n_rows, area in ((400_000, 100), (50_000, 1000)):
        client.post(f"/models/{model}/predict", content="area,city\n" + f"{area},Oslo\n" * n_rows).raise_for_status()
    area = by_name(ok(client.get(f"/models/{model}/drift")))["area"]
    assert (area["mean"], area["out_of_range"]) == (pytest.approx(200), 50_000)


@pytest.mark.parametrize("body", ["[]", '{"rows": []}', "area,city\n"])
def test_a_request_without_rows_is_answered_and_counts_for_nothing(client, dataset, body):
    model = fit(client, dataset)
    client.post(f"/models/{model}/predict", content=body).raise_for_status()
    assert ok(client.get(f"/models/{model}/drift"))["n_rows"] == 0


def test_a_date_of_which_only_the_month_is_used_may_move_on(client):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400), "x": np.arange(400) % 9})
    dataset = ok(client.post("/datasets", content=days.assign(price=np.arange(400) % 7).to_csv(index=False)), 201)
    fit(client, dataset["id"], features=["x", "month(day)", "fourier(day, 7, 1)"], name="seasonal")
    ok(client.post("/models/seasonal/predict", content="day,x\n2030-01-01,1\n2030-01-02,1\n2024-01-02,50\n"))
    assert samples(client, "seasonal")["extrapolated"] == 1
    later = days.assign(day=days["day"] + pd.Timedelta(days=1000))
    day = by_name(ok(client.post("/models/seasonal/drift", content=later.to_csv(index=False))))["day"]
    assert (day["drifted"], day["out_of_range"]) == (False, 0)
