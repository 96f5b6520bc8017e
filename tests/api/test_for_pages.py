"""What the API gives so that a page can show it without guessing."""

import numpy as np

from tests.api.helpers import fit, ok, refused, upload


def test_drift_has_the_bins_behind_its_index(client):
    rows = [{"area": at, "city": ["Oslo", "Bergen"][at % 4 == 0], "price": at + at % 7} for at in range(400)]
    model = fit(client, upload(client, rows))
    later = [{"area": at, "city": "Oslo"} for at in range(300, 500)]
    area, city = (each["bins"] for each in ok(client.post(f"/models/{model}/drift", json=later))["inputs"])
    assert area["rows"] == np.histogram(range(300, 500), [-np.inf, *area["edges"], np.inf])[0].tolist()
    assert (area["training_rows"], area["levels"]) == ([40] * 10, None)
    assert (city["levels"], city["rows"], city["training_rows"]) == (["Bergen", "Oslo"], [0, 200], [100, 300])


def test_a_name_may_have_vowel_signs_but_not_start_with_one(client):
    dataset = upload(client, name="कीमतें")
    assert ok(client.get("/datasets/कीमतें"))["id"] == dataset
    for name in ("ीक", "की" * 65, "की क"):
        refused(client.post("/datasets", params={"name": name}, json=[{"x": 1}]), 422, "invalid_name")
