import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest

from tests.exports import engines
from tests.store.postgres import postgres  # noqa: F401


@pytest.fixture
def sqlite_engine():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield engines.Database("sqlite", connection)


@pytest.fixture
def duckdb_engine():
    with closing(duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})) as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        yield engines.Database("duckdb", connection)


@pytest.fixture
def postgresql_engine(request):
    with psycopg.connect(request.getfixturevalue("postgres").url("postgres"), autocommit=True) as connection:
        connection.execute("SET TIME ZONE 'Asia/Tokyo'")
        yield engines.Database("postgresql", connection)


@pytest.fixture
def onnx_engine():
    return engines.Onnx()


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    return request.getfixturevalue(f"{request.param}_engine")


@pytest.fixture(params=["sqlite", "duckdb", "postgresql", "onnx"])
def engine(request):
    return request.getfixturevalue(f"{request.param}_engine")
