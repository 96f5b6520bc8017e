"""Names' history, rollback, promotion if better, and tags."""

import pytest

from tests.api.helpers import HOUSES, ONE_HOUSE, fit, ok, refused, upload


@pytest.fixture(scope="module")
def houses(client):
    return upload(client)


@pytest.fixture(scope="module")
def worse(client, houses):
    return fit(client, houses, features=["rooms"])


def history(client, name):
    return [move["model_id"] for move in ok(client.get(f"/names/{name}"))["history"]]


def test_a_rollback_is_served_at_once_and_shows_in_the_history(client, model, worse):
    for each in (model, worse):
        ok(client.put(f"/models/{each}/names/rolled"))
    assert ok(client.post("/models/rolled/predict", json=ONE_HOUSE))["model_id"] == worse
    name = ok(client.post("/names/rolled/rollback"))
    assert ok(client.post("/models/rolled/predict", json=ONE_HOUSE))["model_id"] == name["model_id"] == model
    assert history(client, "rolled") == [model, worse, model]
    assert name in ok(client.get("/names?limit=1000"))["items"]
    refused(client.post("/names/rolled/rollback"), 409, "nothing_to_roll_back")
    refused(client.get("/names/never-given"), 404, "name_not_found")
    refused(client.post("/names/never-given/rollback"), 404, "name_not_found")


def test_a_name_moves_only_to_a_better_model(client, model, worse, houses):
    def promote(challenger, dataset=houses):
        return client.put(f"/models/{challenger}/names/contested", params={"if_better_on": dataset})

    refused(promote(worse, "no-such-rows"), 404, "dataset_not_found")
    refused(promote(worse, upload(client, [{"x": 1}])), 422, "missing_column")
    assert "contested" in ok(promote(worse))["names"]
    assert "contested" in ok(promote(model))["names"]
    assert "contested" in ok(promote(model))["names"], "a retry finds its work done"
    problem = refused(promote(worse), 409, "not_better", model, worse)
    losses = [ok(client.get(f"/models/{each}/metrics"))["train"]["mse"] for each in (model, worse)]
    assert [each["loss"] for each in problem["comparison"]["models"]] == pytest.approx(losses)
    refused(promote(fit(client, houses)), 409, "not_better")
    refused(promote(fit(client, houses, target="area")), 409, "target_changed")
    assert history(client, "contested") == [model, worse]


def test_a_comparison_warns_of_training_rows(client, model, worse, houses):
    def compare(dataset):
        return ok(client.post("/models/compare", json={"models": [worse, model], "dataset": dataset}))

    fresh = compare(upload(client, HOUSES[::-1]))
    assert (fresh["n"], fresh["best"], fresh["warnings"]) == (6, model, [])
    assert [(each["code"], worse in each["message"]) for each in compare(houses)["warnings"]] == [
        ("scored_on_training_data", True)
    ]
    refused(client.post("/models/compare", json={"models": [model], "dataset": houses}), 422, "models")
    refused(client.post("/models/compare", json={"models": [model, "absent"], "dataset": houses}), 404, "absent")


def test_tags_are_shown_and_found(client, houses):
    tags = {"git": "4f2a", "run": "https://ci.example/7?a=b"}
    tagged = fit(client, houses, tags=tags)
    other = fit(client, houses, tags={"git": "4f2a"})
    assert ok(client.get(f"/models/{tagged}"))["tags"] == tags

    def found(*wanted):
        return {each["id"]: each["tags"] for each in ok(client.get("/models", params={"tag": wanted}))["items"]}

    assert list(found("git:4f2a")) == [other, tagged]
    assert found("git:4f2a", f"run:{tags['run']}") == found("run") == {tagged: tags}
    assert found("git:4f2") == found("") == {}


@pytest.mark.parametrize(
    "tags", [{"a:b": "c"}, {"a\n": "c"}, {"": "c"}, {"a": 1}, {"a": "x" * 501}, ["a"]], ids=range(6)
)
def test_tags_that_could_not_be_found_again_are_refused(client, houses, tags):
    refused(client.post("/fit", json={"dataset": houses, "target": "price", "tags": tags}), 422, "tags")
