"""Calls that store something are sent again, and store once."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pyarrow as pa
import pytest

from fitline.client import Client
from fitline.errors import BusyError, InvalidError, UnavailableError

# Over one chunk, so that it is streamed.
N_ROWS = 300_000
CSV = b"x,y\n" + b"1,2\n" * N_ROWS


class Unreliable(httpx.HTTPTransport):
    """Passes requests to the server. Each of the first POSTs meets one of the mishaps: a lost answer, or a status."""

    def __init__(self, *mishaps):
        super().__init__()
        self.mishaps = list(mishaps)
        self.stored = []

    def handle_request(self, request):
        mishap = self.mishaps.pop(0) if self.mishaps and request.method == "POST" else None
        if isinstance(mishap, httpx.Response):
            return mishap
        response = super().handle_request(request)
        response.read()
        if request.method == "POST":
            self.stored.append(response.json().get("id"))
        if mishap == "lost":
            raise httpx.ReadError("the connection broke")
        return response


def busy(seconds):
    problem = {"status": 429, "code": "queue_full", "detail": "Busy."}
    return httpx.Response(429, json=problem, headers={"Retry-After": str(seconds)})


def after_a_preface():
    file = io.BytesIO(b"preface\n" + CSV)
    file.readline()
    return file


def one_pass_of_arrow():
    return pa.table({"x": [1.0] * N_ROWS}).to_reader()


@pytest.mark.parametrize("table", [lambda: CSV, after_a_preface, one_pass_of_arrow, None], ids=range(4))
def test_an_upload_whose_answer_is_lost_is_sent_whole_again(server, table, tmp_path):
    (tmp_path / "rows.csv").write_bytes(CSV)
    transport = Unreliable("lost")
    with Client(server.url, transport=transport) as client:
        dataset = client.upload(table() if table else tmp_path / "rows.csv")
    assert (dataset.n_rows, transport.stored) == (N_ROWS, [dataset.id] * 2)


def test_a_pipe_is_never_sent_again_from_its_middle(server):
    def feed():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(CSV)

    reading, writing = os.pipe()
    transport = Unreliable("lost")
    with (
        Client(server.url, transport=transport) as client,
        ThreadPoolExecutor() as threads,
        os.fdopen(reading, "rb") as pipe,
    ):
        threads.submit(feed)
        with pytest.raises(UnavailableError, match="No answer"):
            client.upload(pipe)
    assert len(transport.stored) == 1


def test_a_fit_outlasts_a_lost_answer_a_full_queue_and_a_proxys_error(server, fitline, houses):
    dataset = fitline.upload(houses)
    with Client(server.url, transport=Unreliable("lost", busy(0), httpx.Response(502))) as client:
        model = client.fit(dataset, "price", tags={"try": "4"})
    assert [(each.id, each.tags) for each in fitline.models(dataset=dataset)] == [(model.id, {"try": "4"})]


def test_retries_end_at_a_refusal_and_when_the_time_is_up(server):
    transport = Unreliable()
    with Client(server.url, transport=transport, retry_seconds=1) as client:
        with pytest.raises(InvalidError):
            client.upload(b"")
        assert len(transport.stored) == 1
        transport.mishaps = [busy(2)]
        with pytest.raises(BusyError):
            client.upload(CSV)


def test_a_program_that_runs_again_under_its_own_key_fits_once(fitline, houses):
    key = str(uuid4())
    with pytest.raises(InvalidError, match="prise"):
        fitline.fit(houses, "prise", idempotency_key=key)
    first, again = (fitline.fit(houses, "price", validation={"dataset": houses[:9]}, idempotency_key=key) for _ in "12")
    assert again == first
