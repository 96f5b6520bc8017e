"""Answers that are too large for memory wait in a scratch file, and say what smaller ones would."""

import io
import json
import socket
from contextlib import ExitStack, closing

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from tests.api.helpers import eventually, fit, unfinished_post
from tests.api.test_predictions import ARROW, as_arrow
from tests.conftest import Server

PATH = "/models/prices/predict?explain=true&invalid=null"
ROWS = np.random.default_rng(0).uniform(0, 200, (1_100_000, 2))
ROWS[::262_144] = np.nan
PRICES = 10 + ROWS @ [2, 5]
BODY = as_arrow({"area": ROWS[:, 0], "rooms": ROWS[:, 1]})


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Its memory has no room for these answers, so each one that comes was spooled."""
    with closing(Server(tmp_path_factory.mktemp("large"), max_buffered_bytes=1 << 20)) as server:
        fit(server.start().client, name="prices")
        yield server


def test_json(own):
    answer = own.client.post(PATH, content=BODY).json()
    np.testing.assert_allclose(np.array(answer["predictions"], float), PRICES)
    parts = np.array([answer["contributions"][name] for name in ("area", "rooms")], float)
    np.testing.assert_allclose(answer["baseline"] + parts.sum(axis=0), PRICES)
    assert "invalid_rows" in [warning["code"] for warning in answer["warnings"]]


@pytest.mark.parametrize(
    ("accept", "read"), [("text/csv", csv.read_csv), (ARROW, lambda file: pa.ipc.open_stream(file).read_all())]
)
def test_tables(own, accept, read):
    response = own.client.post(PATH, content=BODY, headers={"Accept": accept})
    table = read(io.BytesIO(response.content))
    assert table.column_names == ["prediction", "baseline", "contribution:area", "contribution:rooms"]
    np.testing.assert_allclose(table["prediction"].to_numpy(), PRICES)
    assert response.headers["content-type"].startswith(accept)
    assert "invalid_rows" in response.headers["x-warnings"]


def test_binary_tensors(own):
    tensor = {"name": "x", "shape": ROWS.shape, "datatype": "FP64", "parameters": {"binary_data_size": ROWS.nbytes}}
    parameters = {"explain": True, "invalid": "null", "binary_data_output": True}
    head = json.dumps({"inputs": [tensor], "parameters": parameters}).encode()
    length = "Inference-Header-Content-Length"
    response = own.client.post(
        "/v2/models/prices/infer", content=head + ROWS.tobytes(), headers={length: str(len(head))}
    )
    start = int(response.headers[length])
    assert len(json.loads(response.content[:start])["outputs"]) == 4
    np.testing.assert_allclose(np.frombuffer(response.content[start:]).reshape(4, -1)[0], PRICES)


def test_the_files_of_unread_answers_go_with_their_readers(own):
    def files():
        return list(own.data_dir.glob("scratch/*/" + "?" * 16))

    with ExitStack() as stalled:
        for _ in range(2):
            connection = stalled.enter_context(unfinished_post(own, PATH, len(BODY), BODY))
            assert connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        assert sum(file.stat().st_size > 2 * len(BODY) for file in files()) == 2
    eventually(lambda: not files())
