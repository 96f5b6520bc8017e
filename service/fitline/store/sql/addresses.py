"""Where a database is: from the text of `--store` to SQLAlchemy's URL, and to words that a message may show."""

import re
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, exc, make_url

from fitline.errors import InvalidError

_POSTGRES_SCHEME = re.compile(r"^postgres(ql)?(\+\w+)?://")
_KEYWORD = re.compile(r"\s*\w+\s*=")
_POSTGRES_TIMEOUTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def parse_url(location: str) -> URL:
    """For PostgreSQL, the URL's query holds all of libpq's connection parameters."""
    if _POSTGRES_SCHEME.match(location) or _KEYWORD.match(location):
        return URL.create("postgresql+psycopg", query=_libpq_parameters(location))
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(location)
        if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
            return sqlite_url(Path(url.database).absolute())
    raise _invalid()


def label_of(url: URL) -> str:
    """Without any password."""
    if url.drivername == "sqlite":
        return str(url.database)
    return " ".join(["PostgreSQL", *(f"{k}={url.query[k]}" for k in ("host", "port", "dbname") if k in url.query)])


def _libpq_parameters(location: str) -> dict[str, str]:
    """libpq does the parsing, so all that psql takes works: several hosts, a socket's folder, `host=... port=...`."""
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError as error:
        raise InvalidError(
            "invalid_store", "A PostgreSQL store needs psycopg: install fitline with its extra `postgres`."
        ) from error
    try:
        parsed = conninfo_to_dict(_POSTGRES_SCHEME.sub("postgresql://", location))
    except (ProgrammingError, UnicodeError):
        raise _invalid() from None
    given = {key: str(value) for key, value in parsed.items()}
    # Of several hosts, the first that answers may be a standby.
    writable = {"target_session_attrs": "read-write"} if "," in given.get("host", "") else {}
    return _POSTGRES_TIMEOUTS | writable | given


def _invalid() -> InvalidError:
    # The text is not echoed, since it may hold a password.
    return InvalidError(
        "invalid_store",
        "The store must be memory, sqlite:///PATH, or what psql takes, such as postgresql://USER@HOST/DATABASE.",
    )
