"""Models' names: moving them, and reading where they have been."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fitline.schemas.names import Name
from fitline.store import naming
from fitline.store.moves import check_move
from fitline.store.names import check_name
from fitline.store.paging import RecordPage
from fitline.store.parts.backend import Backend
from fitline.store.parts.models import ModelStore
from fitline.store.receipts import ANONYMOUS, Caller
from fitline.store.records import ModelRecord
from fitline.store.targets import Target

T = TypeVar("T")


class NameStore:
    def __init__(self, backend: Backend, models: ModelStore) -> None:
        self._backend = backend
        self._repository = backend.repository
        self._call = backend.call
        self._models = models

    async def check_move(self, name: str, target: Target) -> None:
        """Refuse now what giving the name to a model of this target would refuse."""
        check_move(name, await self._call(self._repository.holder, name), target)

    async def put(self, reference: str, name: str, force: bool = False, by: str | None = None) -> ModelRecord:
        check_name(name)
        return await self._moving(name, partial(self._repository.put_name, reference, name, force, by))

    async def take(
        self, model_id: str, name: str, holder_id: str | None, force: bool = False, by: str | None = None
    ) -> ModelRecord | None:
        """`put`, only if `holder_id` still holds the name, or where that is None, if no model does."""
        check_name(name)
        return await self._moving(name, partial(naming.take, self._repository, model_id, name, holder_id, force, by))

    async def roll_back(self, name: str, force: bool = False, caller: Caller = ANONYMOUS) -> Name:
        roll_back = partial(naming.roll_back, self._repository, name, force, caller.label)
        return await self._moving(name, self._backend.once(caller, roll_back))

    async def delete(self, reference: str, name: str, by: str | None = None) -> None:
        await self._call(self._repository.delete_name, reference, name, by)
        self._models.loaded.forget([name])

    async def get(self, name: str) -> Name:
        return await self._call(naming.get, self._repository, name)

    async def page(self, limit: int, cursor: str | None = None) -> RecordPage[Name]:
        return await self._call(naming.page, self._repository, limit, cursor)

    async def holders(self, limit: int) -> dict[str, str]:
        """The first names in order, each with its model's id."""
        return await self._call(lambda: self._repository.resolve_models(self._repository.list_names(limit, "")))

    async def _moving(self, name: str, move: Callable[[], T]) -> T:
        result = await self._call(move)
        self._models.loaded.forget([name])
        await self._models.preload(name)
        return result
