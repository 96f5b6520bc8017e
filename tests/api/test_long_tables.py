"""Large bodies, which a worker reads while they arrive."""

import io
import socket
import time
from contextlib import ExitStack, closing

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from tests.api.helpers import fit, ok, refused, unfinished_post
from tests.api.test_predictions import ARROW
from tests.conftest import Server

PATH = "/models/prices/predict"
ROWS = np.random.default_rng(0).uniform(0, 200, (400_000, 2))
PRICES = 10 + ROWS @ [2, 5]
TABLE = pa.table({"id": np.arange(len(ROWS)), "area": ROWS[:, 0], "rooms": ROWS[:, 1], "price": PRICES + 1})


def written(table, form, compression=None):
    sink = io.BytesIO()
    if form == "text/csv":
        csv.write_csv(table, sink)
    else:
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as stream:
            stream.write_table(table, 150_000)
    return sink.getvalue()


def read(response):
    assert response.status_code == 200, response.text
    file = io.BytesIO(response.content)
    return pa.ipc.open_stream(file).read_all() if response.headers["content-type"] == ARROW else csv.read_csv(file)


def in_chunks(body, pause_at=None):
    for start in range(0, len(body), 1 << 20):
        time.sleep(1 if start == pause_at else 0)
        yield body[start : start + (1 << 20)]


BODIES = {form: written(TABLE, form) for form in ("text/csv", ARROW)}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """It has one worker for large requests, and may not hold these rows at once."""
    with closing(Server(tmp_path_factory.mktemp("long"), max_batch_bytes=8 << 20, request_processes=1)) as server:
        fit(server.start().client, name="prices")
        yield server


@pytest.mark.parametrize("form", BODIES)
@pytest.mark.parametrize("pause_at", [None, 10 << 20])
def test_every_row_is_answered_whether_the_body_is_quick_or_stalls(own, form, pause_at):
    body = in_chunks(BODIES[form], pause_at)
    response = own.client.post(f"{PATH}?keep=id", content=body, headers={"Accept": form})
    table = read(response)
    assert table["id"].equals(TABLE["id"])
    np.testing.assert_allclose(table["prediction"].to_numpy(), PRICES)
    outside = ((ROWS < [50, 2]) | (ROWS > [150, 4])).any(axis=1).sum()
    assert f"{outside:,} of 400,000 rows lie outside" in response.headers["x-warnings"]
    assert form != ARROW or b"400,000" in table.schema.metadata[b"warnings"]


@pytest.mark.parametrize(("form", "place"), [("text/csv", "line 400001"), (ARROW, "row 399999")])
def test_a_bad_last_row_is_refused(own, form, place):
    gappy = TABLE.set_column(1, "area", pa.array(ROWS[:, 0], mask=np.arange(len(ROWS)) == len(ROWS) - 1))
    refused(own.client.post(PATH, content=in_chunks(written(gappy, form))), 422, "missing_value", place)


def test_a_stream_that_is_cut_short_is_refused(own):
    refused(own.client.post(PATH, content=in_chunks(BODIES[ARROW][:-1000])), 422, "malformed_table")


def test_a_late_batch_that_would_unpack_too_far_is_refused(own):
    zeros = pa.table([np.zeros(400_000, kind.to_pandas_dtype()) for kind in TABLE.schema.types], schema=TABLE.schema)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, TABLE.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write_table(TABLE, 50_000)
        stream.write_table(zeros)
    refused(own.client.post(PATH, content=in_chunks(sink.getvalue())), 413, "FITLINE_MAX_BATCH_BYTES")


@pytest.mark.parametrize("form", BODIES)
def test_scores_and_drift(own, form):
    scores = ok(own.client.post("/models/prices/metrics", content=in_chunks(BODIES[form])))
    assert (scores["n"], scores["mae"]) == (len(ROWS), pytest.approx(1))
    drift = ok(own.client.post("/models/prices/drift", content=in_chunks(BODIES[form])))
    assert (drift["n_rows"], drift["inputs"][0]["mean"]) == (len(ROWS), pytest.approx(ROWS[:, 0].mean()))


def test_traffic_is_counted_from_a_sample_of_all_the_rows(own):
    path = f"/models/{fit(own.client)}"
    read(own.client.post(f"{path}/predict", content=written(TABLE.sort_by("area"), ARROW), headers={"Accept": ARROW}))
    drift = ok(own.client.get(f"{path}/drift"))
    assert (drift["n_rows"], drift["inputs"][0]["mean"]) == (len(ROWS), pytest.approx(100, abs=1))


def test_clients_that_stop_sending_do_not_keep_the_worker(own):
    body = BODIES["text/csv"]
    with ExitStack() as stalled:
        first, _ = (stalled.enter_context(unfinished_post(own, PATH, len(body), body[: 12 << 20])) for _ in range(2))
        assert len(read(own.client.post(PATH, content=in_chunks(body), headers={"Accept": ARROW}))) == len(ROWS)
        first.sendall(body[12 << 20 :])
        assert first.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
