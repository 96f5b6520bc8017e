"""The latest state of the jobs that someone in this process is waiting on."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from fitline.store.records import JobRecord


class Watcher:
    """One reader's view of a job. It holds only the newest state, so a slow reader skips progress."""

    def __init__(self) -> None:
        self._latest: JobRecord | None = None
        self._news = asyncio.Event()

    def offer(self, job: JobRecord) -> None:
        if self._latest is None or job.revision >= self._latest.revision:
            self._latest = job
            self._news.set()

    def wake(self) -> None:
        self._news.set()

    async def next(self) -> JobRecord:
        await self._news.wait()
        self._news.clear()
        assert self._latest is not None
        return self._latest


class JobEvents:
    """Passes each change of a job to those who watch it."""

    def __init__(self) -> None:
        self._watchers: defaultdict[str, set[Watcher]] = defaultdict(set)
        self.closed = False

    @property
    def watched(self) -> set[str]:
        return set(self._watchers)

    @contextmanager
    def watching(self, job_id: str) -> Iterator[Watcher]:
        watcher = Watcher()
        self._watchers[job_id].add(watcher)
        try:
            yield watcher
        finally:
            self._watchers[job_id].remove(watcher)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    def post(self, job: JobRecord) -> None:
        for watcher in self._watchers.get(job.id, ()):
            watcher.offer(job)

    def close(self) -> None:
        self.closed = True
        for watchers in self._watchers.values():
            for watcher in watchers:
                watcher.wake()
