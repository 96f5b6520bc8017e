"""Columns that come back with their predictions, and predicting a stored dataset."""

import datetime
import decimal
import io

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import fitline
from fitline.client import Client
from tests.api.helpers import HOUSES, fit, ok, refused, upload
from tests.api.test_predictions import ARROW

SENT = "id,area,note,rooms\n007,120.0,=1+1,4\n-8,1e2,NA,3\nTotal,220,,7\n"


def as_table(response):
    assert response.status_code == 200, response.text
    return pa.ipc.open_stream(response.content).read_all()


def test_text_comes_back_as_it_was_sent(client, model):
    path = f"/models/{model}/predict?keep=note&keep=*"
    kept = {"note": ["=1+1", "NA"], "id": ["007", "-8"], "area": ["120.0", "1e2"], "rooms": ["4", "3"]}
    answer = ok(client.post(path, content=SENT))
    assert list(answer["kept"].items()) == list(kept.items())
    assert answer["predictions"] == pytest.approx([270, 225])
    assert [warning["code"] for warning in answer["warnings"]] == ["totals_row_skipped"]
    table = as_table(client.post(path, content=SENT, headers={"Accept": ARROW}))
    assert table.to_pydict() == kept | {"prediction": answer["predictions"]}
    lines = client.post(path, content=SENT, headers={"Accept": "text/csv"}).text.replace('"', "").splitlines()
    assert [line.rpartition(",")[0] for line in lines] == ["note,id,area,rooms", "'=1+1,007,120.0,4", "NA,-8,1e2,3"]
    assert "kept" not in ok(client.post(f"/models/{model}/predict", content=SENT))


def test_json_values_keep_their_types(client, model):
    ids = [10**30, "007", None, {"a": [1]}]
    rows = [{"id": each, "n": 2**60 + 1, "area": 120, "rooms": 4} for each in ids]
    path = f"/models/{model}/predict?keep=id&keep=n"
    assert ok(client.post(path, json=rows))["kept"] == {"id": ids, "n": [2**60 + 1] * 4}
    table = as_table(client.post(path, json=rows, headers={"Accept": ARROW}))
    assert table["id"].to_pylist() == [str(10**30), "007", None, '{"a":[1]}']
    assert table["n"].to_pylist() == [2**60 + 1] * 4


@pytest.mark.parametrize("format", ["arrow", "parquet"])
def test_typed_columns_keep_their_types(client, model, format):
    columns = {
        "area": pa.array([120], pa.int16()),
        "rooms": pa.array([4], pa.float32()),
        "day": [datetime.date(2024, 1, 31)],
        "at": pa.array([10**18 + 1], pa.timestamp("ns", "Europe/Paris")),
        "sum": [decimal.Decimal("-1.10")],
        "raw": [b"\xff"],
        "list": [[1, 2]],
        "city": pa.array(["Oslo"]).dictionary_encode(),
        "nested": pa.ListArray.from_arrays([0, 1], pa.array(["a"]).dictionary_encode()),
    }
    sink = io.BytesIO()
    table = pa.table(columns)
    with (pa.ipc.new_stream if format == "arrow" else parquet.ParquetWriter)(sink, table.schema) as writer:
        writer.write_table(table)

    def asked(accept):
        return client.post(f"/models/{model}/predict?keep=*", content=sink.getvalue(), headers={"Accept": accept})

    answer = as_table(asked(ARROW))
    for name in ("area", "rooms", "day", "at", "sum", "raw"):
        assert answer[name].equals(table[name])
    assert answer["city"].to_pylist() == ["Oslo"]
    kept = ok(asked("application/json"))["kept"]
    assert [kept[name] for name in ("day", "at", "sum")] == [
        ["2024-01-31"],
        ["2001-09-09T01:46:40.000000001Z"],
        ["-1.10"],
    ]
    assert '"-1.10"' in asked("text/csv").text


def test_a_name_that_the_answer_has_gets_a_prefix(client, model):
    sent = "prediction,kept:prediction,lower,area,rooms\na,b,c,120,4\n"
    path = f"/models/{model}/predict?keep=prediction&keep=kept:prediction&keep=lower"
    table = as_table(client.post(path, content=sent, headers={"Accept": ARROW}))
    assert table.column_names == ["kept:kept:prediction", "kept:prediction", "lower", "prediction"]
    assert list(ok(client.post(path, content=sent))["kept"]) == ["prediction", "kept:prediction", "lower"]


def test_bad_rows_keep_their_columns_and_no_rows_keep_the_names(client, model):
    path = f"/models/{model}/predict?keep=id&invalid=null"
    answer = ok(client.post(path, content="id,area,rooms\n01,,4\n02,120,4\n"))
    assert (answer["kept"], answer["predictions"]) == ({"id": ["01", "02"]}, [None, pytest.approx(270)])
    assert client.post(path, content="id,area,rooms\n", headers={"Accept": "text/csv"}).text == '"id","prediction"\n'
    refused(client.post(path, content="ID,area,rooms\n01,120,4\n"), 422, "unknown_column", "'ID'")


def test_a_stored_dataset_needs_the_full_key(start_server):
    server = start_server(api_key="full-key-0123456789", predict_key="lesser-key-0123456789")
    client = server.client
    client.headers["Authorization"] = "Bearer full-key-0123456789"
    dataset = upload(client, [{"id": f"00{at}", **row} for at, row in enumerate(HOUSES)])
    path = f"/models/{fit(client)}/predict?keep=id&dataset="
    answer = ok(client.post(path + dataset))
    assert answer["predictions"] == pytest.approx([10 + 2 * row["area"] + 5 * row["rooms"] for row in HOUSES])
    assert answer["kept"] == {"id": [f"00{at}" for at in range(6)]}
    refused(client.post(path + dataset, json=HOUSES), 422, "once")
    refused(client.post(f"{path}{dataset}&decimal=comma"), 422, "decimal")
    refused(client.post(path + "absent"), 404, "dataset_not_found")
    for name in (dataset, "absent"):
        refused(client.post(path + name, headers={"Authorization": "Bearer lesser-key-0123456789"}), 403, "dataset")


def test_the_client_and_the_library(server, client, model):
    frame = pd.DataFrame({"id": ["007", "008"], "area": [120, 100], "rooms": [4, 3]}, index=[5, 9])
    with Client(str(client.base_url)) as remote:
        for answer in (remote.predict(model, frame, keep="*"), fitline.fit(HOUSES, "price").predict(frame, keep="*")):
            pd.testing.assert_frame_equal(answer, frame.assign(prediction=[270.0, 225.0]))
        assert remote.predict(model, upload(client), keep=["price"]).column_names == ["price", "prediction"]
