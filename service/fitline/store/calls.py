"""Blocking repository calls, made from the event loop without ever holding it up."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar, TypeVarTuple

from fitline.errors import UnavailableError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

THREADS = 8
DEADLINE_SECONDS = 15.0
PROBE_SECONDS = 3.0


def store_away() -> UnavailableError:
    return UnavailableError(
        "store_unavailable",
        "The database is not answering. Loaded models go on predicting; try anything else again shortly.",
    )


class _DaemonThreads:
    """Daemons, unlike an executor's, so that one stuck on a silent database does not keep the process from exiting."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._work, name="store", daemon=True).start()

    def run(self, function: Callable[[], T]) -> asyncio.Future[T]:
        future = Future[T]()
        self._queue.put((future, function))
        return asyncio.wrap_future(future)

    def close(self) -> None:
        for _ in range(self._count):
            self._queue.put(None)

    def _work(self) -> None:
        for future, function in iter(self._queue.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except Exception as error:
                    future.set_exception(error)


class RepositoryCalls:
    """Runs each call in a thread, under a deadline.

    A database that refuses connections fails calls by itself. One that hangs is found out by `probe`.
    """

    def __init__(self) -> None:
        self._threads = _DaemonThreads(THREADS)
        self._prober = _DaemonThreads(1)
        self._deadlines: set[asyncio.Timeout] = set()
        self.hanging = False

    async def __call__(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await self.within(DEADLINE_SECONDS, function, *arguments)

    async def within(self, seconds: float | None, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Even with no deadline of its own, a call ends once `probe` finds the database away."""
        if self.hanging:
            raise store_away()
        try:
            async with asyncio.timeout(seconds) as deadline:
                self._deadlines.add(deadline)
                try:
                    return await self._threads.run(lambda: function(*arguments))
                finally:
                    self._deadlines.remove(deadline)
        except TimeoutError:
            raise store_away() from None

    async def probe(self, read: Callable[[], T]) -> T:
        """Make a trivial read. If it fails, so do the calls in flight; while it is overdue, so do new ones."""
        answer = self._prober.run(read)
        try:
            # In steps, so that a pause of this process itself is not blamed on the database.
            for _ in range(10):
                if (await asyncio.wait([answer], timeout=PROBE_SECONDS / 10))[0]:
                    break
            else:
                self.hanging = True
                self._give_up()
            return await answer
        except UnavailableError:
            self._give_up()
            raise
        finally:
            answer.cancel()
            self.hanging = False

    def close(self) -> None:
        self._threads.close()
        self._prober.close()

    def _give_up(self) -> None:
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
