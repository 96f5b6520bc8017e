"""What a container changes: the environment, the user, the folders that can be written to, and the CPU quota."""

import fcntl
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import fitline
from fitline import machine
from fitline.errors import InvalidError
from fitline.settings import Settings
from tests.api.helpers import ITS_PRICE, ONE_HOUSE, fit, ok
from tests.conftest import environment

# No user, not even root, can make a folder here.
NOWHERE = "/dev/null/nowhere"

KERNEL = """
from fitline.regression.compiling import compiled

@compiled
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""
# Modes do not stop root, so the refusal comes from the call with which Numba tries a folder.
READ_ONLY = """
import errno, runpy, tempfile

def refuse(**_):
    raise OSError(errno.EROFS, "Read-only file system")

tempfile.TemporaryFile = refuse
runpy.run_path("kernel.py", run_name="__main__")
"""


@pytest.mark.parametrize("link", ["tcp://10.96.0.11:80", "udp://[fd00::1]:80"])
def test_the_variables_of_a_kubernetes_service_named_fitline_change_no_setting(monkeypatch, link):
    before = Settings.load()
    variables = {"PORT": link, "PORT_80_TCP": link, "SERVICE_HOST": "10.96.0.11", "SERVICE_PORT": "80", "DB_PORT": link}
    for name, value in variables.items():
        monkeypatch.setenv(f"FITLINE_{name}", value)
    assert Settings.load() == before
    assert Settings.load(port=9000).port == 9000


def test_a_user_with_no_home_needs_only_to_name_a_data_folder(monkeypatch, tmp_path):
    for name in ("HOME", "XDG_DATA_HOME", "FITLINE_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(InvalidError, match="FITLINE_DATA_DIR"):
        Settings.load()
    assert Settings.load(store="memory").store == "memory"
    assert Settings.load(data_dir=tmp_path).data_dir == tmp_path


def test_fits_work_where_compiled_code_can_be_kept_nowhere(start_server, tmp_path):
    package = shutil.copytree(
        Path(fitline.__file__).parent, tmp_path / "fitline", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    variables = [f"PYTHONPATH={tmp_path}", f"HOME={NOWHERE}", f"XDG_CACHE_HOME={NOWHERE}", "NUMBA_CACHE_DIR="]
    client = start_server(command=["env", *variables, sys.executable, "-m", "fitline"]).client
    model = fit(client, solver={"method": "gd"})
    assert ok(client.post(f"/models/{model}/predict", json=ONE_HOUSE))["predictions"] == pytest.approx([ITS_PRICE])


def test_a_read_only_cache_of_compiled_code_is_used_and_never_written(tmp_path):
    def run(*arguments):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "XDG_CACHE_HOME": NOWHERE}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=variables, text=True).split()

    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "cache").touch()
    assert run("-c", READ_ONLY) == ["42", "0"]
    (tmp_path / "cache").unlink()
    assert run("kernel.py") == ["42", "0"]
    assert run("-c", READ_ONLY) == ["42", "1"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm")
def test_a_temporary_folder_is_found_on_a_read_only_root(monkeypatch):
    monkeypatch.setenv("TMPDIR", NOWHERE)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", lambda: [os.environ["TMPDIR"]])
    machine.find_temporary_folder()
    with tempfile.TemporaryDirectory() as folder:
        assert Path(folder).parent == Path("/dev/shm")


def quota_files(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "200000 50000", "pod/app/cpu.max": "max 100000"}, 4),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/", quota_files("cpu,cpuacct", "300000"), 3),
        ("1:cpu:/app", quota_files("cpu", "-1") | quota_files("cpu/app", "500000"), 5),
        ("", {}, 64),
    ],
)
def test_the_cores_are_those_that_the_quota_pays_for(monkeypatch, tmp_path, groups, files, expected):
    contents = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_SYSTEM_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("FITLINE_CORES", raising=False)
    assert machine.cores() == expected


@pytest.mark.parametrize("cores", [1, 37])
def test_the_setting_sizes_our_threads_and_those_of_libraries(cores):
    code = """
import fitline.cli

try:
    fitline.cli.main()
finally:
    import pyarrow, threadpoolctl
    from fitline.engine import Threads
    print(Threads().count, pyarrow.cpu_count(), max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""
    variables = {name: value for name, value in environment(cores=cores).items() if not name.endswith("_NUM_THREADS")}
    printed = subprocess.check_output([sys.executable, "-c", code, "--help"], env=variables, text=True)
    assert printed.split()[-3:] == [str(cores), str(cores), "1"]


@pytest.mark.parametrize(("is_supported", "expected"), [(True, ["full"]), (False, ["full", "fsync"])])
def test_a_flush_on_macos_reaches_the_drive_where_it_can(monkeypatch, tmp_path, is_supported, expected):
    calls = []

    def control(_, command):
        calls.append({51: "full"}[command])
        if not is_supported:
            raise OSError

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    machine.flush(tmp_path)
    assert calls == expected
