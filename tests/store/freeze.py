"""Write a small store in today's format, for every later version to open: `python -m tests.store.freeze NAME`.

It goes to frozen/NAME: the database as an SQL dump, the folder's files, and the answers that the service gave.
Add one for each release that changes a format. Never rewrite one that has been released.
"""

import json
import random
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.conftest import Server
from tests.faults.driving import CSV, ENDLESS, await_status, ended, listed, ok, submit

FROZEN = Path(__file__).with_name("frozen")
ROW = {"area": 80, "city": "Oslo", "garden": True, "sold": "2024-02-01", "weight": 1, "price": 300}
FITS = {
    "plain": {"features": ["area", "city", "garden", "sold"], "validation": {"fraction": 0.2}},
    "terms": {
        "target": "log(price)",
        "features": ["poly(area, 2)", "area:city", "C(garden)"],
        "missing": "impute",
        "weights": {"column": "weight"},
        "covariance": {"type": "HC1"},
    },
    "lasso": {"features": ["area", "city"], "penalty": {"alpha": "cv", "l1_ratio": 1}, "validation": {"folds": 3}},
    "descent": {"features": ["area"], "solver": {"method": "gd", "optimizer": "adam", "epochs": 5}},
    "diverged": {"features": ["area"], "solver": {"method": "gd", "learning_rate": 1e6}},
}


def table():
    draw = random.Random(0)
    lines = ["price,area,city,garden,sold,weight"]
    for row in range(30):
        area, city = draw.randrange(40, 160), ["Oslo", "Bergen", "Tromsø"][row % 3]
        cells = [round(3 * area + draw.gauss(50, 9), 1), area if row else "", city, row % 2 == 0]
        lines.append(",".join(map(str, [*cells, f"2024-03-{row + 1:02}", 1 + row % 4])))
    return "\n".join(lines)


def fill(client):
    ok(client.post("/datasets?name=houses", content=table(), headers=CSV))
    ok(client.post("/datasets/synthetic", json={"kind": "polynomial", "n_rows": 20, "degree": 2, "name": "curve"}))
    for name, request in [("plain", FITS["descent"]), *FITS.items()]:
        ended(client, submit(client, **{"dataset": "houses", "target": "price", "name": name, **request}))
    cancelled = submit(client, dataset="curve", solver=ENDLESS)
    await_status(client, cancelled, "running")
    ok(client.post(f"/jobs/{cancelled}/cancel"))


def questions(client):
    """Requests that between them read all that is stored. One with a body is a POST."""
    yield from ((path, None) for path in ["/datasets", "/models?name=plain", "/jobs"])
    for dataset in listed(client, "datasets"):
        yield from ((f"/datasets/{dataset['id']}{part}", None) for part in ["", "/rows"])
    for model in listed(client, "models"):
        yield from ((f"/models/{model['id']}{part}", None) for part in ["", "/metrics", "/history"])
        yield f"/models/{model['id']}/predict?explain=true", [ROW]
    for name in ("plain", "terms"):
        yield f"/models/{name}/predict?interval=prediction", [ROW]


def answer(client, path, body):
    return ok(client.request("POST" if body else "GET", path, json=body))


def freeze(destination):
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder))) as server:
        client = server.start().client
        fill(client)
        answers = [[path, body, answer(client, path, body)] for path, body in questions(client)]
        server.stop()
        shutil.copytree(server.data_dir, destination, ignore=shutil.ignore_patterns("fitline.db*", "scratch", "lock"))
        with closing(sqlite3.connect(server.data_dir / "fitline.db")) as database:
            (destination / "fitline.sql").write_text("\n".join(database.iterdump()) + "\n", encoding="utf-8")
    marker = json.loads((destination / "fitline.json").read_text())
    (destination / "fitline.json").write_text(json.dumps({**marker, "store": "fitline.db"}) + "\n")
    (destination / "answers.jsonl").write_text("".join(json.dumps(each) + "\n" for each in answers))


if __name__ == "__main__":
    freeze(FROZEN / sys.argv[1])
