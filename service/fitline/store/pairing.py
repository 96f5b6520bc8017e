"""A data folder and its database belong together: each holds the same random id, and refuses any other."""

import secrets
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fitline.errors import ConflictError
from fitline.machine import flush
from fitline.store.files import write_durably
from fitline.store.sql.database import Database

# Format 2 adds fields to records that earlier releases would refuse one by one. Those of format 1 are read as they are.
FOLDER_FORMAT = 3
MARKER = "fitline.json"
_PROPOSAL = "fitline.json.new"


class _Version(BaseModel):
    format_version: int


class _Marker(_Version):
    store_id: str
    store: str


def _read_marker(root: Path) -> _Marker | None:
    path = root / MARKER
    if not path.exists():
        return None
    try:
        if _Version.model_validate_json(path.read_bytes()).format_version > FOLDER_FORMAT:
            raise ConflictError(
                "store_too_new",
                f"The data folder {root} was written by a newer fitline. Upgrade fitline, or restore a backup. "
                "Nothing was changed.",
            )
        return _Marker.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise ConflictError("wrong_store", f"{path} is damaged or not fitline's. Nothing was changed.") from error


def _proposed_id(root: Path) -> str | None:
    with suppress(FileNotFoundError, ValidationError):
        return _Marker.model_validate_json((root / _PROPOSAL).read_bytes()).store_id
    return None


def _check(root: Path, database: Database) -> str | None:
    """The id that the two share, or None if both are new. It writes nothing."""
    marker = _read_marker(root)
    store_id = database.identity()
    if marker is not None and marker.store_id != store_id:
        found = "holds no store" if store_id is None else "holds another"
        raise ConflictError(
            "wrong_store",
            f"The data folder {root} belongs to the store made as {marker.store}, but {database.label} {found}. "
            "Give that store with --store, restore it from a backup, or choose another --data-dir. "
            "Nothing was changed.",
        )
    if marker is None and store_id not in (None, _proposed_id(root)):
        raise ConflictError(
            "wrong_store",
            f"The store {database.label} belongs to another data folder than {root}. "
            "Give its folder with --data-dir: replicas must share one. Nothing was changed.",
        )
    return store_id


def pair(root: Path, database: Database) -> None:
    """Check the two, then create or upgrade the store. Call it under the folder's lock.

    The id is written to the folder before the database and confirmed after, so a crash in between can be resumed.
    """
    store_id = _check(root, database)
    if store_id is None:
        store_id = secrets.token_hex(16)
        _propose(root, _Marker(format_version=FOLDER_FORMAT, store_id=store_id, store=database.label))
    database.upgrade(store_id)
    marker = _read_marker(root)
    if marker is None:
        # A process with another folder may have reached the database first.
        _check(root, database)
    elif marker.format_version < FOLDER_FORMAT:
        _propose(root, marker.model_copy(update={"format_version": FOLDER_FORMAT}))
    else:
        return
    (root / _PROPOSAL).rename(root / MARKER)
    flush(root)


def _propose(root: Path, marker: _Marker) -> None:
    write_durably(root / _PROPOSAL, marker.model_dump_json(indent=2).encode() + b"\n")
    flush(root)
