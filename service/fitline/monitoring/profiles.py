"""The training profile of a served model. One that was stored without it gets it from its dataset."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from fitline.errors import ConflictError, FitlineError
from fitline.execution import cost
from fitline.execution.executor import Executor, plain
from fitline.prediction.model import FittedModel
from fitline.prediction.profile import Profile
from fitline.store.files import DatasetFile, DetailsFile
from fitline.store.served import ServedModel
from fitline.store.store import Store

T = TypeVar("T")
log = logging.getLogger(__name__)


class Profiles:
    """A profile is a function of the model and its dataset, so each process finds the same one."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self._store = store
        self._executor = executor
        # A profile, or why there is none. An error's traceback would keep the model in memory.
        self._found: WeakKeyDictionary[ServedModel, Profile | str] = WeakKeyDictionary()
        self._seeking: dict[ServedModel, asyncio.Task[None]] = {}
        self._one_at_a_time = asyncio.Lock()

    def seek(self, served: ServedModel) -> bool:
        """Whether it is known what the model's profile is, or that it has none. If not, that is found out meanwhile."""
        if served.model.internals.profile is not None or served in self._found:
            return True
        if served not in self._seeking:
            self._seeking[served] = asyncio.create_task(self._seek(served))
        return False

    async def _seek(self, served: ServedModel) -> None:
        try:
            with suppress(FitlineError):
                await self.get(served)
        finally:
            del self._seeking[served]

    async def close(self) -> None:
        tasks = list(self._seeking.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def known(self, served: ServedModel) -> Profile | None:
        found = served.model.internals.profile or self._found.get(served)
        return found if isinstance(found, Profile) else None

    async def get(self, served: ServedModel) -> Profile:
        if profile := self.known(served):
            return profile
        async with self._one_at_a_time:
            found = self.known(served) or await self._from_dataset(served)
            self._found[served] = found
        if isinstance(found, str):
            cause = "This model was stored without its training bins, and they cannot be had from its dataset."
            raise ConflictError("no_training_bins", f"{cause} {found}")
        return found

    async def _from_dataset(self, served: ServedModel) -> Profile | str:
        store = self._store
        try:
            async with store.datasets.reading(await store.datasets.needed(served.dataset_id)) as file:
                task = plain(_read_profile, served.model, served.details, file)
                return await self._executor.run(task, cost.UNKNOWN, self)
        except FitlineError as error:
            if error.status in (429, 503):  # These pass.
                raise
            return error.detail
        except Exception:
            # Were this left open, the model's rows would wait for ever, and each round would read the dataset again.
            log.exception("Finding the training bins of model %s failed", served.id)
            return "The service's log has the cause."

    # As the executor's requester: nobody leaves, and the answer needs no file.

    async def while_connected(self, work: Awaitable[T]) -> T:
        return await work

    async def scratch(self) -> Path:
        return self._store.folder.scratch_path()


def _read_profile(model: FittedModel, details: DetailsFile, file: DatasetFile) -> Profile:
    from fitline.pipeline.profile import profile_from_dataset  # It imports Numba, which the server must not.

    return profile_from_dataset(model, details.load, file.source(), file.limits)
