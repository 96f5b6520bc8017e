import gzip
import io
import zlib

import numpy as np
import pyarrow as pa
import pytest

from tests.api.helpers import (
    HOUSES,
    HOUSES_CSV,
    eventually,
    generate,
    ok,
    refused,
    scratch_files,
    unfinished_post,
    upload,
)

ARROW = "application/vnd.apache.arrow.stream"
CSV = HOUSES_CSV.encode()
FORM = {"Content-Type": "multipart/form-data; boundary=cut"}


def form(content):
    return (
        b'--cut\r\nContent-Disposition: form-data; name="file"; filename="../x"\r\n\r\n' + content + b"\r\n--cut--\r\n"
    )


def in_pieces(content, size):
    return (content[start : start + size] for start in range(0, len(content), size))


WAYS = {
    "no type": lambda csv: {"content": csv},
    "curl's type": lambda csv: {"content": csv, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
    "chunked": lambda csv: {"content": in_pieces(csv, len(csv) // 9)},
    "form": lambda csv: {"files": {"file": ("houses.csv", csv)}},
    "chunked form": lambda csv: {"content": in_pieces(form(csv), len(csv) // 40), "headers": FORM},
    "gzip file": lambda csv: {"content": gzip.compress(csv, 1)},
    "gzip encoding": lambda csv: {"content": gzip.compress(csv, 1), "headers": {"Content-Encoding": "gzip"}},
    "deflate encoding": lambda csv: {"content": zlib.compress(csv, 1), "headers": {"Content-Encoding": "deflate"}},
    "more pieces than one write takes": lambda csv: {
        "content": b"".join(gzip.compress(csv[at : at + 2000], 1) for at in range(0, len(csv), 2000)),
        "headers": {"Content-Encoding": "gzip"},
    },
    "gzipped form in two members": lambda csv: {
        "content": gzip.compress(form(csv)[:90], 1) + gzip.compress(form(csv)[90:], 1),
        "headers": FORM | {"Content-Encoding": "gzip"},
    },
}


@pytest.mark.parametrize("copies", [1, 100_000])
@pytest.mark.parametrize("way", WAYS)
def test_a_table_arrives_whole_however_it_is_sent(server, client, way, copies):
    header, _, rows = CSV.partition(b"\n")
    dataset = ok(client.post("/datasets", **WAYS[way](header + b"\n" + rows * copies)), 201)
    assert dataset["n_rows"] == len(HOUSES) * copies
    assert dataset["columns"][0]["mean"] == pytest.approx(np.mean([row["price"] for row in HOUSES]))
    assert ok(client.get(f"/datasets/{dataset['id']}/rows?offset={dataset['n_rows'] - 6}"))["rows"] == HOUSES
    assert client.delete(f"/datasets/{dataset['id']}").status_code == 204
    eventually(lambda: not scratch_files(server))


@pytest.mark.parametrize(
    ("request_", "status", "word"),
    [
        ({"content": b""}, 422, "empty"),
        ({"files": {"table": CSV}}, 422, "'table'"),
        ({"files": {"file": CSV}, "data": {"name": "houses"}}, 422, "query string"),
        ({"files": [("file", CSV), ("file", CSV)]}, 422, "twice"),
        ({"content": form(CSV)[:-12], "headers": FORM}, 422, "cut short"),
        ({"content": CSV, "headers": FORM}, 422, "form"),
        ({"content": form(CSV), "headers": {"Content-Type": "multipart/form-data"}}, 422, "boundary"),
        ({"content": CSV, "headers": {"Content-Encoding": "gzip"}}, 422, "Content-Encoding"),
        ({"content": gzip.compress(CSV)[:-9], "headers": {"Content-Encoding": "gzip"}}, 422, "cut short"),
        ({"content": CSV, "headers": {"Content-Encoding": "br"}}, 415, "'br'"),
        ({"content": CSV, "params": {"name": "a b"}}, 422, "'a b'"),
        ({"content": CSV, "params": {"nmae": "a"}}, 422, "'nmae'"),
        ({"content": CSV, "params": {"header_row": "x"}}, 422, "header_row"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause_and_leaves_nothing(server, client, request_, status, word):
    refused(client.post("/datasets", **request_), status, word)
    assert scratch_files(server) == []


def test_a_client_that_vanishes_mid_upload_leaves_nothing(server, client):
    before = ok(client.get("/datasets?limit=1"))["items"]
    with unfinished_post(server, "/datasets", 10**8, CSV * 40_000):
        eventually(lambda: scratch_files(server))
    eventually(lambda: not scratch_files(server))
    assert ok(client.get("/datasets?limit=1"))["items"] == before


def test_query_parameters_say_how_to_read(client):
    options = {"separator": "pipe", "types": ["a:category", "b:category"]}
    response = client.post("/datasets", content=b"a|b\n1|2\n3|4\n", params=options)
    dataset = ok(response, 201)
    assert [column["type"] for column in dataset["columns"]] == ["category", "category"]
    assert dataset["reading"]["separator"] == "|"
    assert ok(client.get(response.headers["location"])) == dataset


def test_a_name_moves_to_the_newer_dataset(client):
    first, second = upload(client, name="moving"), upload(client, name="moving")
    assert ok(client.get("/datasets/moving"))["id"] == second
    assert ok(client.get(f"/datasets/{first}"))["names"] == []


def test_pages_run_from_newest_to_oldest(client):
    made = [upload(client) for _ in range(3)]
    first = ok(client.get("/datasets?limit=2"))
    second = ok(client.get("/datasets", params={"limit": 2, "cursor": first["next"]}))
    assert [item["id"] for item in first["items"] + second["items"]][:3] == made[::-1]
    refused(client.get("/datasets?cursor=nonsense"), 422, "cursor")


@pytest.mark.parametrize("n_rows", [10, 300_000])
def test_synthetic_rows_follow_their_truth(client, n_rows):
    request = {"kind": "linear", "n_rows": n_rows, "noise": 0, "name": "drawn"}
    truth = ok(client.post("/datasets/synthetic", json=request), 201)["truth"]
    (row,) = ok(client.get(f"/datasets/drawn/rows?offset={n_rows - 1}"))["rows"]
    assert row.pop("y") == pytest.approx(sum(truth[name] * value for name, value in row.items()))


@pytest.mark.parametrize("limit", [3, 20_000])
def test_rows_are_the_same_in_json_csv_and_arrow(client, limit):
    path = f"/datasets/{generate(client, n_rows=30_000)}/rows?offset=5&limit={limit}"
    rows = ok(client.get(path))["rows"]
    assert len(rows) == limit
    assert pa.ipc.open_stream(client.get(path, headers={"Accept": ARROW}).content).read_all().to_pylist() == rows
    csv = client.get(path, headers={"Accept": "application/json;q=0.5, text/csv"}).text
    assert np.loadtxt(io.StringIO(csv), delimiter=",", skiprows=1).tolist() == [list(row.values()) for row in rows]


def test_rows_past_the_end_are_none(client):
    assert ok(client.get(f"/datasets/{upload(client)}/rows?offset={2**63 - 1}&limit={10**30}"))["rows"] == []
