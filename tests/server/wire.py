"""HTTP by hand, for what no client library would send."""

import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager

import httpx
import pytest

from tests.api.helpers import ITS_PRICE, ONE_HOUSE, ok

ROW = json.dumps(ONE_HOUSE).encode()


def request(path="/models/prices/predict", body=ROW, extra="", method="POST"):
    return f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{extra}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Wire:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), 30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = self.socket.sendall
        self.incoming = self.socket.makefile("rb")

    def answer(self):
        status = int(self.incoming.readline().split()[1])
        headers = http.client.parse_headers(self.incoming)
        return httpx.Response(
            status, headers=headers.items(), content=self.incoming.read(int(headers["content-length"]))
        )

    def ask(self, sent):
        self.send(sent)
        return self.answer()

    def has_ended(self):
        return self.incoming.read(1) == b""

    def close(self):
        self.incoming.close()
        self.socket.close()


def connect(server):
    return closing(Wire(server.port))


def assert_price(response):
    assert ok(response)["predictions"] == [pytest.approx(ITS_PRICE)]


@contextmanager
def predictions_flowing(server):
    """Single predictions go on throughout, each on a new connection, and none may fail."""
    done = threading.Event()
    outcomes = []

    def predict():
        while not (outcomes and done.wait(0.02)):
            try:
                with connect(server) as wire:
                    outcomes.append(wire.ask(request()).status_code)
            except (OSError, IndexError) as error:
                outcomes.append(error)

    thread = threading.Thread(target=predict)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert set(outcomes) == {200}
