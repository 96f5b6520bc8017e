"""The store as the service uses it: the repository, the data folder and the served models, kept in step."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Self, TypeVar

from fitline.errors import DiskFullError, UnavailableError
from fitline.limits import Limits
from fitline.schemas.pruning import Pruned, PruneRequest
from fitline.store.folder import DataFolder
from fitline.store.parts.backend import Backend
from fitline.store.parts.datasets import DatasetStore
from fitline.store.parts.jobs import JobStore
from fitline.store.parts.models import ModelStore
from fitline.store.parts.names import NameStore
from fitline.store.parts.pruning import prune
from fitline.store.receipts import ANONYMOUS, Caller, Receipt, oldest_receipt
from fitline.store.repository import Repository
from fitline.store.sync import CacheSync
from fitline.store.traffic import Traffic
from fitline.tables.external.roots import NOWHERE, Reach

T = TypeVar("T")
log = logging.getLogger(__name__)

SWEEP_SECONDS = 10.0


class Store:
    """Datasets, models, their names and jobs, for the event loop. `opening.open_store` makes one.

    A `reference` is an id or a name; an unknown one is a NotFoundError. A write whose `caller` has an Idempotency-Key
    leaves a receipt, and is a ConflictError if there is one already.
    """

    def __init__(self, repository: Repository, folder: DataFolder, limits: Limits, reach: Reach = NOWHERE) -> None:
        self.folder = folder
        self.limits = limits
        self.reach = reach
        self._backend = backend = Backend(repository, folder)
        self.scratch = backend.scratch
        self.datasets = DatasetStore(backend, limits, reach)
        self.models = ModelStore(backend, limits)
        self.names = NameStore(backend, self.models)
        self.jobs = JobStore(backend, self.models.loaded, limits)
        self.serve = self.models.serve
        # The model if it is in memory. On None, await `serve`.
        self.served = self.models.loaded.use
        self._sync = CacheSync(repository, backend.call, self.models.loaded, self.models.preload)

    @property
    def available(self) -> bool:
        """Whether the database answered when last asked, a moment ago."""
        return self._sync.reachable and not self._backend.call.hanging

    async def prune(self, request: PruneRequest, caller: Caller = ANONYMOUS) -> Pruned:
        pruned = await prune(self._backend, request, caller)
        if not request.dry_run:
            self.models.loaded.forget(pruned.models)
        return pruned

    async def traffic(self, operation: Callable[[Traffic], T]) -> T:
        return await self._backend.call(operation, self._backend.repository.traffic)

    async def receipt(self, key: str) -> Receipt | None:
        return await self._backend.call(self._backend.repository.receipt, key, oldest_receipt())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        tasks = [asyncio.create_task(task) for task in (self._sync.watch(), self._sync.follow(), self._keep_swept())]
        try:
            yield self
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._backend.call.close()

    async def _keep_swept(self) -> None:
        while True:
            try:
                await self._backend.call(self.folder.sweep, self._backend.repository.holds)
            except (UnavailableError, DiskFullError):
                pass
            except Exception:
                log.exception("Sweeping the data folder failed")
            await asyncio.sleep(SWEEP_SECONDS)
