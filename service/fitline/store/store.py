"""The store as the service uses it: the repository, the data folder and the served models, kept in step."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from pydantic import BaseModel

from fitline.errors import BusyError, ConflictError, DiskFullError, FitlineError, NotFoundError, UnavailableError
from fitline.limits import Limits
from fitline.prediction.model import Details, FittedModel
from fitline.schemas.names import Name
from fitline.schemas.pruning import Pruned, PruneRequest
from fitline.schemas.resources import JobStatus
from fitline.schemas.results import Progress
from fitline.store import naming
from fitline.store.calls import RepositoryCalls
from fitline.store.files import DatasetFile, DetailsFile, explaining_full_disk, stamp_of, write_durably
from fitline.store.folder import DataFolder
from fitline.store.headers import DatasetHeader, ModelHeader
from fitline.store.moves import check_move
from fitline.store.names import check_name, new_id, not_found
from fitline.store.paging import RecordPage
from fitline.store.pruning import Inventory, Unneeded
from fitline.store.receipts import ANONYMOUS, Caller, Receipt, oldest_receipt
from fitline.store.records import DatasetRecord, JobRecord, ModelRecord, datasets_of, now
from fitline.store.repository import Repository, Tag, Transition
from fitline.store.served import ServedModel, ServedModels
from fitline.store.sync import CacheSync
from fitline.store.targets import Target
from fitline.store.traffic import Traffic
from fitline.tables.external.roots import NOWHERE, Reach
from fitline.tables.schema import Summary

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
log = logging.getLogger(__name__)

SWEEP_SECONDS = 10.0
_MOST_RECHECKS = 5


class _OvertakenError(ConflictError):
    """Another write came between an append's reading of its dataset and its own write."""


async def _dataset_record(file: Path, summary: Summary) -> DatasetRecord:
    stamp = await asyncio.to_thread(stamp_of, file)
    fields = {field: getattr(summary, field) for field in Summary.model_fields}
    extras = summary.model_dump(mode="json", exclude=set(fields))
    return DatasetRecord(id=new_id("dataset"), stamp=stamp, **fields, **extras)


class Store:
    """Datasets, models and jobs, for the event loop. `opening.open_store` makes one.

    A `reference` is an id or a name; an unknown one is a NotFoundError. A write whose `caller` has an Idempotency-Key
    leaves a receipt, and is a ConflictError if there is one already.
    """

    def __init__(self, repository: Repository, folder: DataFolder, limits: Limits, reach: Reach = NOWHERE) -> None:
        self.folder = folder
        self.limits = limits
        self.reach = reach
        self._repository = repository
        self._call = RepositoryCalls()
        self._models = ServedModels(limits.max_served_bytes)
        self._sync = CacheSync(repository, self._call, self._models, self.preload)
        self._loading: WeakValueDictionary[tuple[str, int], asyncio.Lock] = WeakValueDictionary()
        # The model if it is in memory. On None, await `serve`.
        self.served: Callable[[str], ServedModel | None] = self._models.use

    @property
    def available(self) -> bool:
        """Whether the database answered when last asked, a moment ago."""
        return self._sync.reachable and not self._call.hanging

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

    # Datasets

    async def add_dataset(
        self, file: Path, summary: Summary, name: str | None = None, caller: Caller = ANONYMOUS
    ) -> DatasetRecord:
        """Take over a flushed Arrow file from `scratch`. The summary's `reading` or `truth` is kept with it."""
        check_name(name)
        dataset = await _dataset_record(file, summary)
        add = self._once(caller, lambda: self._repository.add_dataset(dataset, name))
        return await self._call(self._with_file, file, dataset.id, add)

    async def add_appended(
        self, file: Path, summary: Summary, reference: str, old_id: str, caller: Caller = ANONYMOUS
    ) -> DatasetRecord | None:
        """`add_dataset` for rows that follow an old dataset's. None if `reference` no longer means that one."""
        dataset = await _dataset_record(file, summary)

        def add() -> DatasetRecord:
            # While the old dataset exists, so do the files that the new one shares.
            if self._repository.get_dataset(reference).id != old_id:
                raise _OvertakenError("dataset_moved", "Another dataset has taken the name.")
            return self._repository.add_dataset(dataset, None if reference == old_id else reference)

        with suppress(_OvertakenError):
            return await self._call(self._with_file, file, dataset.id, self._once(caller, add))
        return None

    async def get_dataset(self, reference: str) -> DatasetRecord:
        return await self._call(self._repository.get_dataset, reference)

    async def list_datasets(self, limit: int, cursor: str | None = None) -> RecordPage[DatasetHeader]:
        return await self._call(self._repository.list_datasets, limit, cursor)

    async def delete_dataset(self, reference: str) -> None:
        dataset = await self.get_dataset(reference)
        delete = partial(self._repository.delete_dataset, dataset.id)
        files = [segment.id for segment in dataset.segments]
        try:
            await self._call(self._without_files, files, delete)
        except DiskFullError:  # Even the reserve gave the database too little room, which the rows can.
            for file in await self._call(self._unshared_files, [dataset.id]):
                await self._call(self.folder.remove, file)
            await self._call(self._without_files, files, delete)

    def _unshared_files(self, dataset_ids: Collection[str]) -> list[str]:
        return [file for file, is_shared in self._repository.dataset_files(dataset_ids).items() if not is_shared]

    async def dataset_of(self, dataset_id: str | None) -> DatasetRecord:
        """The dataset that a model or job refers to. Its absence is a conflict, since the model or job exists."""
        if dataset_id is None:
            raise ConflictError("dataset_deleted", "This model was imported, so its dataset is not here.")
        try:
            return await self.get_dataset(dataset_id)
        except NotFoundError:
            raise ConflictError(
                "dataset_deleted", f"The dataset {dataset_id} has been deleted; upload it and fit again."
            ) from None

    @asynccontextmanager
    async def reading(self, dataset: DatasetRecord) -> AsyncIterator[DatasetFile]:
        """The dataset's rows. If it is damaged, or deleted under the block, the error says so."""
        file = DatasetFile(dataset, self.folder.path(dataset.id), self.reach, self.limits)
        await self._check(file, thorough=False)
        try:
            yield file
        except Exception as error:
            await self._check(file, thorough=not isinstance(error, FitlineError) or error.status == 500)
            raise

    async def _check(self, file: DatasetFile, thorough: bool) -> None:
        if not await asyncio.to_thread(file.is_intact, thorough):
            await self.dataset_of(file.record.id)
            raise ConflictError(
                "dataset_damaged",
                f"The file of dataset {file.record.id} is damaged or missing. "
                "Restore it from a backup, or delete the dataset and upload it again.",
            )

    # Models

    async def serve(self, reference: str) -> ServedModel:
        """The model from memory, or else from the repository."""
        return self.served(reference) or await self._load(reference)

    async def _load(self, reference: str) -> ServedModel:
        # When a name in heavy use moves, all its callers miss at once. One reads the model, and the others find it.
        # None waits for a read from before the latest change, which may be of no use.
        async with self._loading.setdefault((reference, self._models.generation), asyncio.Lock()):
            return self._models.by_reference.get(reference) or await self._read_and_keep(reference)

    async def _read_and_keep(self, reference: str) -> ServedModel:
        def read() -> ServedModel:
            record = self._repository.get_model(reference)
            details = DetailsFile(record.id, self.folder.path(record.id))
            return ServedModel(record, details, self.limits, self._models.grow)

        generation = self._models.generation
        model = await self._call(read)
        # The change that overtook the read was most likely to another model. One that has answered should stay, so
        # that it goes on answering if the database goes away.
        for _ in range(_MOST_RECHECKS):
            if generation == self._models.generation:
                return self._models.keep(reference, model)
            generation = self._models.generation
            if await self.resolve(reference) != model.id:
                break
        return model

    async def preload(self, reference: str) -> None:
        """A model that has just gone, or cannot be read, is a matter for whoever asks for it."""
        if reference not in self._models.by_reference:
            with suppress(NotFoundError, UnavailableError, ConflictError, ValueError):
                await self._load(reference)

    async def add_model(
        self,
        model: FittedModel,
        details: Details,
        name: str | None = None,
        force: bool = False,
        caller: Caller = ANONYMOUS,
    ) -> ModelRecord:
        """Add a model that was not fitted here."""
        check_name(name)
        record = ModelRecord(id=new_id("model"), dataset_id=None, model=model)
        async with self.scratch() as file:
            await asyncio.to_thread(lambda: write_durably(file, details.to_bytes()))
            add = self._once(caller, lambda: self._repository.add_model(record, name, force, caller.label))
            added = await self._call(self._with_file, file, record.id, add)
        self._models.forget(added.names)
        return added

    async def get_model(self, reference: str) -> ModelRecord:
        """Its names are read anew. The rest never changes and is slow to parse, so it comes from memory."""
        header = await self._call(self._repository.get_model_header, reference)
        try:
            model = (await self.serve(header.id)).model
        except (NotFoundError, ConflictError, ValueError):
            # It has just gone, and its name may have moved on; or it cannot predict.
            return await self._call(self._repository.get_model, reference)
        return ModelRecord(
            **{field: getattr(header, field) for field in ModelRecord.model_fields.keys() - {"model"}}, model=model
        )

    async def list_models(
        self,
        limit: int,
        cursor: str | None = None,
        name: str | None = None,
        dataset: str | None = None,
        tags: Collection[Tag] = (),
    ) -> RecordPage[ModelHeader]:
        return await self._call(self._repository.list_models, limit, cursor, name, dataset, tags)

    async def delete_model(self, reference: str, force: bool = False, by: str | None = None) -> None:
        if (model_id := await self.resolve(reference)) is None:
            raise not_found("model", reference)
        await self._call(
            self._without_files, [model_id], lambda: self._repository.delete_model(model_id, reference, force, by)
        )
        self._models.forget([model_id, reference])

    # Models' names

    async def check_move(self, name: str, target: Target) -> None:
        """Refuse now what giving the name to a model of this target would refuse."""
        check_move(name, await self._call(self._repository.holder, name), target)

    async def put_name(self, reference: str, name: str, force: bool = False, by: str | None = None) -> ModelRecord:
        check_name(name)
        return await self._moving(name, partial(self._repository.put_name, reference, name, force, by))

    async def take_name(
        self, model_id: str, name: str, holder_id: str | None, force: bool = False, by: str | None = None
    ) -> ModelRecord | None:
        """`put_name`, only if `holder_id` still holds the name, or where that is None, if no model does."""
        check_name(name)
        return await self._moving(name, partial(naming.take, self._repository, model_id, name, holder_id, force, by))

    async def roll_back(self, name: str, force: bool = False, caller: Caller = ANONYMOUS) -> Name:
        roll_back = partial(naming.roll_back, self._repository, name, force, caller.label)
        return await self._moving(name, self._once(caller, roll_back))

    async def delete_name(self, reference: str, name: str, by: str | None = None) -> None:
        await self._call(self._repository.delete_name, reference, name, by)
        self._models.forget([name])

    async def get_name(self, name: str) -> Name:
        return await self._call(naming.get, self._repository, name)

    async def list_names(self, limit: int, cursor: str | None = None) -> RecordPage[Name]:
        return await self._call(naming.page, self._repository, limit, cursor)

    async def _moving(self, name: str, move: Callable[[], T]) -> T:
        result = await self._call(move)
        self._models.forget([name])
        await self.preload(name)
        return result

    async def resolve(self, reference: str) -> str | None:
        """The id of the model that the reference means at this moment, if any."""
        return (await self._call(self._repository.resolve_models, [reference])).get(reference)

    # Jobs

    async def add_job(self, job: JobRecord, caller: Caller = ANONYMOUS) -> None:
        def add() -> JobRecord:
            # Checked here, a dataset is either pruned before the job is accepted, or kept for it.
            for dataset_id in datasets_of(job.spec):
                self._repository.get_dataset(dataset_id)
            if not self._repository.add_job(job, self.limits.max_queued_jobs):
                limit = self.limits.describe("max_queued_jobs")
                raise BusyError("queue_full", f"The number of waiting jobs has reached {limit}; try again shortly.")
            return job

        await self._call(self._once(caller, add))

    async def get_job(self, job_id: str) -> JobRecord:
        for job in await self.get_jobs([job_id]):
            return job
        raise not_found("job", job_id)

    async def get_jobs(self, job_ids: Collection[str]) -> list[JobRecord]:
        return [self._with_name_refreshed(job) for job in await self._call(self._repository.get_jobs, job_ids)]

    async def list_jobs(
        self, limit: int, cursor: str | None = None, status: JobStatus | None = None
    ) -> RecordPage[JobRecord]:
        return await self._call(self._repository.list_jobs, limit, cursor, status)

    async def count_jobs(self, status: JobStatus) -> int:
        return await self._call(self._repository.count_jobs, status)

    async def claim_job(self, among: Collection[str] | None, short_only: bool = False) -> JobRecord | None:
        return await self._call(self._repository.claim_job, self.folder.owner, among, short_only)

    async def change_job(self, job_id: str, transition: Transition, durable: bool = True) -> JobRecord:
        return await self._call(self._repository.change_job, job_id, transition, durable)

    async def complete_job(self, job: JobRecord, model: ModelRecord, details: Path, progress: Progress) -> JobRecord:
        """Store a job's result, if `job.claim` still holds. It may be repeated while the model's id is pinned."""

        def complete() -> JobRecord:
            ended = self._repository.complete_job(job.id, job.claim, model, progress)
            if ended.model_id != model.id:
                self.folder.remove(model.id)
            return ended

        return self._with_name_refreshed(await self._call(self._with_file, details, model.id, complete))

    async def is_alive(self, owner: str | None) -> bool:
        """Whether the process that claimed a job still has the data folder open."""
        return owner is not None and await self._call(self.folder.is_alive, owner)

    def _with_name_refreshed(self, job: JobRecord) -> JobRecord:
        """Whoever hears from this process that a job has succeeded must get its model by name here too."""
        if job.name is not None and job.model_id is not None:
            holder = self._models.by_reference.get(job.name)
            if holder is None or holder.id != job.model_id:
                self._models.forget([job.name])
        return job

    # Pruning

    async def prune(self, request: PruneRequest, caller: Caller = ANONYMOUS) -> Pruned:
        """Delete what is old and not needed, all in one transaction."""
        inventory = Inventory(self._repository, now() - timedelta(days=request.older_than_days))
        pages = inventory.read()
        while await self._call(next, pages, False):
            pass
        found = await self._call(inventory.unneeded, request.keep)
        candidates = {*found.models, *found.datasets}

        def describe(gone: Unneeded) -> Pruned:
            freed = self.folder.bytes_of([*gone.models, *self._unshared_files(gone.datasets)])
            return Pruned(
                models=gone.models, datasets=gone.datasets, jobs=len(gone.jobs), bytes=freed, dry_run=request.dry_run
            )

        def delete() -> Pruned:
            # A name or a job may have come to need some of them since.
            gone = inventory.unneeded(request.keep).among(candidates)
            pruned = describe(gone)
            self._repository.delete_records(*gone)
            return pruned

        if request.dry_run:
            return await self._call(describe, found)
        files = [*found.models, *await self._call(self._repository.dataset_files, found.datasets)]
        # The transaction is short, but there may be any number of files to remove after it.
        pruned = await self._call.within(None, self._without_files, files, self._once(caller, delete))
        self._models.forget(pruned.models)
        return pruned

    # Counts of predicted rows

    async def traffic(self, operation: Callable[[Traffic], T]) -> T:
        return await self._call(operation, self._repository.traffic)

    async def name_holders(self, limit: int) -> dict[str, str]:
        """The first names in order, each with its model's id."""
        return await self._call(lambda: self._repository.resolve_models(self._repository.list_names(limit, "")))

    # Requests that may be repeated

    async def receipt(self, key: str) -> Receipt | None:
        return await self._call(self._repository.receipt, key, oldest_receipt())

    def _once(self, caller: Caller, write: Callable[[], M]) -> Callable[[], M]:
        """`write` as one transaction with the caller's receipt, so that a crash or a race never leaves one alone."""

        def with_receipt() -> M:
            with self._repository.transaction():
                if caller.request is None:
                    return write()
                since = oldest_receipt()
                if self._repository.receipt(caller.request.key, since):
                    raise ConflictError("request_repeated", "A request with this Idempotency-Key has been answered.")
                result = write()
                self._repository.add_receipt(Receipt(*caller.request, result.model_dump_json(), time.time()), since)
                return result

        return with_receipt

    # A record and its file: the file comes first and goes last.

    def _with_file(self, file: Path, record_id: str, add: Callable[[], T]) -> T:
        with self.folder.in_doubt(record_id):
            self.folder.move_in(file, record_id)
            try:
                return add()
            except (ConflictError, NotFoundError):
                self.folder.remove(record_id)
                raise

    def _without_files(self, record_ids: Collection[str], delete: Callable[[], T]) -> T:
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
                if not self._repository.holds(record_id):
                    self.folder.remove(record_id)
            return result

    # In the background

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        tasks = [asyncio.create_task(task) for task in (self._sync.watch(), self._sync.follow(), self._keep_swept())]
        try:
            yield self
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._call.close()

    async def _keep_swept(self) -> None:
        while True:
            try:
                await self._call(self.folder.sweep, self._repository.holds)
            except (UnavailableError, DiskFullError):
                pass
            except Exception:
                log.exception("Sweeping the data folder failed")
            await asyncio.sleep(SWEEP_SECONDS)
