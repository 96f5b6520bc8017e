"""A pool of worker processes, so that no heavy work holds the server's interpreter or takes it down."""

import asyncio
import pickle
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar, TypeVarTuple

from fitline.errors import FitlineError
from fitline.execution.worker import WorkerProcess
from fitline.store.files import explaining_full_disk

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class WorkerDiedError(FitlineError):
    """The process ended in the middle of a call."""


class WorkerPool:
    """Workers start on demand and retire when long idle. Fits and requests share them, but never wait for each other.

    `fits` and `requests` are how many of each may be long. Callers keep to that, and may add one short call of each.

    Functions, arguments and results must be picklable. A FitlineError arrives as itself. Cancelling a call kills its
    worker, which stops it whatever it is doing.
    """

    def __init__(
        self, fits: int = 2, requests: int = 2, idle_seconds: float = 900, started: Iterable[WorkerProcess] = ()
    ) -> None:
        self.fits = fits
        self.requests = requests
        self._idle_seconds = idle_seconds
        self._idle = list(started)
        self._busy: set[WorkerProcess] = set()
        # One thread to talk to each worker, and one to see off those that end.
        self._threads = ThreadPoolExecutor((fits + 1) + (requests + 1) + 1, thread_name_prefix="pool")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for worker in self._busy:
            worker.kill()
        while self._idle:
            self._retire(self._idle[-1])
        await asyncio.to_thread(self._threads.shutdown)

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Do a request's heavy work in a worker."""
        result: T = await self._call(function, arguments, None)
        return result

    async def run_fit(self, function: Callable[..., T], *arguments: object, report: Callable[[Any], None]) -> T:
        """The function gets a keyword `report`, whose values reach ours on the event loop."""
        loop = asyncio.get_running_loop()
        result: T = await self._call(function, arguments, lambda value: loop.call_soon_threadsafe(report, value))
        return result

    async def _call(self, function: object, arguments: object, report: Callable[[Any], object] | None) -> Any:
        worker = self._take(for_fit=report is not None)
        self._busy.add(worker)
        try:
            kind, value = await asyncio.wrap_future(self._threads.submit(worker.call, function, arguments, report))
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self._dismiss(worker)
            detail = "The process that did this work died, most likely for lack of memory."
            raise WorkerDiedError("worker_died", detail) from error
        except BaseException:
            self._dismiss(worker)
            raise
        finally:
            self._busy.remove(worker)
        self._idle.append(worker)
        worker.retirement = asyncio.get_running_loop().call_later(self._idle_seconds, self._retire, worker)
        if kind == "error":
            with explaining_full_disk():
                raise value
        return value

    def _take(self, for_fit: bool) -> WorkerProcess:
        """The warmest worker: for a fit, one that has loaded the compiled code; otherwise the one used last."""
        for worker in [worker for worker in self._idle if not worker.alive]:
            self._retire(worker)
        if self._idle:
            worker = max(reversed(self._idle), key=lambda idle: for_fit and idle.has_fitted)
            self._leave_idle(worker)
        else:
            worker = WorkerProcess()
        worker.has_fitted |= for_fit
        return worker

    def _leave_idle(self, worker: WorkerProcess) -> None:
        self._idle.remove(worker)
        if worker.retirement is not None:
            worker.retirement.cancel()

    def _retire(self, worker: WorkerProcess) -> None:
        self._leave_idle(worker)
        self._dismiss(worker)

    def _dismiss(self, worker: WorkerProcess) -> None:
        worker.kill()
        try:
            self._threads.submit(worker.close)
        except RuntimeError:  # The pool has closed under a call.
            worker.close()
