import socket
import time
from contextlib import contextmanager

# price = 10 + 2·area + 5·rooms, and errors that are orthogonal to all three terms.
HOUSES = [
    {"price": 10 + 2 * area + 5 * rooms + error, "area": area, "rooms": rooms}
    for area, rooms, error in [(50, 2, 1), (50, 4, -1), (150, 2, -1), (150, 4, 1), (100, 3, 2), (100, 3, -2)]
]
HOUSES_CSV = "price,area,rooms\n" + "".join("{price},{area},{rooms}\n".format(**row) for row in HOUSES)
ONE_HOUSE = {"rows": [{"area": 120, "rooms": 4}]}
ITS_PRICE = 270

# Descent that runs until it is stopped.
ENDLESS = {"method": "gd", "optimizer": "adam", "batch_size": 1, "epochs": 10_000_000, "tolerance": 0}


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, *words):
    """Asserts that the answer is a problem document whose code or detail holds each word."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem["request_id"] == response.headers["x-request-id"]
    for word in words:
        assert word in f"{problem['code']} {problem['detail']}"
    return problem


def upload(client, rows=HOUSES, **parameters):
    return ok(client.post("/datasets", json=rows, params=parameters), 201)["id"]


def generate(client, **spec):
    return ok(client.post("/datasets/synthetic", json={"kind": "linear", **spec}), 201)["id"]


def fit(client, dataset=None, target="price", **spec):
    request = {"dataset": dataset or upload(client), "target": target, **spec}
    return ok(client.post("/fit?wait=100", json=request))["model_id"]


def start_endless_job(client):
    return ok(client.post("/fit", json={"dataset": generate(client), "target": "y", "solver": ENDLESS}), 202)["id"]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def scratch_files(server):
    """Bodies and drafts are the files without a suffix or an id for a name."""
    return [path for path in server.data_dir.rglob("?" * 16) if path.is_file() and not path.suffix]


@contextmanager
def unfinished_post(server, path, length, sent=b""):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode() + sent
        )
        yield connection
