import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fitline.settings import Settings
from tests.api.helpers import (
    HOUSES,
    HOUSES_CSV,
    ONE_HOUSE,
    eventually,
    fit,
    ok,
    scratch_files,
    start_endless_job,
    unfinished_post,
    upload,
)
from tests.conftest import FITLINE, environment

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def failure(folder, *arguments, **settings):
    env = environment(**{"data_dir": folder / "data", "port": 0, **settings})
    ended = subprocess.run([*FITLINE, "serve", *arguments], env=env, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    (line,) = ended.stderr.splitlines()
    return line


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        (["--host", "0.0.0.0"], {}, ["FITLINE_API_KEY", "--no-auth"]),
        ([], {"host": "::", "api_key": ""}, ["FITLINE_API_KEY"]),
        (["--store", "memory", "--workers", "2"], {}, ["memory", "worker"]),
        (["--store", "nonsense"], {}, ["store"]),
        (["--data-dir", __file__], {}, ["test_serve.py"]),
        ([], {"max_rows": "many"}, ["FITLINE_MAX_ROWS"]),
        ([], {"predict_key": "hunter2"}, ["FITLINE_API_KEY"]),
        ([], {"api_key": "hunter2 "}, ["FITLINE_API_KEY"]),
        ([], {"allowed_origins": "app.example"}, ["FITLINE_ALLOWED_ORIGINS", "https://"]),
    ],
)
def test_a_bad_start_is_told_in_one_line(tmp_path, arguments, settings, words):
    line = failure(tmp_path, *arguments, **settings)
    assert all(word in line for word in words), line
    assert "hunter2" not in line


def test_a_port_in_use_is_told_in_one_line(tmp_path, server):
    assert f"port {server.port}" in failure(tmp_path, "--port", str(server.port))


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    documented = set(re.findall(r"^\| `FITLINE_(\w+)`", page, re.MULTILINE))
    assert documented == {name.upper() for name in Settings.model_fields}


def test_the_command_line_loads_without_the_server():
    code = "import sys, fitline.cli; print(*{'fastapi', 'uvicorn', 'pyarrow', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@needs_proc
def test_a_small_upload_needs_no_child_and_the_server_never_loads_numba(start_server):
    server = start_server()
    client, process = server.client, Path(f"/proc/{server.process.pid}")
    dataset = upload(client)
    assert not any(path.read_text() for path in process.glob("task/*/children"))

    model = fit(client, dataset)
    ok(client.post(f"/models/{model}/predict?interval=prediction&explain=true", json=ONE_HOUSE))
    ok(client.post(f"/models/{model}/metrics", json=HOUSES))
    ok(client.get(f"/models/{model}/diagnostics"))
    libraries = (process / "maps").read_text()
    assert "/numpy/" in libraries
    assert "/numba/" not in libraries


def test_sigterm_finishes_requests_ends_waits_and_streams_and_keeps_the_job(start_server):
    server = start_server()
    client, job = server.client, start_endless_job(server.client)
    with (
        ThreadPoolExecutor() as threads,
        unfinished_post(server, "/datasets?name=late", len(HOUSES_CSV)) as uploading,
    ):
        waiting = threads.submit(client.get, f"/jobs/{job}?wait=3000")
        with client.stream("GET", f"/jobs/{job}/events") as stream:
            lines = stream.iter_lines()
            next(line for line in lines if re.search(r'"epoch": ?[1-9]', line))
            server.process.terminate()
            list(lines)
        assert ok(waiting.result())["status"] == "running"
        uploading.sendall(HOUSES_CSV.encode())
        assert uploading.recv(12) == b"HTTP/1.1 201"
    assert server.process.wait(timeout=10) == 0
    assert [line for line in server.log() if line["level"] != "info"] == []

    server.start()
    assert ok(client.get("/datasets/late"))["n_rows"] == len(HOUSES)
    eventually(lambda: ok(client.get(f"/jobs/{job}"))["status"] == "running")


def test_ctrl_c_stops_it_without_a_traceback(start_server):
    server = start_server()
    server.process.send_signal(signal.SIGINT)
    server.process.wait(timeout=10)
    assert "Traceback" not in server.log_path.read_text()
    assert server.log()[-1]["message"] == "Stopped"


def test_a_request_that_outlasts_the_shutdown_is_told_to_come_again(start_server):
    server = start_server()
    with unfinished_post(server, "/datasets", 10**8, b"1\n" * 10**6) as uploading:
        eventually(lambda: scratch_files(server))
        server.process.terminate()
        assert server.process.wait(timeout=10) == 0
        assert uploading.recv(12) == b"HTTP/1.1 503"
    assert scratch_files(server) == []


def test_workers_do_not_outlive_their_supervisor(start_server):
    server = start_server("--workers", 2)
    server.kill()
    eventually(lambda: not is_listening(server.port))
