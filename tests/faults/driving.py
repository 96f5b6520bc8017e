"""What the tests of faults do to a server, and how they look at its folder."""

import re
from pathlib import Path

from tests.api.helpers import eventually

ENDLESS = {"method": "gd", "optimizer": "adam", "batch_size": 1, "epochs": 10_000_000, "tolerance": 0}
CSV = {"Content-Type": "text/csv"}


def line(slope, n_rows=50):
    """A table whose fit predicts `slope` at x = 1, so that an answer shows which data it came from."""
    return "x,y\n" + "".join(f"{x},{slope * x}\n" for x in range(n_rows))


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def refusal(response):
    return response.status_code, response.json().get("code")


def upload(client, slope=2, name="line", n_rows=50):
    return ok(client.post("/datasets", params={"name": name}, content=line(slope, n_rows), headers=CSV))["id"]


def submit(client, **request):
    return ok(client.post("/fit", json={"dataset": "line", "target": "y", **request}))["id"]


def ended(client, job_id):
    job = ok(client.get(f"/jobs/{job_id}?wait=100"))
    assert job["finished_at"], job
    return job


def train(client, slope=2, name="slope"):
    job = ended(client, submit(client, dataset=upload(client, slope), name=name))
    assert job["status"] == "succeeded", job
    return job["model_id"]


def ask(client, model="slope"):
    return client.post(f"/models/{model}/predict", json={"rows": [{"x": 1}]})


def slope_of(client, model="slope"):
    return round(ok(ask(client, model))["predictions"][0], 6)


def listed(client, kind, **filters):
    items, query = [], filters
    while True:
        page = ok(client.get(f"/{kind}", params=query))
        items += page["items"]
        if page["next"] is None:
            return items
        query = {**filters, "cursor": page["next"]}


def await_status(client, job_id, status):
    eventually(lambda: ok(client.get(f"/jobs/{job_id}"))["status"] == status)


def stored_ids(server, kind):
    return {path.stem for path in (server.data_dir / kind).iterdir()}


def half_written(server):
    return [path for path in server.data_dir.glob("scratch/*/*") if path.name != "lock"]


def documented(heading):
    """The commands under a heading of docs/storage.md."""
    page = (Path(__file__).parents[2] / "docs" / "storage.md").read_text()
    block = re.search(rf"^#+ {heading}\n.*?```console\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]
    return [command.removeprefix("$ ") for command in block.splitlines()]
