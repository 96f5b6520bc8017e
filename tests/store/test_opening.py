import json
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from fitline.errors import FitlineError, UnavailableError
from fitline.store.opening import prepare_store
from fitline.store.sql import schema
from fitline.store.sql.addresses import parse_url
from fitline.store.sql.database import Database
from tests.store.postgres import free_port

PREPARE = """
import sys
from pathlib import Path
from fitline.store.opening import prepare_store
prepare_store(sys.argv[1] or None, Path(sys.argv[2]))
print("alembic" in sys.modules, "numba" in sys.modules)
"""


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def refusal(location, folder):
    """The error, having checked that the folder is as it was."""
    before = contents(folder)
    with pytest.raises(FitlineError) as caught:
        prepare_store(location, folder)
    assert contents(folder) == before
    return caught.value


def database_at(location, folder):
    return closing(Database(parse_url(location or f"sqlite:///{folder}/fitline.db")))


def test_the_migrations_build_the_schema(location, tmp_path):
    prepare_store(location, tmp_path)
    with database_at(location, tmp_path) as database, database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION
    assert ScriptDirectory(Path(schema.__file__).with_name("migrations")).get_current_head() == schema.REVISION


def test_processes_that_start_together_migrate_once(location, tmp_path):
    command = [sys.executable, "-c", PREPARE, location or "", tmp_path / "data"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    imported = sorted(process.communicate()[0].strip() for process in processes)
    assert imported == ["False False", "False False", "True False"]


def test_a_newer_database_is_refused_untouched(location, tmp_path):
    prepare_store(location, tmp_path)
    with database_at(location, tmp_path) as database, database.writing() as connection:
        connection.exec_driver_sql("UPDATE fitline_version SET version_num = '9000'")
    assert refusal(location, tmp_path).code == "store_too_new"


def test_a_newer_folder_is_refused_untouched(tmp_path):
    prepare_store(None, tmp_path)
    (tmp_path / "fitline.json").write_text(json.dumps({"format_version": 9000}))
    assert refusal(None, tmp_path).code == "store_too_new"


def test_a_folder_of_format_1_is_marked_so_that_its_release_no_longer_opens_it(tmp_path):
    prepare_store(None, tmp_path)
    marker = json.loads((tmp_path / "fitline.json").read_text())
    (tmp_path / "fitline.json").write_text(json.dumps(marker | {"format_version": 1}))
    prepare_store(None, tmp_path)
    assert json.loads((tmp_path / "fitline.json").read_text()) == marker | {"format_version": 3}


def test_a_folder_refuses_any_store_but_its_own(tmp_path, postgres):
    first, second = postgres.new_database(), postgres.new_database()
    prepare_store(first, tmp_path / "first")
    prepare_store(None, tmp_path / "local")
    for location, folder in [(None, "first"), (second, "first"), (first, "local"), (second, "local")]:
        assert refusal(location, tmp_path / folder).code == "wrong_store"
    prepare_store(second, tmp_path / "second")


def test_a_store_refuses_any_folder_but_its_own(tmp_path, postgres):
    location = postgres.new_database()
    prepare_store(location, tmp_path / "first")
    with pytest.raises(FitlineError, match="replicas must share one"):
        prepare_store(location, tmp_path / "second")


def test_a_folder_that_lost_its_database_does_not_start_afresh(tmp_path):
    prepare_store(None, tmp_path)
    (tmp_path / "fitline.db").unlink()
    assert "restore it" in refusal(None, tmp_path).detail


def test_a_database_that_is_none_is_refused_untouched(tmp_path):
    prepare_store(None, tmp_path)
    (tmp_path / "fitline.db").write_bytes(b"not a database" * 100)
    assert "not a database" in refusal(None, tmp_path).detail


def test_a_first_start_that_was_cut_short_is_resumed(tmp_path):
    prepare_store(None, tmp_path)
    marker = (tmp_path / "fitline.json").read_text()
    (tmp_path / "fitline.json").rename(tmp_path / "fitline.json.new")
    prepare_store(None, tmp_path)
    assert (tmp_path / "fitline.json").read_text() == marker


def test_a_folder_may_move_and_have_any_name(tmp_path):
    prepare_store(None, tmp_path / "a?b#c%20 é")
    moved = (tmp_path / "a?b#c%20 é").rename(tmp_path / "moved")
    prepare_store(None, moved)
    with closing(sqlite3.connect(moved / "fitline.db")) as connection:
        assert (
            connection.execute("SELECT store_id FROM fitline_state").fetchone()[0]
            in (moved / "fitline.json").read_text()
        )


def test_the_data_is_private_and_a_folder_in_other_use_keeps_its_mode(tmp_path):
    for name in ("empty", "used"):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o755)
    (tmp_path / "used" / "notes.txt").touch()
    for name in ("new", "empty", "used"):
        prepare_store(None, tmp_path / name)
    private = ["new", "empty", "used/datasets", "used/models", "used/scratch", "used/fitline.db"]
    assert [name for name in private if (tmp_path / name).stat().st_mode & 0o077] == []
    assert stat.S_IMODE((tmp_path / "used").stat().st_mode) == 0o755


def test_a_password_is_neither_stored_nor_shown(tmp_path, postgres):
    def with_password(url):
        return url.replace("fitline@", "fitline:hunter2@")

    prepare_store(with_password(postgres.new_database()), tmp_path)
    assert "hunter2" not in (tmp_path / "fitline.json").read_text()
    for location in (
        with_password(postgres.url("absent")),
        "mysql://me:hunter2@localhost/db",
        "hunter2",
        "postgresql://me:hunter2@[",
        "password=hunter2 hunter2",
    ):
        assert "hunter2" not in refusal(location, tmp_path).detail
    assert "does not exist" in refusal(postgres.url("absent"), tmp_path).detail


def test_a_data_folder_that_is_a_file_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FitlineError, match="--data-dir"):
        prepare_store(None, tmp_path / "file")


def test_a_process_paused_inside_a_write_does_not_block_the_others_for_good(tmp_path, postgres):
    location = postgres.new_database()
    prepare_store(location, tmp_path)

    def write_around_the_other():
        with paused.writing() as connection:
            connection.exec_driver_sql("UPDATE fitline_state SET clock = 1")
            with other.writing() as connection:
                connection.exec_driver_sql("UPDATE fitline_state SET clock = clock + 2")

    with database_at(location, tmp_path) as paused, database_at(location, tmp_path) as other:
        with pytest.raises(UnavailableError):
            write_around_the_other()
        with paused.reading() as connection:
            assert connection.exec_driver_sql("SELECT clock FROM fitline_state").scalar() == 2


def test_every_address_that_psql_takes_leads_to_the_same_store(tmp_path, postgres):
    location = postgres.new_database()
    prepare_store(location, tmp_path)
    name, port, closed, sockets = location.rpartition("/")[2], postgres.port, free_port(), str(postgres.folder)
    for other in (
        f"postgres://fitline@127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=primary",
        f"postgresql:///{name}?host=127.0.0.1,127.0.0.1&port={closed},{port}&user=fitline",
        f"postgresql://fitline@{quote(sockets, safe='')}:{port}/{name}",
        f"postgresql://fitline@:{port}/{name}?host={sockets}",
        f"host={sockets} port={port} user=fitline dbname={name}",
        location.replace("postgresql:", "postgresql+psycopg:") + "?options=-c%20search_path%3Dpublic",
    ):
        prepare_store(other, tmp_path)


def test_sqlite_asks_the_drive_to_empty_its_cache(tmp_path):
    with database_at(None, tmp_path) as database, database.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
