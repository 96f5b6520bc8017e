"""Stored datasets: their records, and the files with their rows."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from fitline.errors import ConflictError, DiskFullError, FitlineError, NotFoundError, quoted
from fitline.limits import Limits
from fitline.store.files import DatasetFile, stamp_of
from fitline.store.headers import DatasetHeader
from fitline.store.names import check_name, new_id
from fitline.store.paging import RecordPage
from fitline.store.parts.backend import Backend
from fitline.store.receipts import ANONYMOUS, Caller
from fitline.store.records import DatasetRecord
from fitline.tables.external.roots import Reach
from fitline.tables.schema import Summary


class _OvertakenError(ConflictError):
    """Another write came between an append's reading of its dataset and its own write."""


async def _dataset_record(file: Path, summary: Summary) -> DatasetRecord:
    stamp = await asyncio.to_thread(stamp_of, file)
    fields = {field: getattr(summary, field) for field in Summary.model_fields}
    extras = summary.model_dump(mode="json", exclude=set(fields))
    return DatasetRecord(id=new_id("dataset"), stamp=stamp, **fields, **extras)


class DatasetStore:
    def __init__(self, backend: Backend, limits: Limits, reach: Reach) -> None:
        self._backend = backend
        self._repository = backend.repository
        self._call = backend.call
        self._limits = limits
        self._reach = reach
        self._appending: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def add(
        self,
        file: Path,
        summary: Summary,
        name: str | None = None,
        caller: Caller = ANONYMOUS,
        *,
        if_name_free: bool = False,
    ) -> DatasetRecord:
        """Take over a flushed Arrow file from `scratch`. The summary's `reading` or `truth` is kept with it."""
        check_name(name)
        dataset = await _dataset_record(file, summary)

        def add() -> DatasetRecord:
            if name and if_name_free:
                self._check_free(name)
            return self._repository.add_dataset(dataset, name)

        return await self._call(self._backend.with_file, file, dataset.id, self._backend.once(caller, add))

    async def check_free(self, name: str) -> None:
        """Refuse a name that a dataset holds. It only saves work: `add` looks again, in its transaction."""
        await self._call(self._check_free, name)

    def _check_free(self, name: str) -> None:
        with suppress(NotFoundError):
            holder = self._repository.get_dataset(name)
            raise ConflictError("name_taken", f"The dataset {holder.id} has the name {quoted(name)}. Choose another.")

    def append_lock(self, reference: str) -> asyncio.Lock:
        """For this process's appends to take turns by. It only saves work: `add_appended` is safe without it."""
        return self._appending.setdefault(reference, asyncio.Lock())

    async def add_appended(
        self, file: Path, summary: Summary, reference: str, old_id: str, caller: Caller = ANONYMOUS
    ) -> DatasetRecord | None:
        """`add` for rows that follow an old dataset's. None if `reference` no longer means that one."""
        dataset = await _dataset_record(file, summary)

        def add() -> DatasetRecord:
            # While the old dataset exists, so do the files that the new one shares.
            if self._repository.get_dataset(reference).id != old_id:
                raise _OvertakenError("dataset_moved", "Another dataset has taken the name.")
            return self._repository.add_dataset(dataset, None if reference == old_id else reference)

        with suppress(_OvertakenError):
            return await self._call(self._backend.with_file, file, dataset.id, self._backend.once(caller, add))
        return None

    async def get(self, reference: str) -> DatasetRecord:
        return await self._call(self._repository.get_dataset, reference)

    async def page(self, limit: int, cursor: str | None = None) -> RecordPage[DatasetHeader]:
        return await self._call(self._repository.list_datasets, limit, cursor)

    async def delete(self, reference: str) -> None:
        dataset = await self.get(reference)
        delete = partial(self._repository.delete_dataset, dataset.id)
        files = [segment.id for segment in dataset.segments]
        try:
            await self._call(self._backend.without_files, files, delete)
        except DiskFullError:  # Even the reserve gave the database too little room, which the rows can.
            for file in await self._call(self._backend.unshared_files, [dataset.id]):
                await self._call(self._backend.folder.remove, file)
            await self._call(self._backend.without_files, files, delete)

    async def needed(self, dataset_id: str | None) -> DatasetRecord:
        """The dataset that a model or job refers to. Its absence is a conflict, since the model or job exists."""
        if dataset_id is None:
            raise ConflictError("dataset_deleted", "This model was imported, so its dataset is not here.")
        try:
            return await self.get(dataset_id)
        except NotFoundError:
            raise ConflictError(
                "dataset_deleted", f"The dataset {dataset_id} has been deleted; upload it and fit again."
            ) from None

    @asynccontextmanager
    async def reading(self, dataset: DatasetRecord) -> AsyncIterator[DatasetFile]:
        """The dataset's rows. If it is damaged, or deleted under the block, the error says so."""
        file = DatasetFile(dataset, self._backend.folder.path(dataset.id), self._reach, self._limits)
        await self._check(file, thorough=False)
        try:
            yield file
        except Exception as error:
            await self._check(file, thorough=not isinstance(error, FitlineError) or error.status == 500)
            raise

    async def _check(self, file: DatasetFile, thorough: bool) -> None:
        if not await asyncio.to_thread(file.is_intact, thorough):
            await self.needed(file.record.id)
            raise ConflictError(
                "dataset_damaged",
                f"The file of dataset {file.record.id} is damaged or missing. "
                "Restore it from a backup, or delete the dataset and upload it again.",
            )
