"""Blocking repository calls, made from the event loop without ever holding it up."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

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


class Calls:
    """A database that refuses connections fails calls by itself. One that hangs is found out by `probe`."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="store")
        self._prober = ThreadPoolExecutor(1, thread_name_prefix="store-probe")
        self._deadlines: set[asyncio.Timeout] = set()
        self.hanging = False

    async def __call__(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        if self.hanging:
            raise store_away()
        try:
            async with asyncio.timeout(DEADLINE_SECONDS) as deadline:
                self._deadlines.add(deadline)
                try:
                    return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
                finally:
                    self._deadlines.remove(deadline)
        except TimeoutError:
            raise store_away() from None

    async def probe(self, read: Callable[[], T]) -> T:
        """Make a trivial read. For as long as it is overdue, every other call fails at once."""
        answer = asyncio.get_running_loop().run_in_executor(self._prober, read)
        try:
            # In steps, so that a pause of this process itself is not blamed on the database.
            for _ in range(10):
                if (await asyncio.wait([answer], timeout=PROBE_SECONDS / 10))[0]:
                    break
            else:
                self.hanging = True
                for deadline in self._deadlines:
                    if not deadline.expired():
                        deadline.reschedule(0)
            return await answer
        finally:
            answer.cancel()
            self.hanging = False

    def close(self) -> None:
        for executor in (self._threads, self._prober):
            executor.shutdown(wait=False, cancel_futures=True)
