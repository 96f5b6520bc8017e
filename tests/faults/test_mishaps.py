"""What goes wrong around one running server."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from tests.api.helpers import eventually
from tests.conftest import FITLINE, Server, environment
from tests.faults.driving import (
    CSV,
    ask,
    ended,
    half_written,
    line,
    listed,
    ok,
    refusal,
    slope_of,
    stored_ids,
    submit,
    train,
    upload,
)
from tests.store.test_opening import contents

LARGE = line(3, 400_000).encode()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server whose folder no other module's tests write to."""
    with closing(Server(tmp_path_factory.mktemp("mishaps"))) as server:
        train(server.start().client)
        yield server


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("A small file system cannot be mounted without root on Linux")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


@contextmanager
def uploading(server):
    """A connection that has sent all of a large upload but its last byte."""
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(LARGE)}\r\n\r\n"
        connection.sendall(head.encode() + LARGE[:-1])
        eventually(lambda: half_written(server))
        yield connection


def test_a_full_disk_is_a_clear_error_and_deleting_is_the_way_out(small_disk, start_server):
    server = start_server(data_dir=small_disk / "data")
    client = server.client
    upload(client, name="bulky", n_rows=100_000)
    model = train(client)
    export = client.get(f"/models/{model}/export").content
    spares = [ok(client.post("/models/import", content=export))["id"] for _ in range(20)]
    fill(small_disk)

    for response in (
        client.post("/datasets", content=line(3), headers=CSV),
        client.post("/datasets", content=LARGE, headers=CSV),
        client.post("/datasets/synthetic", json={"kind": "linear", "n_rows": 500_000, "n_features": 5}),
        client.post("/fit?wait=30", json={"dataset": "line", "target": "y"}),
        client.put(f"/models/{model}/names/other"),
    ):
        assert refusal(response) == (507, "disk_full"), response.request
    assert slope_of(client) == 2
    assert refusal(client.delete(f"/models/{model}")) == (409, "model_in_use")
    for spare in spares[5:]:
        fill(small_disk)
        ok(client.delete(f"/models/{spare}"))
    fill(small_disk)
    assert ok(client.post("/prune", json={"older_than_days": 0}))["models"] == spares[4::-1]
    assert stored_ids(server, "models") == {item["id"] for item in listed(client, "models")} == {model}
    fill(small_disk)
    ok(client.delete("/datasets/bulky"))
    train(client, slope=5)
    assert slope_of(client) == 5
    eventually(lambda: not half_written(server))


def test_a_client_that_vanishes_mid_upload_leaves_nothing(own):
    before = stored_ids(own, "datasets")
    with uploading(own):
        pass
    eventually(lambda: not half_written(own))
    assert stored_ids(own, "datasets") == {dataset["id"] for dataset in listed(own.client, "datasets")} == before


def test_a_second_process_shares_the_folder_and_leaves_an_upload_in_flight_alone(own, start_server):
    with uploading(own) as connection:
        second = start_server(data_dir=own.data_dir)
        train(second.client, slope=7, name="from-second")
        assert second.stop() == 0
        connection.sendall(LARGE[-1:])
        assert connection.recv(12) == b"HTTP/1.1 201"
    assert slope_of(own.client, "from-second") == 7


def test_a_name_moved_under_load_never_gives_an_error_or_a_mixed_answer(own):
    client = own.client
    slopes = {train(client, slope, "moving"): slope for slope in (3, 4)}

    def move():
        for model in list(slopes) * 40:
            ok(client.put(f"/models/{model}/names/moving"))
            assert ok(ask(client, "moving"))["model_id"] == model

    def predict():
        answers = []
        while not moving.done():
            answers.append(ok(ask(client, "moving")))
        return answers

    with ThreadPoolExecutor() as threads:
        moving = threads.submit(move)
        predicting = [threads.submit(predict) for _ in range(3)]
    moving.result()
    seen = {(answer["model_id"], round(answer["predictions"][0], 6)) for each in predicting for answer in each.result()}
    assert seen == set(slopes.items())


def test_deleting_a_dataset_under_its_fits_ends_each_cleanly(own):
    client = own.client
    solver = {"method": "gd", "optimizer": "adam", "batch_size": 10, "epochs": 2000, "tolerance": 0}
    dataset = upload(client, slope=6, name="doomed", n_rows=20_000)
    jobs = [submit(client, dataset=dataset, solver=solver) for _ in range(4)]
    eventually(lambda: ok(client.get(f"/jobs/{jobs[0]}"))["progress"]["epoch"])
    ok(client.delete(f"/datasets/{dataset}"))
    first, *others = (ended(client, job) for job in jobs)
    assert ask(client, first["model_id"]).is_success
    assert {job["error"]["code"] for job in others if job["status"] != "succeeded"} == {"dataset_deleted"}


@pytest.mark.parametrize("damage", ["truncated", "overwritten", "removed"])
def test_a_damaged_dataset_file_affects_only_that_dataset(own, damage):
    client = own.client
    model = train(client, slope=8, name="of-damaged")
    dataset = ok(client.get(f"/models/{model}"))["dataset_id"]
    path = own.data_dir / "datasets" / f"{dataset}.arrow"
    if damage == "removed":
        path.unlink()
    elif damage == "truncated":
        os.truncate(path, 100)
    else:
        path.write_bytes(path.read_bytes().replace(b"\x00\x00\x20\x40", b"\x00\x00\x21\x40"))

    for response in (
        client.get(f"/datasets/{dataset}/rows"),
        client.post("/fit?wait=60", json={"dataset": dataset, "target": "y"}),
        client.post(f"/models/{model}/metrics?dataset={dataset}"),
        client.get(f"/models/{model}/diagnostics"),
    ):
        assert refusal(response) == (409, "dataset_damaged"), response.request
    assert slope_of(client, model) == 8
    assert slope_of(client, train(client, slope=9, name="sound")) == 9
    ok(client.delete(f"/datasets/{dataset}"))


def test_a_damaged_model_file_leaves_its_predictions_alone(own):
    model = train(own.client, slope=8, name="damaged")
    os.truncate(own.data_dir / "models" / f"{model}.npz", 10)
    assert refusal(own.client.get(f"/models/{model}/history")) == (409, "model_damaged")
    assert slope_of(own.client, model) == 8


@pytest.mark.parametrize(("fault", "words"), [("wrong", "belongs to the store"), ("newer", "newer fitline")])
def test_serve_refuses_a_wrong_or_newer_store_and_changes_nothing(start_server, tmp_path, fault, words):
    server = start_server()
    upload(server.client)
    server.stop()
    settings = {"data_dir": server.data_dir, "port": 0}
    if fault == "wrong":
        settings["store"] = f"sqlite:///{tmp_path}/another.db"
    else:
        (server.data_dir / "fitline.json").write_text('{"format_version": 9000}')
    before = contents(server.data_dir)
    result = subprocess.run(
        [*FITLINE, "serve"], env=environment(**settings), capture_output=True, text=True, timeout=60
    )
    assert result.returncode != 0
    assert words in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr
    assert (contents(server.data_dir), contents(tmp_path)) == (before, {})
