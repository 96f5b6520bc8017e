"""One process's try at a job that it has claimed."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TypeVar

from fitline.errors import DiskFullError, FitlineError, UnavailableError
from fitline.execution.pool import WorkerDiedError, WorkerPool
from fitline.jobs.duration import SHORT_SECONDS
from fitline.jobs.fitting import fit_and_save
from fitline.prediction.model import FittedModel
from fitline.schemas.results import Progress
from fitline.store.files import DatasetFile
from fitline.store.names import new_id
from fitline.store.records import JobRecord, ModelRecord
from fitline.store.repository import Transition
from fitline.store.store import Store

T = TypeVar("T")
log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.25


class Attempt:
    """One run of a job in a worker process, and the storing of its result.

    Every write is fenced by the claim, so an attempt that has lost its job changes nothing.
    """

    def __init__(self, job: JobRecord, store: Store, pool: WorkerPool, post: Callable[[JobRecord], None]) -> None:
        self.job = job
        self._store = store
        self._pool = pool
        self._post = post
        self._progress = job.progress
        self._progressed = asyncio.Event()
        self._fitting: asyncio.Task[tuple[FittedModel, Progress]] | None = None
        self._stopped = False
        self._started = time.monotonic()

    @property
    def is_long(self) -> bool:
        """Whether the job was expected to be long, or has turned out so."""
        return not self.job.short or time.monotonic() - self._started > SHORT_SECONDS

    async def run(self) -> JobRecord:
        """Returns the job as this attempt left it."""
        heartbeat = asyncio.create_task(self._send_heartbeats())
        try:
            return await self._fit_and_store()
        except WorkerDiedError:
            log.warning("The worker of job %s died", self.job.id)
            return await self._end(JobRecord.crashed)
        except FitlineError as error:
            return await self._fail(error)
        except Exception:
            log.exception("Job %s failed unexpectedly", self.job.id)
            detail = f"The fit failed unexpectedly. The service's log has the cause, under {self.job.id}."
            return await self._fail(FitlineError("internal_error", detail))
        finally:
            heartbeat.cancel()
            self.stop()

    def stop(self) -> None:
        """Kill the fit. The job goes back to the queue, if it is still ours; a result at hand is still stored."""
        if not self._stopped and self._fitting is not None:
            self._fitting.cancel()
        self._stopped = True

    async def _fit_and_store(self) -> JobRecord:
        async with self._store.scratch() as details:
            if not self._stopped:
                self._fitting = asyncio.create_task(self._fit(details))
                await asyncio.wait([self._fitting])
            if self._fitting is None or self._fitting.cancelled():
                return await self._end(JobRecord.requeued)
            model, progress = self._fitting.result()
            record = ModelRecord(id=new_id("model"), dataset_id=self.job.spec.dataset, model=model, tags=self.job.tags)
            with self._store.folder.pinned(record.id):
                return await self._retrying(lambda: self._store.jobs.complete(self.job, record, details, progress))

    async def _fit(self, details: Path) -> tuple[FittedModel, Progress]:
        spec = self.job.spec
        async with AsyncExitStack() as stack:

            async def read(dataset_id: str) -> DatasetFile:
                dataset = await self._retrying(lambda: self._store.datasets.needed(dataset_id))
                return await stack.enter_async_context(self._store.datasets.reading(dataset))

            data = await read(spec.dataset)
            validation = await read(spec.validation.dataset) if spec.validation and spec.validation.dataset else None
            arguments = (spec, data, validation, self._store.limits, details)
            document, progress = await self._pool.run_fit(fit_and_save, *arguments, report=self._on_progress)
        return await asyncio.to_thread(FittedModel.model_validate_json, document), progress

    def _on_progress(self, progress: Progress) -> None:
        self._progress = progress
        self._progressed.set()

    async def _send_heartbeats(self) -> None:
        """Store progress, which also shows that we live, and learn whether the job was cancelled or taken over."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._progressed.wait()
            self._progressed.clear()
            with suppress(UnavailableError, DiskFullError):
                job = await self._change(lambda held: held.advanced(self._progress), durable=False)
                if not job.is_held(self.job.claim):
                    return self.stop()
                self.job = job
                self._post(job)

    async def _fail(self, error: FitlineError) -> JobRecord:
        return await self._end(lambda job: job.failed(error))

    async def _end(self, transition: Transition) -> JobRecord:
        return await self._retrying(lambda: self._change(transition, durable=True))

    async def _change(self, transition: Transition, durable: bool) -> JobRecord:
        claim = self.job.claim
        return await self._store.jobs.change(
            self.job.id, lambda job: transition(job) if job.is_held(claim) else job, durable
        )

    async def _retrying(self, call: Callable[[], Awaitable[T]]) -> T:
        """Wait out an absent database or a full disk, telling those who watch here why."""
        while True:
            try:
                return await call()
            except (UnavailableError, DiskFullError) as error:
                waiting = self._progress.model_copy(update={"message": error.detail})
                self._post(self.job.model_copy(update={"progress": waiting}))
                await asyncio.sleep(HEARTBEAT_SECONDS)
