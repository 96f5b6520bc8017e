"""Keeping the served models in step with what other processes write."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from fitline.errors import UnavailableError
from fitline.limits import MIB
from fitline.store.calls import RepositoryCalls
from fitline.store.names import is_id
from fitline.store.repository import Repository
from fitline.store.served import ServedModels

log = logging.getLogger(__name__)

SYNC_SECONDS = 0.2
_PRELOADED = 100
_MOST_UNNAMED_BYTES = 16 * MIB


class CacheSync:
    """`watch` polls the database for changes, and `follow` applies them to the served models.

    They run side by side, so that a database which hangs under the one is noticed by the other.
    """

    def __init__(
        self,
        repository: Repository,
        call: RepositoryCalls,
        models: ServedModels,
        load: Callable[[str], Awaitable[None]],
    ) -> None:
        self.reachable = True
        self._repository = repository
        self._call = call
        self._models = models
        self._load = load
        self._changed_at = self._followed_to = 0
        self._behind = asyncio.Event()

    async def watch(self) -> None:
        while True:
            try:
                self._changed_at = await self._call.probe(self._repository.models_changed_at)
            except Exception as error:
                if self.reachable:
                    log.warning("The database is away: %s", error.__cause__ or error)
                self.reachable = False
            else:
                if not self.reachable:
                    log.warning("The database is back")
                self.reachable = True
                if self._changed_at != self._followed_to:
                    self._behind.set()
            await asyncio.sleep(SYNC_SECONDS)

    async def follow(self) -> None:
        while True:
            await self._behind.wait()
            self._behind.clear()
            changed_at = self._changed_at
            try:
                await self._forget_what_changed()
                await self._preload()
                self._followed_to = changed_at
            except UnavailableError:
                pass
            except Exception:
                log.exception("Following the store's changes failed")

    async def _forget_what_changed(self) -> None:
        # Reads in flight may be older than the change and are not checked below, so they must not be kept.
        self._models.forget([])
        served = self._models.by_reference
        if not served:
            return
        # Checking every loaded model takes long where there are thousands, and only a removal calls for it.
        given = await self._call(self._repository.names_given, self._followed_to)
        doubted = served if given is None else served.keys() & given
        loaded = {reference: served[reference].id for reference in doubted}
        meant = await self._call(self._repository.resolve_models, loaded)
        if stale := [reference for reference, model_id in loaded.items() if meant.get(reference) != model_id]:
            self._models.forget(stale)

    async def _preload(self) -> None:
        """Load what is new before anyone asks for it, so that it predicts here even if the database then goes away."""
        until = time.monotonic() + 2 * SYNC_SECONDS
        room = min(self._models.capacity // 8, _MOST_UNNAMED_BYTES)
        for reference in await self._call(self._repository.recent_models, self._followed_to, _PRELOADED):
            # Most models without a name are experiments, which should not crowd out those in use.
            if time.monotonic() > until or (is_id(reference) and self._models.size > room):
                break
            await self._load(reference)
