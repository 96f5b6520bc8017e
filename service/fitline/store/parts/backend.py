"""The repository and the data folder, and the writes that keep them in step through races and crashes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from fitline.errors import ConflictError, DiskFullError, NotFoundError
from fitline.store.calls import RepositoryCalls
from fitline.store.files import explaining_full_disk
from fitline.store.folder import DataFolder
from fitline.store.receipts import Caller, Receipt, oldest_receipt
from fitline.store.repository import Repository

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Backend:
    """`call` runs blocking work for the event loop. A record's file comes before it, and goes after it."""

    def __init__(self, repository: Repository, folder: DataFolder) -> None:
        self.repository = repository
        self.folder = folder
        self.call = RepositoryCalls()

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """A path to write to, gone after the block or this process's death. A full disk is a DiskFullError."""
        path = self.folder.scratch_path()
        try:
            with explaining_full_disk():
                yield path
        finally:
            if path.exists():
                await asyncio.shield(asyncio.to_thread(path.unlink, missing_ok=True))

    def once(self, caller: Caller, write: Callable[[], M]) -> Callable[[], M]:
        """`write` as one transaction with the caller's receipt, so that a crash or a race never leaves one alone."""

        def with_receipt() -> M:
            with self.repository.transaction():
                if caller.request is None:
                    return write()
                since = oldest_receipt()
                if self.repository.receipt(caller.request.key, since):
                    raise ConflictError("request_repeated", "A request with this Idempotency-Key has been answered.")
                result = write()
                self.repository.add_receipt(Receipt(*caller.request, result.model_dump_json(), time.time()), since)
                return result

        return with_receipt

    def with_file(self, file: Path, record_id: str, add: Callable[[], T]) -> T:
        """Move the file in, and run `add`. If that is refused, the file goes again."""
        with self.folder.in_doubt(record_id):
            self.folder.move_in(file, record_id)
            try:
                return add()
            except (ConflictError, NotFoundError) as error:
                self.folder.remove(record_id)
                refusal = error
        raise refusal  # Only now, since a refusal leaves nothing in doubt for the sweep.

    def without_files(self, record_ids: Collection[str], delete: Callable[[], T]) -> T:
        """Run `delete`, and remove the files of those of the records that are then gone."""
        with ExitStack() as held:
            try:
                for record_id in record_ids:
                    held.enter_context(self.folder.in_doubt(record_id))
                result = delete()
            except DiskFullError:
                # Deleting is the way out of a full disk, yet the database needs room to record it.
                held.enter_context(self.folder.spending_reserve())
                result = delete()
            for record_id in record_ids:
                if not self.repository.holds(record_id):
                    self.folder.remove(record_id)
            return result

    def unshared_files(self, dataset_ids: Collection[str]) -> list[str]:
        return [file for file, is_shared in self.repository.dataset_files(dataset_ids).items() if not is_shared]
