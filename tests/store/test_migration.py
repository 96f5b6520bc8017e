"""The frozen stores' names, through the migration that turned past holders into moves."""

import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import column, table

from fitline.errors import NotFoundError
from fitline.store import naming
from fitline.store.sql.addresses import parse_url
from fitline.store.sql.database import Database
from fitline.store.sql.repository import SqlRepository
from tests.store.freeze import FROZEN

HOLDERS = "SELECT name, id FROM fitline_names_held JOIN fitline_models USING (position) ORDER BY position DESC"


@pytest.fixture(params=["0.1.0", "0.1.0-external", "format-2"])
def old(request):
    """A frozen store's records, in SQLite."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((FROZEN / request.param / "fitline.sql").read_text(encoding="utf-8"))
        yield database


@pytest.fixture
def migrated(old, location, tmp_path):
    """Copies the records into the first revision of a new database, and gives its repository after the upgrade."""

    def migrate():
        with database.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "fitline.store.sql:migrations")
            command.upgrade(config, "0001")
            for name in ("state", "datasets", "models", "jobs", "names", "names_held"):
                rows = old.execute(f"SELECT * FROM fitline_{name}")
                fields = [field for field, *_ in rows.description]
                values = [dict(zip(fields, row, strict=True)) for row in rows]
                connection.execute(table(f"fitline_{name}", *map(column, fields)).insert(), values)
        database.upgrade("unused")
        return SqlRepository(database)

    with closing(Database(parse_url(location or f"sqlite:///{tmp_path}/db"))) as database:
        yield migrate


def test_past_holders_become_history(old, migrated):
    holders = {}
    for name, model_id in old.execute(HOLDERS):
        holders.setdefault(name, []).append(model_id)
    later, earlier = holders["plain"]
    # A name that went back to its older model, and one that was removed.
    for name in ("returned", "removed"):
        old.execute(
            "INSERT INTO fitline_names_held SELECT ?, position FROM fitline_names_held WHERE name = 'plain'", [name]
        )
    old.execute("INSERT INTO fitline_names VALUES ('model', 'returned', ?, 1, 1)", [earlier])
    repository = migrated()

    names = {name.name: name for name in naming.page(repository, 100, None).items}
    assert {name: [move.model_id for move in found.history] for name, found in names.items()} == {
        **holders,
        "returned": [earlier, later],
    }
    assert {(move.at, move.by) for found in names.values() for move in found.history} == {(None, None)}
    assert [model.id for model in repository.list_models(10, None, "removed", None).items] == [later, earlier]
    with pytest.raises(NotFoundError, match="was removed"):
        naming.get(repository, "removed")
    for name, expected in [("plain", earlier), ("returned", later), ("removed", later)]:
        assert naming.roll_back(repository, name, True, "ops").model_id == repository.get_model(name).id == expected
