"""The open connections as a whole: those that are overdue end, and together they never use up the file descriptors."""

import asyncio
import heapq
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic

from fitline.errors import UnavailableError
from fitline.server.connection import HttpConnection

_INTERVAL_SECONDS = 0.5
_MOST_FILES = 65_536
# Systems start a process with as few as 256, and let it ask for more. Older macOS grants 10,240 at most.
_WANTED_FILES = (_MOST_FILES, 10_240)


class Watchdog:
    """Keeps the set of open connections, and looks at each one twice a second."""

    def __init__(self) -> None:
        files = _raise_file_limit()
        # The rest are for the store, uploads, worker processes, and connections on their way out.
        self._capacity = max(files - max(files // 8, 96), 16)
        self._connections: set[HttpConnection] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._end_overdue())
        try:
            yield
        finally:
            task.cancel()

    def admit(self, connection: HttpConnection) -> None:
        if len(self._connections) >= self._capacity:
            self._make_room()
        if len(self._connections) < self._capacity:
            self._connections.add(connection)
            return
        detail = f"All {self._capacity:,} connections that the limit on open files allows are in use. Try again soon."
        connection.refuse(UnavailableError("too_many_connections", detail))

    def forget(self, connection: HttpConnection) -> None:
        self._connections.discard(connection)

    def _make_room(self) -> None:
        """Drop the connections nearest to timing out: many at once, since finding them takes a look at every one."""
        now = monotonic()
        lateness = {connection: late for connection in self._connections if (late := connection.lateness(now)) > 0}
        for connection in heapq.nlargest(self._capacity // 16, lateness, key=lateness.__getitem__):
            self.forget(connection)
            connection.abort()

    async def _end_overdue(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            now = monotonic()
            for connection in [connection for connection in self._connections if connection.lateness(now) >= 1]:
                connection.time_out(now)


def _raise_file_limit() -> int:
    """How many files this process may now have open, up to _MOST_FILES."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED_FILES:
        files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= files:
            return files
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
            return files
    return soft
