"""The training profile of a served model. One that was stored without it gets it from its dataset."""

import asyncio
from collections.abc import Awaitable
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


class Profiles:
    """A profile is a function of the model and its dataset, so each process finds the same one."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self._store = store
        self._executor = executor
        self._found: WeakKeyDictionary[ServedModel, Profile | FitlineError] = WeakKeyDictionary()
        self._one_at_a_time = asyncio.Lock()

    def is_settled(self, served: ServedModel) -> bool:
        """Whether it is known, without reading a dataset, what the model's profile is or that it has none."""
        return served.model.internals.profile is not None or served in self._found

    def known(self, served: ServedModel) -> Profile | None:
        found = served.model.internals.profile or self._found.get(served)
        return found if isinstance(found, Profile) else None

    async def get(self, served: ServedModel) -> Profile:
        if profile := self.known(served):
            return profile
        async with self._one_at_a_time:
            found = self.known(served) or await self._from_dataset(served)
            self._found[served] = found
        if isinstance(found, FitlineError):
            cause = "This model was stored without its training bins, and they cannot be had from its dataset."
            raise ConflictError("no_training_bins", f"{cause} {found.detail}")
        return found

    async def _from_dataset(self, served: ServedModel) -> Profile | FitlineError:
        store = self._store
        try:
            async with store.datasets.reading(await store.datasets.needed(served.dataset_id)) as file:
                task = plain(_read_profile, served.model, served.details, file)
                return await self._executor.run(task, cost.UNKNOWN, self)
        except FitlineError as error:
            if error.status in (429, 503):  # These pass.
                raise
            return error

    # As the executor's requester: nobody leaves, and the answer needs no file.

    async def while_connected(self, work: Awaitable[T]) -> T:
        return await work

    async def scratch(self) -> Path:
        return self._store.folder.scratch_path()


def _read_profile(model: FittedModel, details: DetailsFile, file: DatasetFile) -> Profile:
    from fitline.pipeline.profile import profile_from_dataset  # It imports Numba, which the server must not.

    return profile_from_dataset(model, details.load, file.source(), file.limits)
