import gzip
import http.client
from contextlib import closing

import pytest

from tests.api.helpers import (
    ENDLESS,
    eventually,
    fit,
    generate,
    ok,
    refused,
    start_endless_job,
    unfinished_post,
    upload,
)
from tests.conftest import Server

LIMITS = {
    "max_body_bytes": 3_000_000,
    "max_options_bytes": 1000,
    "max_document_bytes": 50_000,
    "max_decompressed_bytes": 4_000_000,
    "max_rows": 20_000,
    "max_columns": 20,
    "max_json_depth": 5,
    "max_synthetic_cells": 100_000,
    "max_degree": 8,
    "max_coefficients": 12,
    "max_folds": 4,
    "max_wait_seconds": 100,
    "max_silence_seconds": 2,
    "max_page_cells": 60,
    "max_queued_jobs": 1,
    "max_event_streams": 1,
}
WIDE_ROWS = b"area,rooms,note\n" + (b"1,2," + b"x" * 995 + b"\n") * 5000
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("limited"), fit_processes=1, **LIMITS)) as server:
        fit(server.start().client, upload(server.client, name="houses"), name="prices")
        yield server


TABLES = {
    "declared": ("BODY_BYTES", lambda: {"content": WIDE_ROWS}),
    "chunked": ("BODY_BYTES", lambda: {"content": iter([WIDE_ROWS])}),
    "form": ("BODY_BYTES", lambda: {"files": {"file": WIDE_ROWS}}),
    "gzip encoding": ("DECOMPRESSED_BYTES", lambda: {"content": gzip.compress(WIDE_ROWS), "headers": GZIP}),
    "gzip file": ("DECOMPRESSED_BYTES", lambda: {"content": gzip.compress(WIDE_ROWS)}),
    "document": ("DOCUMENT_BYTES", lambda: {"json": [{"area": 1, "rooms": 2}] * 5000}),
    "rows": ("ROWS", lambda: {"content": b"area,rooms\n" + b"1,2\n" * 20_001}),
    "columns": ("COLUMNS", lambda: {"content": "area,rooms," + ",".join("abcdefghijklmnopqrs") + "\n1" + ",1" * 20}),
}


@pytest.mark.parametrize("path", ["/datasets", "/models/prices/predict"])
@pytest.mark.parametrize("table", TABLES)
def test_a_table_over_a_limit_is_told_which(limited, path, table):
    limit, request = TABLES[table]
    refused(limited.client.post(path, **request()), 413, f"FITLINE_MAX_{limit}")


FIT = {"dataset": "houses", "target": "price"}


@pytest.mark.parametrize(
    ("path", "body", "status", "limit"),
    [
        ("/fit", FIT | {"exclude": ["x" * 1000]}, 413, "OPTIONS_BYTES"),
        ("/fit", FIT | {"exclude": [[[[[1]]]]]}, 413, "JSON_DEPTH"),
        ("/fit", FIT | {"features": ["poly(area, 9)"]}, 422, "DEGREE"),
        ("/fit", FIT | {"features": ["poly(area, 4):poly(rooms, 4)"]}, 422, "COEFFICIENTS"),
        ("/fit", FIT | {"validation": {"folds": 5}}, 422, "FOLDS"),
        ("/fit", FIT | {"solver": {"method": "gd", "epochs": 10**7 + 1}}, 422, "EPOCHS"),
        ("/fit?wait=101", FIT, 422, "WAIT_SECONDS"),
        ("/datasets/synthetic", {"kind": "linear", "n_rows": 20_000}, 413, "SYNTHETIC_CELLS"),
        ("/datasets/synthetic", {"kind": "polynomial", "degree": 9}, 422, "DEGREE"),
    ],
)
def test_a_request_over_a_limit_is_told_which(limited, path, body, status, limit):
    refused(limited.client.post(path, json=body), status, f"FITLINE_MAX_{limit}")


def test_compressed_options_are_limited_as_they_unpack(limited):
    refused(limited.client.post("/fit", content=gzip.compress(b" " * 10**5), headers=GZIP), 413, "OPTIONS_BYTES")


def test_a_page_of_rows_is_limited(limited):
    dataset = generate(limited.client, n_rows=50)
    assert len(ok(limited.client.get(f"/datasets/{dataset}/rows?limit=10"))["rows"]) == 10
    refused(limited.client.get(f"/datasets/{dataset}/rows?limit=11"), 422, "FITLINE_MAX_PAGE_CELLS")


def test_a_declared_size_is_refused_before_the_body_is_sent(limited):
    with unfinished_post(limited, "/datasets", 10**12) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_client_that_sends_everything_before_it_reads_still_gets_its_refusal(limited):
    with closing(http.client.HTTPConnection("127.0.0.1", limited.port, timeout=30)) as connection:
        connection.request("POST", "/datasets", WIDE_ROWS * 4, {"Connection": "close"})
        assert b"FITLINE_MAX_BODY_BYTES" in connection.getresponse().read()


def test_a_body_that_stops_coming_is_given_up(limited):
    with unfinished_post(limited, "/datasets", 1000, b"a,b") as connection, connection.makefile("rb") as answer:
        assert b"FITLINE_MAX_SILENCE_SECONDS" in answer.read()


def test_queued_jobs_and_event_streams_are_bounded(limited):
    client = limited.client
    running = start_endless_job(client)
    eventually(lambda: ok(client.get(f"/jobs/{running}"))["status"] == "running")
    queued = start_endless_job(client)
    response = client.post("/fit", json=FIT | {"solver": ENDLESS})
    refused(response, 429, "FITLINE_MAX_QUEUED_JOBS")
    assert int(response.headers["retry-after"]) > 0

    with client.stream("GET", f"/jobs/{running}/events"):
        refused(client.get(f"/jobs/{queued}/events"), 429, "FITLINE_MAX_EVENT_STREAMS")
    for job in (queued, running):
        ok(client.post(f"/jobs/{job}/cancel"))
    eventually(lambda: client.get(f"/jobs/{queued}/events").status_code == 200)
