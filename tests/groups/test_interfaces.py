"""A grouped model over HTTP, in the client, the library and the command."""

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline.client import Client, FitlineError
from tests.cli.commands import Command
from tests.groups.test_separate_fits import stores

REQUEST = {"formula": "y ~ x + g", "validation": {"last": 0.2, "by": "week"}, "where": "z > 1.2"}
pytestmark = pytest.mark.filterwarnings("ignore::fitline.client.FitlineWarning")


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(stores(0))


@pytest.fixture(scope="module")
def service(server):
    with Client(server.url, api_key="") as client:
        yield client


@pytest.fixture(scope="module")
def model(service, frame):
    return service.fit(service.upload(frame), group_by="store", **REQUEST)


def test_groups_come_in_pages_or_by_label(client, model):
    path = f"/models/{model.id}/groups"
    first = client.get(path, params={"limit": 2}).json()
    second = client.get(path, params={"limit": 2, "cursor": first["next"]}).json()
    assert [item["group"] for item in first["items"] + second["items"]] == ["p", "q", "r"]
    assert second["next"] is None
    assert client.get(path, params={"group": "r"}).json() == second
    missing = client.get(path, params={"group": "nowhere"})
    assert (missing.status_code, missing.json()["code"]) == (404, "group_not_found")
    assert "table" not in client.get(f"/models/{model.id}").text


def test_each_question_to_a_group_is_answered_as_by_a_fit_of_its_rows(service, model, frame):
    local = fitline.fit(frame, group_by="store", **REQUEST)
    latest = frame.query("z > 1.2")["week"].nlargest(round(0.2 * (frame["z"] > 1.2).sum())).min()
    alone = fitline.fit(frame, formula="y ~ x + g", where=f"z > 1.2 and store == 'q' and week < {latest}")
    questions = {
        "anova": ((), lambda answer: [term.statistic for term in answer.terms]),
        "test": (("x = 1",), lambda answer: answer.p_value),
        "covariance": ((), lambda answer: answer.matrix),
        "effects": ((), lambda answer: [each.std_error for each in answer.effects]),
        "residuals": ((), lambda answer: answer.to_pandas().query("not held_out")[["row", "cooks_distance"]]),
    }
    for name, (arguments, read) in questions.items():
        expected = read(getattr(alone, name)(*arguments))
        np.testing.assert_allclose(read(getattr(service, name)(model, *arguments, group="q")), expected, err_msg=name)
        np.testing.assert_allclose(read(getattr(local, name)(*arguments, group="q")), expected, err_msg=name)
    assert "store = q" in service.summary(model, group="q") == local.summary(group="q")
    assert [group.estimates for group in service.groups(model)] == [group.estimates for group in local.groups()]
    for name, code in (("effects", "group_needed"), ("residuals", "group_needed"), ("diagnostics", "no_diagnostics")):
        with pytest.raises(FitlineError, match="group_by") as caught:
            getattr(service, name)(model)
        assert caught.value.code == code
    with pytest.raises(FitlineError, match="without group_by"):
        alone.summary(group="q")


def test_every_way_to_predict_takes_the_rows_own_group(client, service, model, frame):
    fit = next(service.groups(model, group="q")).estimates
    expected = fit["(Intercept)"] + 2 * fit["x"] + fit["g[c]"]
    row = {"x": 2.0, "g": "c", "store": "q"}
    inputs = [
        {"name": name, "shape": [1], "datatype": "FP64" if name == "x" else "BYTES", "data": [value]}
        for name, value in row.items()
    ]
    answer = client.post(f"/v2/models/{model.id}/infer", json={"inputs": inputs}).json()
    assert answer["outputs"][0]["data"] == pytest.approx([expected])
    copy = service.import_model(service.export(model))
    # So many rows go to a worker process.
    for n_rows in (1, 300_000):
        predicted = service.predict(copy, pd.DataFrame(row, index=range(n_rows)))["prediction"]
        np.testing.assert_allclose(predicted, expected)
    assert service.evaluate(model, frame).n == len(frame)
    assert client.post(f"/models/{model.id}/drift", json={"rows": [row]}).json()["n_rows"] == 1
    assert "<svg" in service.report(model) or "<script" in service.report(model)


@pytest.mark.parametrize(
    "labels",
    [[7, 2.5], [True, False], list(pd.to_datetime(["2024-02-29 00:00", "2024-03-01 12:30"])), ["Oslo", "a/b&c"]],
)
def test_a_group_is_named_by_its_value_or_its_label(labels):
    x = np.arange(20.0)
    model = fitline.fit({"x": x, "y": x * np.resize([1, 5], 20), "g": labels * 10}, "y", group_by="g")
    for value, slope in zip(labels, [1, 5], strict=True):
        (group,) = model.groups(group=value)
        assert group.estimates["x"] == pytest.approx(slope)
        assert list(model.groups(group=group.group)) == [group]


def test_the_command_fits_and_shows_groups(server, frame, tmp_path):
    frame.to_csv(tmp_path / "stores.csv", index=False)
    command = Command(tmp_path, url=server.url)
    model = command.json("fit", "stores.csv", "--formula", "y ~ x", "--group-by", "store")["id"]
    assert [line.split()[0] for line in command("groups", model).stdout.splitlines()] == ["GROUP", "p", "q", "r"]
    assert "store = r" in command("groups", model, "--group", "r").stdout
