"""Backup and restore, by the commands in the manual."""

import os
import shlex
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from string import Template

from tests.conftest import Server
from tests.faults.driving import ENDLESS, await_status, documented, listed, ok, slope_of, submit, train
from tests.store.postgres import postgres_program


def everything(client):
    paths = ["/datasets", "/datasets/line/rows", "/models", "/models/slope", "/models/slope/history"]
    return {path: ok(client.get(path)) for path in paths}


def test_a_backup_of_a_running_service_restores_whole(location, start_server, tmp_path, request):
    kind, variables = "SQLite", {"PATH": os.environ["PATH"]}
    if location:
        kind, new_store = "PostgreSQL", request.getfixturevalue("postgres").new_database()
        path = f"{Path(postgres_program('pg_dump')).parent}{os.pathsep}{variables['PATH']}"
        variables = {"PATH": path, "FITLINE_STORE": location, "NEW_STORE": new_store}
    original = start_server(store=location or "")
    variables["FITLINE_DATA_DIR"] = str(original.data_dir)
    train(original.client, slope=2)
    shared = ok(original.client.get("/datasets/line"))["id"]
    ok(original.client.post("/datasets/line/rows", content="x,y\n60,120\n"))
    ok(original.client.delete(f"/datasets/{shared}"))
    running = submit(original.client, solver=ENDLESS)
    await_status(original.client, running, "running")
    before = everything(original.client)

    def run(commands):
        subprocess.run(["sh", "-ec", "\n".join(commands)], cwd=tmp_path, env=os.environ | variables, check=True)

    run(documented(f"Back up {kind}"))
    original.stop()
    shutil.rmtree(original.data_dir)
    *restoring, serving = documented(f"Restore {kind}")
    run(restoring)

    with closing(Server(tmp_path, *shlex.split(Template(serving).substitute(variables))[2:])) as restored:
        client = restored.start().client
        assert everything(client) == before
        assert slope_of(client, train(client, slope=3)) == 3
        assert [job["id"] for job in listed(client, "jobs", status="running")] == [running]
