"""Predictions that arrive whole skip ASGI. On the wire, nothing may tell them from those that do not."""

import http.client
import json
import re
import socket
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

from fitline.app import open_app
from fitline.settings import Settings
from tests.api.helpers import ONE_HOUSE, eventually, fit
from tests.store.conftest import anyio_backend  # noqa: F401

ROW = b'[{"x": 2}]'
ONE_TENSOR = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [120, 4]}]}
KEY = "a-key-for-this-test"


@pytest.fixture
def service(start_server):
    server = start_server(api_key=KEY, max_body_bytes=2000)
    client = server.client
    client.headers["Authorization"] = f"Bearer {KEY}"
    client.post("/datasets?name=line", json={"columns": {"x": [1, 2, 3], "y": [2, 4, 6]}}).raise_for_status()
    client.post("/fit?wait=60", json={"dataset": "line", "target": "y", "name": "line"}).raise_for_status()
    return server


@contextmanager
def connected(server):
    with socket.create_connection(("127.0.0.1", server.port), 30) as connection, connection.makefile("rb") as answers:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield Wire(connection, answers)


@pytest.fixture
def wire(service):
    with connected(service) as wire:
        for _ in range(5):  # Work takes the shortcut once it has proved quick.
            assert wire.ask(request())[0] == 200
        yield wire


class Wire:
    def __init__(self, connection, answers):
        self.send = connection.sendall
        self._answers = answers

    def ask(self, *packets):
        for packet in packets:
            self.send(packet)
            time.sleep(0.02)
        return self.answer()

    def answer(self):
        status = int(self._answers.readline().split()[1])
        headers = http.client.parse_headers(self._answers)
        self.request_id = headers["x-request-id"]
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
    constant = {"dataset": "line", "target": "y", "features": [], "name": "line"}
    model_id = client.post("/fit?wait=60", json=constant).json()["model_id"]
    assert wire.ask(request())[2]["model_id"] == model_id


def patched(*lines):
    """The command of a service whose process first runs these lines."""
    return [sys.executable, "-c", "\n".join([*lines, "import fitline.cli", "fitline.cli.main()"])]


def test_over_a_socket_whole_requests_skip_asgi_and_others_do_not(start_server):
    command = patched(
        "from fitline.api.http.gateway import Gateway",
        "through_asgi = Gateway.__call__",
        "def marking(self, scope, receive, send):",
        "    scope['headers'] = [*scope['headers'], (b'x-request-id', b'asgi')]",
        "    return through_asgi(self, scope, receive, send)",
        "Gateway.__call__ = marking",
    )
    server = start_server("--store", "memory", command=command)
    model = fit(server.client)
    with connected(server) as wire:
        for path, body in [(f"/models/{model}/predict", ONE_HOUSE), (f"/v2/models/{model}/infer", ONE_TENSOR)]:
            sent = request(json.dumps(body).encode(), path)
            eventually(lambda sent=sent: wire.ask(sent)[0] == 200 and wire.request_id != "asgi", seconds=10)
            assert wire.ask(sent[:-3], sent[-3:])[0] == 200
            assert wire.request_id == "asgi"


def test_a_bug_in_the_shortcut_is_a_logged_500_and_the_connection_goes_on(start_server):
    command = patched(
        "from fitline.api.operations import predictions",
        "predictions.predict_on_loop = lambda services, id, served, codec, body: codec.misspelt",
    )
    server = start_server("--store", "memory", command=command)
    model = fit(server.client)
    sent = request(json.dumps(ONE_HOUSE).encode(), f"/models/{model}/predict")
    with connected(server) as wire:
        assert wire.ask(sent[:-3], sent[-3:])[0] == 200
        status, _, problem = wire.ask(sent)
        assert (status, problem["code"], problem["request_id"]) == (500, "internal_error", wire.request_id)
        assert "misspelt" not in problem["detail"]
        status, _, error = wire.ask(request(json.dumps(ONE_TENSOR).encode(), f"/v2/models/{model}/infer"))
        assert (status, list(error)) == (500, ["error"])
    logged = eventually(lambda: [line for line in server.log() if line.get("request_id") == problem["request_id"]])
    assert "misspelt" in logged[0]["trace"]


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
        response = gateway.shortcut(path.encode())(headers, body)
        assert response is None or response.status_code == 200
        return response is not None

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


@pytest.mark.parametrize("planted", ["gateway.Call", "routing.RouteTable.own_path"], ids=["body", "head"])
def test_a_bug_in_a_parser_callback_is_a_logged_500(start_server, planted):
    command = patched(
        "from fitline.api.http import gateway, routing",
        f"real = {planted}",
        f"{planted} = lambda *given: given.misspelt if '/models/bug/' in str(given) else real(*given)",
    )
    server = start_server("--store", "memory", command=command)
    with connected(server) as wire:
        status, _, problem = wire.ask(request(path="/models/bug/predict"))
    assert (status, problem["code"]) == (500, "internal_error")
    logged = eventually(lambda: [line for line in server.log() if line.get("request_id") == problem["request_id"]])
    assert "misspelt" in logged[0]["trace"]
