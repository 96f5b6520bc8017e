import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.api.helpers import fit, ok

N_ROWS = 6000


def sales(n_rows=N_ROWS, seed=0):
    random = np.random.default_rng(seed)
    area, age = random.uniform(30, 200, n_rows), random.normal(size=n_rows)
    city = random.choice(["Bergen", "Oslo", "Tromsø"], n_rows)
    # This level is in the last file alone.
    city[-20:] = "Vik"
    columns = {
        "price": 10 + 2 * area - 3 * age + 7 * (city == "Oslo") + random.normal(size=n_rows) * area / 50,
        "area": area,
        "age": pa.array(age, mask=random.random(n_rows) < 0.02),
        "city": city,
        "weight": random.integers(0, 4, n_rows),
        "street": random.integers(0, 40, n_rows),
    }
    return pa.table(columns)


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(table), path, **options)
    return path


def write_parts(folder, table, count=12):
    size = -(-len(table) // count)
    for part in range(count):
        write(folder / f"part-{part}.parquet", table.slice(part * size, size), row_group_size=size // 2 + 1)
    return folder


def post(client, uri, **parameters):
    return client.post("/datasets/external", json={"uri": str(uri)}, params=parameters)


def register(client, uri, **parameters):
    return ok(post(client, uri, **parameters), 201)


def upload_parquet(client, table, **parameters):
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table(table), sink)
    return ok(client.post("/datasets", content=sink.getvalue().to_pybytes(), params=parameters), 201)


def rows(client, dataset, **parameters):
    return ok(client.get(f"/datasets/{dataset['id']}/rows", params=parameters))["rows"]


def post_fit(client, dataset, wait=100, **spec):
    return client.post("/fit", params={"wait": wait}, json={"dataset": dataset["id"], "target": "price", **spec})


def answer_of(client, model_id):
    model = ok(client.get(f"/models/{model_id}"))
    told = {field: model[field] for field in ("coefficients", "n_rows", "rows_dropped", "warnings")}
    return told | {"alpha": model["training"]["alpha"]} | ok(client.get(f"/models/{model_id}/metrics"))


def answer(client, dataset, **spec):
    return answer_of(client, fit(client, dataset["id"], **spec))


def leaves(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {place: leaf for key, item in items for place, leaf in leaves(item, f"{path}/{key}").items()}
    return {path: value}


def assert_alike(one, other):
    def roughly(leaf):
        return pytest.approx(leaf, rel=1e-9, abs=1e-12) if isinstance(leaf, float) else leaf

    assert leaves(one) == {place: roughly(leaf) for place, leaf in leaves(other).items()}
