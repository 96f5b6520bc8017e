"""Opening a store. `location` is "memory", a database's URL, or None for SQLite in the data folder."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from fitline.errors import UnavailableError
from fitline.limits import Limits
from fitline.store.files import explaining_full_disk
from fitline.store.folder import DataFolder, locked
from fitline.store.memory import MemoryRepository
from fitline.store.pairing import pair
from fitline.store.repository import Repository
from fitline.store.sql.addresses import parse_url, sqlite_url
from fitline.store.sql.database import Database
from fitline.store.sql.repository import SqlRepository
from fitline.store.store import Store
from fitline.tables.external.roots import NOWHERE, Reach

MEMORY = "memory"
SQLITE_FILE = "fitline.db"


@asynccontextmanager
async def open_store(
    location: str | None, data_dir: Path, limits: Limits, reach: Reach = NOWHERE
) -> AsyncIterator[Store]:
    with ExitStack() as stack:
        repository, folder = await asyncio.to_thread(stack.enter_context, _opened(location, data_dir))
        async with Store(repository, folder, limits, reach).running() as store:
            yield store


def prepare_store(location: str | None, data_dir: Path) -> None:
    """Create or upgrade the store, or raise the FitlineError that opening it would."""
    with _opened(location, data_dir):
        pass


@contextmanager
def _opened(location: str | None, data_dir: Path) -> Iterator[tuple[Repository, DataFolder]]:
    with ExitStack() as stack:
        if location == MEMORY:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fitline-")))
            yield MemoryRepository(), stack.enter_context(closing(DataFolder(root)))
            return
        root = data_dir.expanduser().absolute()
        database = Database(sqlite_url(root / SQLITE_FILE) if location is None else parse_url(location))
        stack.callback(database.close)
        with _explaining(root, database), explaining_full_disk():
            _make_private(root)
            with locked(root):
                pair(root, database)
                folder = stack.enter_context(closing(DataFolder(root)))
            folder.fill_reserve()
        yield SqlRepository(database), folder


def _make_private(root: Path) -> None:
    """A folder that holds other things keeps its mode; ours inside it are private all the same."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(root.iterdir()):
        with suppress(PermissionError):
            root.chmod(0o700)


@contextmanager
def _explaining(root: Path, database: Database) -> Iterator[None]:
    """At start-up the reader is the operator, who needs the cause."""
    try:
        yield
    except (UnavailableError, DBAPIError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        detail = f"The store {database.label} cannot be opened: {' '.join(str(cause).split())}"
        raise UnavailableError("store_unavailable", detail) from error
    except OSError as error:
        detail = f"The data folder {root} cannot be used: {error}. Choose another with --data-dir."
        raise UnavailableError("data_folder_unusable", detail) from error
