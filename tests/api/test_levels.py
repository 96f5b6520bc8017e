"""A model with absorbed effects, through the service, its client and the command."""

import pandas as pd
import pytest

from fitline.client import Client
from tests.cli.commands import Command
from tests.fitting.test_absorb import fit, panel, refusal

TABLE = panel()[["y", "z", "store", "week", "kind"]]


@pytest.fixture(scope="module")
def service(server):
    with Client(server.url, api_key="", on_warning=lambda _: None) as client:
        yield client


@pytest.fixture(scope="module")
def absorbing(service):
    return service.fit(TABLE, "y", features=["z"], absorb=["store", "week:kind"])


def test_the_levels_effects_add_up_to_the_predictions(service, client, absorbing):
    stores = {each.level: each for each in service.levels(absorbing, "store")}
    crossed = {tuple(each.labels.values()): each.effect for each in service.levels(absorbing, "week:kind")}
    assert {level: each.n_rows for level, each in stores.items()} == TABLE["store"].value_counts().to_dict()
    by_row = pd.Series([crossed[str(week), kind] for week, kind in zip(TABLE["week"], TABLE["kind"], strict=True)])
    assert by_row.mean() == pytest.approx(0, abs=1e-12)
    expected = absorbing.estimates["z"] * TABLE["z"] + TABLE["store"].map(lambda name: stores[name].effect) + by_row
    assert service.predict(absorbing, TABLE)["prediction"].tolist() == pytest.approx(expected.tolist())
    assert list(fit(TABLE, "y ~ z | store + week:kind").levels("store", limit=2)) == [stores["s0"], stores["s1"]]

    row = TABLE.iloc[0]
    tensors = [
        {"name": name, "shape": [1], "datatype": "BYTES" if isinstance(value, str) else "FP64", "data": [value]}
        for name, value in (("z", row["z"]), ("store", row["store"]), ("week", int(row["week"])), ("kind", row["kind"]))
    ]
    answer = client.post(f"/v2/models/{absorbing.id}/infer", json={"inputs": tensors}).json()
    assert answer["outputs"][0]["data"] == pytest.approx([expected[0]])


def test_levels_come_in_pages_and_stay_out_of_the_model(client, absorbing):
    path = f"/models/{absorbing.id}"
    first = client.get(f"{path}/levels?column=store&limit=6").json()
    last = client.get(f"{path}/levels?column=store&limit=6&cursor={first['next']}").json()
    assert [each["level"] for each in first["items"] + last["items"]] == sorted(set(TABLE["store"]))
    assert last["next"] is None
    assert "s11" not in client.get(path).text
    for query in ("", "?column=z"):
        problem = client.get(f"{path}/levels{query}").json()
        assert (problem["status"], problem["code"]) == (422, "unknown_column")


def test_a_model_without_effects_has_no_levels(service):
    assert refusal(list, service.levels(service.fit(TABLE, "y ~ z"))).code == "nothing_absorbed"


def test_an_import_predicts_as_the_original(service, absorbing):
    imported = service.import_model(service.export(absorbing))
    assert service.predict(imported, TABLE).equals(service.predict(absorbing, TABLE))
    assert service.predict(imported, TABLE[:1]).equals(service.predict(absorbing, TABLE)[:1])


@pytest.mark.parametrize("route", ["report", "summary", "covariance", "residuals", "drift", "export?format=sql"])
def test_the_other_routes_answer(client, absorbing, route):
    assert client.get(f"/models/{absorbing.id}/{route}").status_code == 200


def test_the_command_absorbs_and_lists_levels(server, tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    fitline = Command(tmp_path, url=server.url)
    summary = fitline("fit", "table.csv", "-t", "y", "-f", "z", "--absorb", "week", "--name", "cli-weeks").stdout
    assert "week (5 levels)" in summary
    assert "Within R-squared" in summary
    assert [row.split()[0] for row in fitline("levels", "cli-weeks").stdout.splitlines()] == ["LEVEL", *"01234"]
