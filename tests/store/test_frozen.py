import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.faults.driving import ended, submit
from tests.store.freeze import FROZEN, answer


def check_kept(now, then, tolerance, where):
    """Later versions may add fields, but not lose or change any."""
    if isinstance(then, dict):
        for key, value in then.items():
            check_kept(now[key], value, tolerance, f"{where}.{key}")
    elif isinstance(then, list):
        for index, (ours, theirs) in enumerate(zip(now, then, strict=True)):
            check_kept(ours, theirs, tolerance, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=tolerance, abs=tolerance) if isinstance(then, float) else then), where


@pytest.mark.parametrize("name", sorted(path.name for path in FROZEN.iterdir()))
def test_a_store_of_an_earlier_version_opens_whole(name, start_server, tmp_path):
    data = shutil.copytree(FROZEN / name, tmp_path / "data", copy_function=shutil.copyfile)
    with closing(sqlite3.connect(data / "fitline.db")) as database:
        database.executescript((data / "fitline.sql").read_text(encoding="utf-8"))
    client = start_server(data_dir=data).client
    for path, body, then in map(json.loads, (data / "answers.jsonl").read_text().splitlines()):
        # What is stored must be exact. What is computed from it may round otherwise on another processor.
        check_kept(answer(client, path, body), then, 1e-10 if body else 0, path)
    assert ended(client, submit(client, dataset="curve"))["status"] == "succeeded"
