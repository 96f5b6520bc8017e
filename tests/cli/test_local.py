"""The commands without a server: the same service, inside the command's process."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

from tests.api.helpers import eventually
from tests.cli.commands import ENDLESS, ENDLESS_SOLVER, HOUSES, Command
from tests.conftest import environment


def test_one_command_goes_from_a_file_to_a_summary_and_the_model_stays(tmp_path):
    fitline = Command(tmp_path)
    assert "(Intercept)" in fitline("fit", HOUSES, "--target", "price", "--name", "prices").stdout
    # Large enough to arrive in pieces, and to go to a worker.
    rows = "area,rooms\n" + "120.25,4\n" * 300_000
    lines = fitline("predict", "prices", "-", input=rows).stdout.splitlines()
    assert (len(lines), len(set(lines))) == (300_001, 2)
    fitline("export", "prices", "-o", "report.html")
    assert "<html" in (tmp_path / "report.html").read_text()


def test_a_named_pipe_is_a_file_and_a_store_in_memory_leaves_nothing(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[HOUSES.read_bytes()], daemon=True).start()
    assert Command(tmp_path).json("fit", pipe, "-t", "price", "--store=memory")["n_rows"] == 200
    assert list(tmp_path.iterdir()) == [pipe]


def test_it_shares_a_folder_with_a_running_server(start_server, tmp_path):
    server = start_server()
    # The flag outranks FITLINE_URL, which here would be refused.
    fitline, here = Command(tmp_path, url="ftp://localhost"), ["--data-dir", server.data_dir]
    for feature in ("area", "rooms"):
        model = fitline.json("fit", HOUSES, "-t", "price", "-f", feature, "--name", "prices", *here)["id"]

        def answering():
            return server.client.post("/models/prices/predict", json=[{"area": 99, "rooms": 3}]).json().get("model_id")

        eventually(lambda model=model: answering() == model)


def test_it_leaves_other_jobs_in_the_queue(start_server, tmp_path):
    server = start_server()
    server.client.post("/datasets?name=houses", content=HOUSES.read_bytes())
    job = server.client.post("/fit", json={"dataset": "houses", "target": "price", "solver": ENDLESS_SOLVER}).json()
    server.stop()

    fitline = Command(tmp_path, data_dir=server.data_dir)
    fitline("fit", "houses", "-t", "price")
    assert fitline.json("jobs", job["id"])["status"] == "queued"
    assert "fitline serve" in fitline("jobs", job["id"], "--wait", code=1).stderr


def test_a_file_that_is_refused_before_it_has_been_read_ends_the_command(tmp_path):
    (tmp_path / "large.csv").write_text("x,y\n" + "1,2\n" * 3_000_000)
    assert "FITLINE_MAX_BODY_BYTES" in Command(tmp_path, max_body_bytes=9)("fit", "large.csv", "-t", "y", code=1).stderr


def test_ctrl_c_cancels_the_job_and_removes_its_upload(tmp_path):
    fitline = Command(tmp_path)
    with fitline.on_terminal("fit", HOUSES, "-t", "price", *ENDLESS) as (process, read):
        read(until="loss")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in read()
        assert process.wait() == 130
    assert [job["status"] for job in fitline.json("jobs")] == ["cancelled"]
    assert fitline.json("datasets") == []


def test_ctrl_c_ends_an_upload_that_is_waiting_for_input(tmp_path):
    with Command(tmp_path).started("fit", "-", "-t", "y") as process:
        process.stdin.write("x,y\n" + "1,2\n" * 1_000_000)
        process.stdin.flush()
        time.sleep(1)  # Python looks for a signal when it breaks off a blocked read, but not between two reads.
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert process.stderr.read() == ""
    assert list(tmp_path.glob("data/scratch/*/")) == []


@pytest.mark.parametrize(
    ("settings", "code"), [({"max_rows": "many"}, "invalid_setting"), ({"data_dir": HOUSES}, "data_folder_unusable")]
)
def test_a_service_that_cannot_start_says_why(tmp_path, settings, code):
    with Command(tmp_path, **settings).started("models", "--json") as process:
        assert json.loads(process.stderr.read())["error"]["code"] == code
        assert process.wait() != 0


def test_a_fault_in_the_service_is_one_line_that_names_its_log(tmp_path):
    broken = (
        "from fitline.cli import main; from fitline.store.parts.models import ModelStore;"
        "ModelStore.page = lambda *_: 1 / 0; main()"
    )
    command, env = [sys.executable, "-c", broken, "models", "--store=memory"], environment() | {"TMPDIR": str(tmp_path)}
    ended = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    (line,), (log,) = ended.stderr.splitlines(), tmp_path.glob("*/faults.log")
    assert (ended.returncode, str(log) in line) == (1, True)
    assert "ZeroDivisionError" in log.read_text()


def imports_of(fitline, *arguments):
    """How often each module was imported, by the command and by its workers."""
    fitline.env["PYTHONPROFILEIMPORTTIME"] = "1"
    return Counter(line.rpartition("|")[2].strip() for line in fitline(*arguments).stderr.splitlines())


def test_a_fit_takes_the_one_worker_that_was_started_for_it_and_nobody_loads_pandas(tmp_path):
    imported = imports_of(Command(tmp_path), "fit", HOUSES, "-t", "price")
    assert (imported["fitline.execution.child"], imported["pandas.core"]) == (1, 0)


def test_a_command_to_a_service_loads_neither_arrays_nor_a_terminal(start_server, tmp_path):
    imported = imports_of(Command(tmp_path, url=start_server().url), "fit", HOUSES, "-t", "price")
    assert imported["httpx"] == 1
    assert not {"numpy", "pyarrow", "rich.console", "fitline.execution.child"} & imported.keys()
