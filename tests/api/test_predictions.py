import gzip
import json

import pyarrow as pa
import pytest

from fitline.schemas.predict import Predictions
from tests.api.helpers import HOUSES, HOUSES_CSV, ITS_PRICE, ONE_HOUSE, fit, ok, refused, upload

ARROW = "application/vnd.apache.arrow.stream"


def as_arrow(columns, compression=None):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as stream:
        stream.write_table(table)
    return sink.getvalue().to_pybytes()


BODIES = {
    "rows": lambda n: {"json": {"rows": ONE_HOUSE["rows"] * n}},
    "columns": lambda n: {"json": {"columns": {"rooms": [4] * n, "area": [120] * n, "other": ["x"] * n}}},
    "untyped JSON": lambda n: {"content": json.dumps(ONE_HOUSE["rows"] * n)},
    "form": lambda n: {"files": {"file": b"area,rooms\n" + b"120,4\n" * n}},
    "gzip": lambda n: {"content": gzip.compress(b"area,rooms\n" + b"120,4\n" * n)},
    "Arrow": lambda n: {"content": as_arrow({"area": [120] * n, "rooms": [4] * n})},
    "compressed Arrow": lambda n: {"content": as_arrow({"area": [120] * n, "rooms": [4] * n}, "zstd")},
}


@pytest.mark.parametrize("n", [1, 200_000])
@pytest.mark.parametrize("body", BODIES)
def test_every_body_gives_the_same_prediction(client, model, body, n):
    answer = ok(client.post(f"/models/{model}/predict", **BODIES[body](n)))
    predictions = answer.pop("predictions")
    assert answer == {"model_id": model, "target": "price", "warnings": []}
    assert len(predictions) == n
    assert list(set(predictions)) == pytest.approx([ITS_PRICE])


@pytest.mark.parametrize("rows", [ONE_HOUSE["rows"], [{"area": 120}], [{"area": 120, "rooms": "many"}]])
def test_answers_and_errors_are_the_same_in_a_thread_on_the_loop_and_in_a_worker(client, model, rows):
    body = json.dumps(rows).encode()
    path, headers = f"/models/{model}/predict?interval=prediction&explain=true", {"X-Request-ID": "same"}
    answers = [client.post(path, content=content, headers=headers) for content in (*[body] * 3, body + b" " * 2**21)]
    assert len({answer.text for answer in answers}) == 1
    assert answers[0].status_code == (200 if rows == ONE_HOUSE["rows"] else 422)


def test_a_client_that_offers_http2_is_answered_in_http1(client, model):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "HTTP2-Settings": "AAMAAABk", "Upgrade": "h2c"}
    for _ in range(2):
        answer = ok(client.post(f"/models/{model}/predict", json=ONE_HOUSE, headers=offer))
        assert answer["predictions"] == pytest.approx([ITS_PRICE])


def test_options_add_the_documented_fields(client, model):
    rows = [*ONE_HOUSE["rows"], {"area": None, "rooms": 4}]
    answer = ok(client.post(f"/models/{model}/predict?interval=confidence&level=0.9&explain=1&invalid=null", json=rows))
    assert set(answer) == set(Predictions.model_fields) - {"kept"}
    assert answer["lower"][0] < ITS_PRICE < answer["upper"][0]
    assert answer["baseline"] + sum(part[0] for part in answer["contributions"].values()) == pytest.approx(ITS_PRICE)
    assert answer["predictions"][1] is None


@pytest.mark.parametrize(
    ("accept", "media_type"),
    [
        ("*/*", "application/json"),
        ("text/*", "text/csv"),
        ("application/*", "application/json"),
        ("text/csv, */*", "text/csv"),
        ("text/csv;q=0.5, */*", "application/json"),
        ("application/json;q=0, application/*", ARROW),
        ("text/*, text/csv;q=0", "application/json"),
        ("text/html, application/xml;q=0.9, */*;q=0.8", "application/json"),
    ],
)
def test_accept_may_hold_wildcards(client, model, accept, media_type):
    answer = client.post(f"/models/{model}/predict", json=ONE_HOUSE, headers={"Accept": accept})
    assert answer.headers["content-type"].partition(";")[0] == media_type


def test_csv_and_arrow_answers_keep_the_model_and_its_warnings(client):
    name = "größe\r\nX-Injected: 面\x7f"
    model = fit(client, upload(client, [{"price": row["price"], name: row["area"]} for row in HOUSES]))
    path, rows = f"/models/{model}/predict", [{name: 1000}]
    expected = ok(client.post(path, json=rows))
    assert [warning["code"] for warning in expected["warnings"]] == ["extrapolation"]

    csv, arrow = (client.post(path, json=rows, headers={"Accept": accept}) for accept in ("text/csv", ARROW))
    table = pa.ipc.open_stream(arrow.content).read_all()
    assert [float(csv.text.splitlines()[1])] == table["prediction"].to_pylist() == expected["predictions"]
    assert json.loads(table.schema.metadata[b"warnings"]) == expected["warnings"]
    for answer in (csv, arrow):
        assert answer.headers["x-model-id"] == model
        assert json.loads(answer.headers["x-warnings"]) == expected["warnings"]
        assert "x-injected" not in answer.headers


def test_a_warning_for_each_of_many_columns_still_fits_in_a_header(client):
    names = [f"town{number}" for number in range(50)]
    rows = [
        {"price": at**2, **{name: "Oslo" if name == own else "Rome" for name in names}} for at, own in enumerate(names)
    ]
    model = fit(client, upload(client, rows * 2))
    asked = [dict.fromkeys(names, "ROME")]
    answer = client.post(f"/models/{model}/predict", json=asked, headers={"Accept": ARROW})
    in_full = json.loads(pa.ipc.open_stream(answer.content).schema.metadata[b"warnings"])
    assert len(in_full) >= 50
    assert len(answer.headers["x-warnings"]) < 3000
    assert {each["code"] for each in json.loads(answer.headers["x-warnings"])} == {each["code"] for each in in_full}


@pytest.mark.parametrize("copies", [1, 40_000])
def test_scores_on_a_body_and_on_a_dataset_agree(client, model, copies):
    rows = [*HOUSES * copies, {"price": None, "area": 1, "rooms": 1}]
    on_body = ok(client.post(f"/models/{model}/metrics", json=rows))
    on_dataset = ok(client.post(f"/models/{model}/metrics?dataset={upload(client, rows)}"))
    for scores in (on_body, on_dataset):
        assert (scores["n"], scores["rows_dropped"], scores["mse"]) == (6 * copies, 1, pytest.approx(2))


def test_scoring_takes_its_rows_from_one_place(client, model):
    refused(client.post(f"/models/{model}/metrics"), 422, "dataset")
    refused(client.post(f"/models/{model}/metrics?dataset={upload(client)}", content=HOUSES_CSV), 422, "once")
