"""Connections, transactions and migrations: all that differs between SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, column, create_engine, event, exc, inspect, select, table

from fitline.errors import ConflictError
from fitline.store.calls import THREADS, store_away
from fitline.store.files import disk_full
from fitline.store.sql import schema
from fitline.store.sql.addresses import label_of

_LOCK_SECONDS = 10
# A process that is paused inside a transaction loses it after five seconds, so that the others can write again.
_POSTGRES_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'; "
    f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'; {{}} SELECT pg_advisory_xact_lock({int.from_bytes(b'fitline')})"
)
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_READ_ONLY = "25006"


def _engine(url: URL) -> Engine:
    is_sqlite = url.drivername == "sqlite"
    # No statement is prepared on the server: a pooler such as PgBouncer may give each transaction another connection.
    postgres_options = {**url.query, "prepare_threshold": None}
    engine = create_engine(
        url.set(query={}),
        # Reads are single statements, and `writing` says BEGIN and COMMIT itself.
        isolation_level="AUTOCOMMIT",
        connect_args={"timeout": _LOCK_SECONDS} if is_sqlite else postgres_options,
        pool_size=THREADS + 1,
        pool_use_lifo=True,
        pool_pre_ping=not is_sqlite,
        hide_parameters=True,
    )
    if is_sqlite:
        # On macOS a plain fsync stops at the drive's cache. Elsewhere this has no effect.
        event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA fullfsync = ON"))
    return engine


class _OpenTransaction(threading.local):
    connection: Connection | None = None


class Database:
    def __init__(self, url: URL) -> None:
        self._engine = _engine(url)
        self._file = Path(url.database) if url.drivername == "sqlite" and url.database else None
        self._writer = threading.Lock()
        self._open = _OpenTransaction()
        self._closed = False
        self.label = label_of(url)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection: that of this thread's transaction, if it is in one."""
        if self._open.connection is not None:
            yield self._open.connection
            return
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            code = getattr(error.orig, "sqlite_errorcode", None) or getattr(error.orig, "sqlstate", None)
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE, _POSTGRES_DISK_FULL):
                raise disk_full() from error
            if error.connection_invalidated or isinstance(error, exc.OperationalError) or code == _POSTGRES_READ_ONLY:
                raise store_away() from error
            raise
        finally:
            if self._closed:  # This connection was in use at the time.
                self.close()

    @contextmanager
    def writing(self, durable: bool = True) -> Iterator[Connection]:
        """A transaction. They run one at a time across all processes, so what one reads stays true until it ends.

        One that begins inside another is part of that one.
        """
        if self._open.connection is not None:
            yield self._open.connection
            return
        # Threads queue here because SQLite's own waiting is by sleeping.
        if not self._writer.acquire(timeout=_LOCK_SECONDS):
            raise store_away()
        try:
            with self.reading() as connection:
                if self._file is None:
                    unflushed = "" if durable else "SET LOCAL synchronous_commit = off;"
                    connection.exec_driver_sql(_POSTGRES_BEGIN.format(unflushed))
                else:
                    connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                self._open.connection = connection
                yield connection
                # Without this, handing the connection back rolls it back.
                connection.exec_driver_sql("COMMIT")
        finally:
            self._open.connection = None
            self._writer.release()

    def identity(self) -> str | None:
        """The id of the store in this database, if there is one. It writes nothing, and refuses a newer store."""
        if self._file is not None and not self._file.exists():
            return None
        with self.reading() as connection:
            revision = _revision(connection)
            if revision is None:
                return None
            if revision > schema.REVISION:
                raise ConflictError(
                    "store_too_new",
                    f"The store {self.label} was written by a newer fitline (format {revision}; this one reads up to "
                    f"{schema.REVISION}). Upgrade fitline, or restore a backup. Nothing was changed.",
                )
            return str(connection.scalar(select(schema.state.c.store_id)))

    def upgrade(self, store_id: str) -> None:
        """Create the store or bring it up to date, in one transaction."""
        if self._file is not None and not self._file.exists():
            self._file.touch(mode=0o600)
        with self.reading() as connection:
            if self._file is not None:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            if _revision(connection) == schema.REVISION:
                return
        # Imported here because it takes a tenth of the start-up time, and is seldom needed.
        from alembic import command
        from alembic.config import Config

        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(config, "head")
            if connection.scalar(select(schema.state.c.store_id)) is None:
                connection.execute(schema.state.insert().values(store_id=store_id, clock=0, models_changed_at=0))

    def close(self) -> None:
        self._closed = True
        self._engine.pool.dispose()


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(select(column("version_num")).select_from(table(schema.VERSION_TABLE)))
    return revision
