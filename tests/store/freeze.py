"""Write a small store in today's format, for every later version to open: `python -m tests.store.freeze NAME`.

It goes to frozen/NAME: the database as an SQL dump, the folder's files, the external files, a JSON export, and the
answers that the service gave. TEST_FITLINE_COMMAND names another `fitline` to write it with.
Add one for each release that changes a format. Never rewrite one that has been released.
"""

import json
import random
import re
import shutil
import sqlite3
import sys
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tests.conftest import Server
from tests.faults.driving import CSV, ENDLESS, await_status, ended, listed, ok, submit

FROZEN = Path(__file__).with_name("frozen")
# Stands for the folder of the external files, wherever a record names it.
LAKE = "@LAKE@"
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
    "averaged": {"features": ["log1p(weight)", "city"], "unseen": "average"},
    "diverged": {"features": ["area"], "solver": {"method": "gd", "learning_rate": 1e6}},
}
ODD_NAMES = ["a*b", "a + b", "I(a)", "ns(a, 4)", "y ~ `x`", "month(sold)"]
# The features of each model whose inputs were not plainly written, on the dataset `parcels`.
PARCEL_FITS = {
    "units": {"features": ["mass", "fee", "share", "length", "depth", "sent"]},
    "cases": {"features": ["mass", "city"]},
    "imputing": {"features": ["depth", "city", "carrier", "depth:carrier"], "missing": "impute"},
    "names": {"features": [*ODD_NAMES, "log(a*b)", "a*b:city", "poly(a + b, 2):`I(a)`"]},
}
PARCELS = [
    ["12 kg", "1.250,50 €", "12%", "1.234,5", "7", "13.02.2024", "Oslo", "air"],
    ["30 kg", "980,00 €", "40%", "2,25", "-999", "01.02.2024", "oslo", ""],
    ["8 kg", "15,75 €", "5%", "980,5", "", "28.03.2024", "Bergen", "sea"],
]
EXTERNAL_FIT = {"dataset": "lake", "features": ["area", "city", "year", "rooms", "month", "opens", "sold", "length"]}

# One model of each kind that stores something of its own, on the dataset `houses` with rows appended.
KINDS = {
    "formula": {
        "formula": "log(price) ~ ns(area, 3) + I(area / weight) + weekday(sold) + C(city, ref='Oslo', min=5)",
        "timezone": "Europe/Oslo",
        "where": "area > 45",
        "validation": {"last": 0.1, "by": "sold"},
    },
    "seasons": {"formula": "price ~ fourier(sold, 7, 1) + I(city == 'Oslo')", "covariance": {"type": "HAC"}},
    "binomial": {"formula": "garden ~ area", "family": "binomial"},
    "poisson": {"formula": "price ~ city + offset(log(area))", "family": "poisson"},
    "gamma": {"formula": "price ~ area", "family": "gamma", "penalty": {"alpha": "cv"}},
    "huber": {"formula": "price ~ area", "family": "huber"},
    "quantile": {"formula": "price ~ area", "family": "quantile", "quantile": 0.8},
    "absorbed": {"formula": "price ~ area | city + weight"},
    "grouped": {"formula": "price ~ area", "group_by": "city", "tags": {"git": "4f2a"}},
}


def table():
    draw = random.Random(0)
    lines = ["price,area,city,garden,sold,weight"]
    for row in range(30):
        area, city = draw.randrange(40, 160), ["Oslo", "Bergen", "Tromsø"][row % 3]
        cells = [round(3 * area + draw.gauss(50, 9), 1), area if row else "", city, row % 2 == 0]
        lines.append(",".join(map(str, [*cells, f"2024-03-{row + 1:02}", 1 + row % 4])))
    return "\n".join(lines)


def parcels_csv(rows, *more_names):
    names = ["mass", "fee", "share", "length", "depth", "sent", "city", "carrier", *ODD_NAMES, *more_names]
    return "".join(";".join(map(str, row)) + "\n" for row in [names, *rows])


def parcels():
    draw, rows = random.Random(1), []
    for row in range(36):
        mass, city = draw.randrange(1, 60), ["Oslo", "oslo", "Bergen", "Oslo"][row % 4]
        length = f"{draw.randrange(1, 9)}.{draw.randrange(100, 999)},5"
        cells = [f"{mass} kg", f"{draw.randrange(5, 900)},50 €", f"{draw.randrange(90)}%", length]
        cells += [draw.randrange(20) if row % 7 else -999, f"{draw.randrange(1, 29):02}.03.2024"]
        cells += [city, ["air", "sea", ""][row % 3], *(draw.randrange(1, 30) for _ in ODD_NAMES)]
        rows.append([*cells, 3 * mass + 40 * (city == "oslo") + draw.randrange(30)])
    return parcels_csv(rows, "price")


def write_lake(folder):
    """Partitioned files, with the types whose reading is most likely to change."""
    draw = random.Random(2)
    for year in (2023, 2024):
        areas = [draw.randrange(40, 160) for _ in range(12)]
        columns = {
            "price": [3 * area + draw.gauss(50, 9) for area in areas],
            "area": areas,
            "city": ["Oslo", "oslo", "Bergen"] * 4,
            "rooms": pd.Categorical([draw.randrange(1, 5) for _ in areas]),
            "month": pd.PeriodIndex([f"{year}-{draw.randrange(1, 13):02}" for _ in areas], freq="M"),
            "opens": pd.to_datetime(["08:00", "13:08"] * 6, format="%H:%M").time,
            "sold": pd.to_datetime([f"{year}-03-{draw.randrange(1, 29):02}" for _ in areas]),
            "length": [f"{draw.randrange(1, 9)},25 m" for _ in areas[1:]] + ["-999"],
        }
        (folder / f"year={year}").mkdir(parents=True)
        pd.DataFrame(columns).to_parquet(folder / f"year={year}/part-0.parquet", use_deprecated_int96_timestamps=True)
    pd.DataFrame(columns).assign(year=year).head(3).to_parquet(folder.with_name("rows.parquet"))


def fill(client, folder):
    ok(client.post("/datasets?name=houses", content=table(), headers=CSV))
    ok(client.post("/datasets/synthetic", json={"kind": "polynomial", "n_rows": 20, "degree": 2, "name": "curve"}))
    for name, request in [("plain", FITS["descent"]), *FITS.items()]:
        ended(client, submit(client, **{"dataset": "houses", "target": "price", "name": name, **request}))
    cancelled = submit(client, dataset="curve", solver=ENDLESS)
    await_status(client, cancelled, "running")
    ok(client.post(f"/jobs/{cancelled}/cancel"))

    ok(client.post("/datasets?name=parcels&missing=-999", content=parcels(), headers=CSV))
    ok(client.post("/datasets/external?missing=-999", json={"uri": str(folder / "lake"), "name": "lake"}))
    for name, request in [*PARCEL_FITS.items(), ("external", EXTERNAL_FIT)]:
        job = ended(client, submit(client, **{"dataset": "parcels", "target": "price", "name": name, **request}))
        assert job["status"] == "succeeded", job
    for day in (3, 4):
        ok(client.post("/datasets/houses/rows", json=[ROW | {"sold": f"2024-04-0{day}"}]))
    for name, request in KINDS.items():
        job = ended(client, ok(client.post("/fit", json={"dataset": "houses", "name": name, **request}))["id"])
        assert job["status"] == "succeeded", job
        (folder / f"export-{name}.json").write_bytes(client.get(f"/models/{name}/export?format=json").content)
    ok(client.post("/names/plain/rollback"))
    ok(client.put(f"/models/{ok(client.get('/names/plain'))['history'][1]['model_id']}/names/plain"))
    (folder / "export.json").write_bytes(client.get("/models/names/export?format=json").content)
    ok(client.post("/models/import?name=imported", content=(folder / "export.json").read_bytes()))


def questions(client):
    """Requests that between them read all that is stored. One with a body is a POST."""
    yield from ((path, None) for path in ["/datasets", "/models?name=plain", "/jobs", "/names", "/names/plain"])
    yield from ((path, None) for path in ["/models/grouped/groups", "/models/absorbed/levels?column=city"])
    for name in KINDS:
        yield f"/models/{name}/predict?explain=true", [ROW]
        yield f"/models/{name}/drift", [ROW]
    yield "/models/formula/predict?scale=original&interval=prediction", [ROW]
    yield "/models/grouped/predict?interval=prediction", [ROW]
    for dataset in listed(client, "datasets"):
        yield from ((f"/datasets/{dataset['id']}{part}", None) for part in ["", "/rows"])
    for model in listed(client, "models"):
        yield from ((f"/models/{model['id']}{part}", None) for part in ["", "/metrics", "/history"])
    for name in ("plain", "terms", "lasso", "descent"):
        yield f"/models/{name}/predict?explain=true", [ROW]
    for name in ("plain", "terms"):
        yield f"/models/{name}/predict?interval=prediction", [ROW]
    yield "/models/averaged/predict?interval=confidence", [ROW | {"city": "Bodø"}]
    rows = [[*cells, *range(2 + row, 2 + row + len(ODD_NAMES))] for row, cells in enumerate(PARCELS)]
    names, *cells = (line.split(";") for line in parcels_csv(rows).splitlines())
    texts = [dict(zip(names, row, strict=True)) for row in cells]
    numbers = texts[1] | dict.fromkeys(["mass", "fee", "share", "length", "depth", *ODD_NAMES], 2.5)
    for name in [*PARCEL_FITS, "imported"]:
        yield f"/models/{name}/predict?interval=prediction&invalid=null", parcels_csv(rows)
        yield f"/models/{name}/predict?explain=true&invalid=null", texts
        yield f"/models/{name}/predict", [numbers | {"sent": "2024-02-01"}]
    yield "/models/external/predict?interval=confidence&explain=true", "@rows.parquet"


def answer(client, path, body, folder):
    """A body is JSON rows, CSV text, or `@` and the name of a file in the folder."""
    if not isinstance(body, str):
        response = client.request("POST" if body else "GET", path, json=body)
    elif body.startswith("@"):
        response = client.post(path, content=(folder / body[1:]).read_bytes())
    else:
        response = client.post(path, content=body, headers=CSV | {"Accept": "application/json"})
    return ok(response)


def lasting(answer):
    """What is said of a prediction may be reworded. Its numbers may not change."""
    passing = ["warnings", "errors"] if "predictions" in answer else []
    if "lake" in answer.get("names", ()):  # Its file holds the path of the external files, which move.
        passing.append("bytes")
    kept = {key: value for key, value in answer.items() if key not in passing}
    return kept | ({"items": list(map(lasting, kept["items"]))} if "items" in kept else {})


def move_lake(folder, old, new):
    """Makes a frozen store name another folder for its external files, as if it had been written there."""
    dump = (folder / "fitline.sql").read_text(encoding="utf-8")
    for path in (folder / "datasets").iterdir():
        before = path.read_bytes()
        manifest = pa.ipc.open_file(before).read_all()
        if b"fitline.external" in manifest.schema.metadata:
            metadata = {key: text.replace(old.encode(), new.encode()) for key, text in manifest.schema.metadata.items()}
            with pa.ipc.new_file(str(path), manifest.schema.with_metadata(metadata)) as writer:
                writer.write_table(manifest)
            after = path.read_bytes()
            stamp = rf'"size":{len(before)},"modified":\d+,"crc32":{zlib.crc32(before)}'
            dump = re.sub(stamp, f'"size":{len(after)},"modified":0,"crc32":{zlib.crc32(after)}', dump)
    (folder / "fitline.sql").write_text(dump.replace(old, new), encoding="utf-8")
    (folder / "answers.jsonl").write_text((folder / "answers.jsonl").read_text().replace(old, new))


def freeze(destination):
    lake = destination.resolve() / "lake"
    destination.mkdir()
    write_lake(lake)
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder), data_roots=lake)) as server:
        client = server.start().client
        fill(client, destination)
        answers = [[path, body, lasting(answer(client, path, body, destination))] for path, body in questions(client)]
        server.stop()
        transient = shutil.ignore_patterns("fitline.db*", "scratch", "lock")
        shutil.copytree(server.data_dir, destination, ignore=transient, dirs_exist_ok=True)
        with closing(sqlite3.connect(server.data_dir / "fitline.db")) as database:
            (destination / "fitline.sql").write_text("\n".join(database.iterdump()) + "\n", encoding="utf-8")
    marker = json.loads((destination / "fitline.json").read_text())
    (destination / "fitline.json").write_text(json.dumps({**marker, "store": "fitline.db"}) + "\n")
    (destination / "answers.jsonl").write_text("".join(json.dumps(each) + "\n" for each in answers))
    move_lake(destination, str(lake), LAKE)


if __name__ == "__main__":
    freeze(FROZEN / sys.argv[1])
