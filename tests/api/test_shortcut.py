"""Predictions that arrive whole skip ASGI. On the wire, nothing may tell them from those that do not."""

import http.client
import json
import re
import socket
import time

import httpx
import pytest

from fitline.app import open_app
from fitline.settings import Settings
from tests.store.conftest import anyio_backend  # noqa: F401

ROW = b'[{"x": 2}]'
KEY = "a-key-for-this-test"


@pytest.fixture
def service(start_server):
    server = start_server(api_key=KEY, max_body_bytes=2000)
    client = server.client
    client.headers["Authorization"] = f"Bearer {KEY}"
    client.post("/datasets?name=line", json={"columns": {"x": [1, 2, 3], "y": [2, 4, 6]}}).raise_for_status()
    client.post("/fit?wait=60", json={"dataset": "line", "target": "y", "name": "line"}).raise_for_status()
    return server


@pytest.fixture
def wire(service):
    with socket.create_connection((service.client.base_url.host, service.client.base_url.port), 30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection.makefile("rb") as answers:
            wire = Wire(connection, answers)
            for _ in range(5):  # Work takes the shortcut once it has proved quick.
                wire.ask(request())
            yield wire


class Wire:
    def __init__(self, connection, answers):
        self.send, self._answers = connection.sendall, answers

    def ask(self, *packets):
        for packet in packets:
            self.send(packet)
            time.sleep(0.02)
        return self.answer()

    def answer(self):
        status, headers = int(self._answers.readline().split()[1]), http.client.parse_headers(self._answers)
        return status, sorted(headers.keys()), json.loads(self._answers.read(int(headers["content-length"])))


def request(body=ROW, path="/models/line/predict", key=KEY, extra=""):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n{extra}"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (request(), 200),
        (request(b'[{"x":20}]'), 200),
        (request(b'[{"z": 2}]'), 422),
        (request(path="/models/line/predict?levl=1"), 422),
        (request(path="/models/other/predict"), 404),
        (request(key="wrong"), 401),
        (request(extra="Origin: https://elsewhere.example\r\n"), 403),
        (request(ROW + b" " * 2000), 413),
    ],
    ids=["usual", "outside", "bad row", "bad option", "no model", "bad key", "foreign page", "too large"],
)
def test_a_request_is_answered_alike_whole_or_in_pieces(wire, sent, status):
    whole, pieces = wire.ask(sent), wire.ask(sent[:20], sent[20:-3], sent[-3:])
    for _, _, body in (whole, pieces):
        body.pop("request_id", None)
    assert whole == pieces
    assert whole[0] == status


def test_pipelined_requests_are_answered_in_order(wire):
    slow = request(b'{"dataset": "line", "target": "y"}', "/fit?wait=60")
    wire.send(request(b'[{"x": 1}]') + request(b'[{"x": 3}]') + slow)
    wire.send(request())
    answers = [wire.answer()[2] for _ in range(4)]
    assert [answer.get("predictions") for answer in answers] == [[2], [6], None, [4]]


def test_every_prediction_is_counted_once_and_follows_a_moved_name(service, wire):
    client = service.client
    assert re.search(r"^fitline_rows_predicted_total 5\.0$", client.get("/metrics").text, re.MULTILINE)
    fit = {"dataset": "line", "target": "y", "features": [], "name": "line"}
    model_id = client.post("/fit?wait=60", json=fit).json()["model_id"]
    assert wire.ask(request())[2]["model_id"] == model_id


@pytest.mark.anyio
async def test_the_shortcut_takes_well_typed_rows_and_declines_what_costs_more_than_its_bytes(tmp_path):
    row = {f"x{number}": 0.25 for number in range(1, 11)}

    def tensor(n_rows):
        return {"inputs": [{"name": "x", "shape": [n_rows, 10], "datatype": "FP64", "data": [0.25] * 10 * n_rows}]}

    async def is_taken(path, document):
        body = json.dumps(document).encode()
        headers = [(b"host", b"localhost"), (b"content-length", b"%d" % len(body))]
        for _ in range(10):
            (await client.post(path, content=body)).raise_for_status()
        return gateway.shortcut(path.encode())(headers, body) is not None

    async with (
        open_app(Settings(store="memory", data_dir=tmp_path)) as gateway,
        httpx.AsyncClient(transport=httpx.ASGITransport(gateway), base_url="http://localhost") as client,
    ):
        await client.post("/datasets/synthetic", json={"kind": "linear", "n_features": 10, "name": "plane"})
        await client.post("/fit?wait=60", json={"dataset": "plane", "target": "y", "name": "plane"})
        for n_rows in (1, 1000):
            assert await is_taken("/models/plane/predict", [row] * n_rows)
            assert await is_taken("/v2/models/plane/infer", tensor(n_rows))
        assert not await is_taken("/models/plane/predict?invalid=null", [row, *[{}] * 1000])
        assert not await is_taken("/models/plane/predict", [row | {"x1": "0.25"}])
