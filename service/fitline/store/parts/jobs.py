"""The stored queue of fits."""

from collections.abc import Collection
from pathlib import Path

from fitline.errors import BusyError
from fitline.limits import Limits
from fitline.schemas.resources import JobStatus
from fitline.schemas.results import Progress
from fitline.store.names import not_found
from fitline.store.paging import RecordPage
from fitline.store.parts.backend import Backend
from fitline.store.receipts import ANONYMOUS, Caller
from fitline.store.records import JobRecord, ModelRecord, datasets_of
from fitline.store.repository import Transition
from fitline.store.served import ServedModels


class JobStore:
    def __init__(self, backend: Backend, loaded: ServedModels, limits: Limits) -> None:
        self._backend = backend
        self._repository = backend.repository
        self._call = backend.call
        self._loaded = loaded
        self._limits = limits

    async def add(self, job: JobRecord, caller: Caller = ANONYMOUS) -> None:
        def add() -> JobRecord:
            # Checked here, a dataset is either pruned before the job is accepted, or kept for it.
            for dataset_id in datasets_of(job.spec):
                self._repository.get_dataset(dataset_id)
            if not self._repository.add_job(job, self._limits.max_queued_jobs):
                limit = self._limits.describe("max_queued_jobs")
                raise BusyError("queue_full", f"The number of waiting jobs has reached {limit}; try again shortly.")
            return job

        await self._call(self._backend.once(caller, add))

    async def get(self, job_id: str) -> JobRecord:
        for job in await self.get_many([job_id]):
            return job
        raise not_found("job", job_id)

    async def get_many(self, job_ids: Collection[str]) -> list[JobRecord]:
        return [self._with_name_refreshed(job) for job in await self._call(self._repository.get_jobs, job_ids)]

    async def page(
        self, limit: int, cursor: str | None = None, status: JobStatus | None = None
    ) -> RecordPage[JobRecord]:
        return await self._call(self._repository.list_jobs, limit, cursor, status)

    async def count(self, status: JobStatus) -> int:
        return await self._call(self._repository.count_jobs, status)

    async def claim(self, among: Collection[str] | None, short_only: bool = False) -> JobRecord | None:
        return await self._call(self._repository.claim_job, self._backend.folder.owner, among, short_only)

    async def change(self, job_id: str, transition: Transition, durable: bool = True) -> JobRecord:
        return await self._call(self._repository.change_job, job_id, transition, durable)

    async def complete(self, job: JobRecord, model: ModelRecord, details: Path, progress: Progress) -> JobRecord:
        """Store a job's result, if `job.claim` still holds. It may be repeated while the model's id is pinned."""

        def complete() -> JobRecord:
            ended = self._repository.complete_job(job.id, job.claim, model, progress)
            if ended.model_id != model.id:
                self._backend.folder.remove(model.id)
            return ended

        return self._with_name_refreshed(await self._call(self._backend.with_file, details, model.id, complete))

    async def is_alive(self, owner: str | None) -> bool:
        """Whether the process that claimed a job still has the data folder open."""
        return owner is not None and await self._call(self._backend.folder.is_alive, owner)

    def _with_name_refreshed(self, job: JobRecord) -> JobRecord:
        """Whoever hears from this process that a job has succeeded must get its model by name here too."""
        if job.name is not None and job.model_id is not None:
            holder = self._loaded.by_reference.get(job.name)
            if holder is None or holder.id != job.model_id:
                self._loaded.forget([job.name])
        return job
