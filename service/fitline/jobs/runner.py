"""The job queue's runner. Any number of processes may run one on the same store."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Self

from fitline.errors import DiskFullError, UnavailableError
from fitline.execution.pool import WorkerPool
from fitline.fitting.checks import check_engine
from fitline.fitting.planning import plan_fit
from fitline.jobs.attempt import Attempt
from fitline.jobs.duration import SHORT_SECONDS, expected_seconds
from fitline.jobs.events import JobEvents
from fitline.schemas.fit import FitSpec
from fitline.store.names import check_name, new_id
from fitline.store.receipts import ANONYMOUS, Caller
from fitline.store.records import JobRecord
from fitline.store.store import Store
from fitline.store.targets import Target

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
LEASE_SECONDS = 15.0
SHUTDOWN_SECONDS = 2.0
_MOST_RUNNING = 10_000


class Runner:
    """Claims queued jobs and runs them, inside an `async with`. On leaving it, running jobs go back to the queue.

    Jobs start oldest first, `pool.fits` at a time. While all of those are long, one short job at a time runs beside
    them. It takes no long job's turn for longer than it runs, so neither kind can starve the other.

    `on_finish` hears of each job that this process brings to its end. With `own_jobs_only` it runs nothing but what it
    was itself given.
    """

    def __init__(
        self,
        store: Store,
        pool: WorkerPool,
        on_finish: Callable[[JobRecord], None] = lambda _: None,
        own_jobs_only: bool = False,
    ) -> None:
        self._store = store
        self._pool = pool
        self._on_finish = on_finish
        self._own: set[str] | None = set() if own_jobs_only else None
        self._events = JobEvents()
        self._attempts: dict[asyncio.Task[None], Attempt] = {}
        self._silent_since: dict[tuple[str, int], float] = {}
        self._may_claim = asyncio.Event()
        self._claiming = asyncio.Lock()
        self._background: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self._background = [asyncio.create_task(self._keep_claiming()), asyncio.create_task(self._keep_polling())]
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop_waiting()
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_SECONDS):
                # Never released: a claim in flight lands first, and no other follows.
                await self._claiming.acquire()
                for attempt in self._attempts.values():
                    attempt.stop()
                await asyncio.gather(*self._attempts)
        for task in (tasks := [*self._background, *self._attempts]):
            task.cancel()
        await asyncio.wait(tasks)

    async def submit(
        self,
        spec: FitSpec,
        name: str | None = None,
        force: bool = False,
        tags: Mapping[str, str] = {},
        caller: Caller = ANONYMOUS,
    ) -> JobRecord:
        """Accept a fit: resolve its names, refuse what the schema shows to be wrong, and store it in the queue."""
        check_name(name)
        data = await self._store.datasets.get(spec.dataset)
        validation = None
        spec = spec.model_copy(update={"dataset": data.id})
        if spec.validation is not None and spec.validation.dataset is not None:
            validation = await self._store.datasets.get(spec.validation.dataset)
            spec = spec.model_copy(update={"validation": spec.validation.model_copy(update={"dataset": validation.id})})
        plan = await asyncio.to_thread(plan_fit, spec, data, validation, self._store.limits)
        check_engine(plan, bool(self._store.reach.scheduler and (data.uri or (validation and validation.uri))))
        if name is not None and not force:
            await self._store.names.check_move(name, Target.of(plan.target, plan.column(plan.target.column)))
        short = await asyncio.to_thread(expected_seconds, plan) <= SHORT_SECONDS
        job = JobRecord(id=new_id("job"), spec=spec, name=name, force=force, tags=tags, by=caller.label, short=short)
        if self._own is not None:
            self._own.add(job.id)
        await self._store.jobs.add(job, caller)
        self._may_claim.set()
        return job

    async def cancel(self, job_id: str) -> JobRecord:
        """A job that has succeeded or failed is a ConflictError."""
        if (job := await self._store.jobs.get(job_id)).status == "cancelled":
            return job
        job = await self._store.jobs.change(job_id, JobRecord.cancelled)
        for attempt in self._attempts.values():
            if attempt.job.id == job_id:
                attempt.stop()
        self._events.post(job)
        self._on_finish(job)
        return job

    async def watch(self, job_id: str) -> AsyncGenerator[JobRecord]:
        """The job now, then after each change, until it has finished or `stop_waiting` is called."""
        with self._events.watching(job_id) as watcher:
            watcher.offer(await self._store.jobs.get(job_id))
            shown = None
            while True:
                job = await watcher.next()
                if (job.status, job.progress) != shown:
                    shown = (job.status, job.progress)
                    yield job
                if job.finished or self._events.closed:
                    return

    async def wait(self, job_id: str, seconds: float | None) -> JobRecord:
        """The job once it has finished, or as it is after that long."""
        async with aclosing(self.watch(job_id)) as states:
            job = await anext(states)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    async for state in states:
                        job = state
            return job

    def stop_waiting(self) -> None:
        """End every `watch` and `wait`, now and from now on, so that the server can drain its requests."""
        self._events.close()

    async def _keep_claiming(self) -> None:
        while True:
            await self._may_claim.wait()
            self._may_claim.clear()
            try:
                while self._has_room() and await self._claim():
                    pass
            except (UnavailableError, DiskFullError):
                pass
            except Exception:
                log.exception("Claiming a job failed")

    def _has_room(self) -> bool:
        free = self._pool.fits - len(self._attempts)
        return free > 0 or (free == 0 and all(attempt.is_long for attempt in self._attempts.values()))

    async def _claim(self) -> bool:
        async with self._claiming:
            short_only = len(self._attempts) >= self._pool.fits
            job = await self._store.jobs.claim(None if self._own is None else list(self._own), short_only)
            if job is None:
                return False
            attempt = Attempt(job, self._store, self._pool, self._events.post)
            task = asyncio.create_task(self._run(attempt))
            self._attempts[task] = attempt
            task.add_done_callback(self._free_slot)
            self._events.post(job)
            return True

    async def _run(self, attempt: Attempt) -> None:
        job = await attempt.run()
        self._events.post(job)
        if job.status in ("succeeded", "failed") and job.claim == attempt.job.claim:
            self._on_finish(job)
        if job.model_id is not None and job.name is not None:
            await self._store.models.preload(job.name)

    def _free_slot(self, task: asyncio.Task[None]) -> None:
        del self._attempts[task]
        self._may_claim.set()

    async def _keep_polling(self) -> None:
        """Look for what other processes have done: jobs queued, abandoned, or changed while someone here waits."""
        while True:
            try:
                await self._recover()
                if await self._store.jobs.count("queued"):
                    self._may_claim.set()
                if elsewhere := self._events.watched - {attempt.job.id for attempt in self._attempts.values()}:
                    for job in await self._store.jobs.get_many(elsewhere):
                        self._events.post(job)
            except (UnavailableError, DiskFullError):
                # Nobody could show signs of life meanwhile.
                self._silent_since = {}
            except Exception:
                log.exception("Looking for abandoned jobs failed")
            await asyncio.sleep(POLL_SECONDS)

    async def _recover(self) -> None:
        """Requeue jobs whose owner has died, or has been silent for a whole lease.

        Silence is timed by this process alone, so the clocks of machines need not agree.
        """
        running = (await self._store.jobs.page(_MOST_RUNNING, status="running")).items
        now = time.monotonic()
        ours = {(attempt.job.id, attempt.job.claim) for attempt in self._attempts.values()}
        others = {(job.id, job.revision): job for job in running if (job.id, job.claim) not in ours}
        self._silent_since = {key: self._silent_since.get(key, now) for key in others}
        for key, job in others.items():
            if self._own is not None and job.id not in self._own:
                continue
            if now - self._silent_since[key] > LEASE_SECONDS or not await self._store.jobs.is_alive(job.owner):
                await self._take_back(job)

    async def _take_back(self, seen: JobRecord) -> None:
        job = await self._store.jobs.change(
            seen.id, lambda job: job.crashed() if job.revision == seen.revision else job
        )
        log.warning("The process that ran job %s is gone; the job is now %s", job.id, job.status)
        self._events.post(job)
        if job.status == "failed":
            self._on_finish(job)
