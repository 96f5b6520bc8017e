"""Predicting from one file to another."""

import io

import httpx
import pyarrow as pa
import pytest
from pyarrow import csv

from fitline.client import Client, FitlineError
from tests.api.helpers import HOUSES


def test_predictions_go_to_a_file_with_their_progress(fitline, tmp_path):
    model = fitline.fit(HOUSES, "price")
    (rows := tmp_path / "rows.csv").write_text("id,area,rooms\n" + "007,120,4\n" * 250_000)
    updates = []
    fitline.predict_to(tmp_path / "out.arrow", model, rows, keep="id", progress=updates.append)
    table = pa.ipc.open_stream((tmp_path / "out.arrow").read_bytes()).read_all()
    assert (len(table), table["id"][-1].as_py(), table["prediction"][-1].as_py()) == (
        250_000,
        "007",
        pytest.approx(270),
    )
    assert list(dict.fromkeys(each.message.partition(",")[0] for each in updates)) == [
        "sending",
        "predicting",
        "receiving",
    ]
    assert updates[0].fraction == pytest.approx(2**20 / rows.stat().st_size)
    fitline.predict_to(file := io.BytesIO(), model, HOUSES[:1])
    assert csv.read_csv(io.BytesIO(file.getvalue())).to_pydict() == {"prediction": [pytest.approx(120)]}


def test_an_answer_that_breaks_off_leaves_the_destination_as_it_was(tmp_path):
    def broken():
        yield b"prediction\n1\n"
        raise httpx.RemoteProtocolError("peer closed connection without sending complete message body")

    (path := tmp_path / "out.csv").write_text("earlier")
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=broken()))
    with Client("http://localhost", transport=transport) as client, pytest.raises(FitlineError, match="No answer"):
        client.predict_to(path, "prices", HOUSES)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.csv", "earlier")]
