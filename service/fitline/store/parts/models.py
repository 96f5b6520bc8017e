"""Stored models, and loading them into memory to be served."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from weakref import WeakValueDictionary

from fitline.errors import ConflictError, NotFoundError, UnavailableError
from fitline.limits import Limits
from fitline.prediction.model import Details, FittedModel
from fitline.store.files import DetailsFile, write_details
from fitline.store.headers import ModelHeader
from fitline.store.names import check_name, new_id, not_found
from fitline.store.paging import RecordPage
from fitline.store.parts.backend import Backend
from fitline.store.receipts import ANONYMOUS, Caller
from fitline.store.records import ModelRecord
from fitline.store.repository import Tag
from fitline.store.served import ServedModel, ServedModels

_MOST_RECHECKS = 5


class ModelStore:
    def __init__(self, backend: Backend, limits: Limits) -> None:
        self._backend = backend
        self._repository = backend.repository
        self._call = backend.call
        self._limits = limits
        self.loaded = ServedModels(limits.max_served_bytes)
        self._loading: WeakValueDictionary[tuple[str, int], asyncio.Lock] = WeakValueDictionary()

    async def add(
        self,
        model: FittedModel,
        details: Details,
        name: str | None = None,
        force: bool = False,
        caller: Caller = ANONYMOUS,
    ) -> ModelRecord:
        """Add a model that was not fitted here."""
        check_name(name)
        record = ModelRecord(id=new_id("model"), dataset_id=None, model=model)
        async with self._backend.scratch() as file:
            await asyncio.to_thread(write_details, file, details)
            add = self._backend.once(caller, lambda: self._repository.add_model(record, name, force, caller.label))
            added = await self._call(self._backend.with_file, file, record.id, add)
        self.loaded.forget(added.names)
        return added

    async def get(self, reference: str) -> ModelRecord:
        """Its names are read anew. The rest never changes and is slow to parse, so it comes from memory."""
        header = await self._call(self._repository.get_model_header, reference)
        try:
            model = (await self.serve(header.id)).model
        except (NotFoundError, ConflictError, ValueError):
            # It has just gone, and its name may have moved on; or it cannot predict.
            return await self._call(self._repository.get_model, reference)
        return ModelRecord(
            **{field: getattr(header, field) for field in ModelRecord.model_fields.keys() - {"model"}}, model=model
        )

    async def page(
        self,
        limit: int,
        cursor: str | None = None,
        name: str | None = None,
        dataset: str | None = None,
        tags: Collection[Tag] = (),
    ) -> RecordPage[ModelHeader]:
        return await self._call(self._repository.list_models, limit, cursor, name, dataset, tags)

    async def delete(self, reference: str, force: bool = False, by: str | None = None) -> None:
        if (model_id := await self.resolve(reference)) is None:
            raise not_found("model", reference)
        await self._call(
            self._backend.without_files,
            [model_id],
            lambda: self._repository.delete_model(model_id, reference, force, by),
        )
        self.loaded.forget([model_id, reference])

    async def resolve(self, reference: str) -> str | None:
        """The id of the model that the reference means at this moment, if any."""
        return (await self._call(self._repository.resolve_models, [reference])).get(reference)

    async def serve(self, reference: str) -> ServedModel:
        """The model from memory, or else from the repository."""
        return self.loaded.use(reference) or await self._load(reference)

    async def preload(self, reference: str) -> None:
        """A model that has just gone, or cannot be read, is a matter for whoever asks for it."""
        if reference not in self.loaded.by_reference:
            with suppress(NotFoundError, UnavailableError, ConflictError, ValueError):
                await self._load(reference)

    async def _load(self, reference: str) -> ServedModel:
        # When a name in heavy use moves, all its callers miss at once. One reads the model, and the others find it.
        # None waits for a read from before the latest change, which may be of no use.
        async with self._loading.setdefault((reference, self.loaded.generation), asyncio.Lock()):
            return self.loaded.by_reference.get(reference) or await self._read_and_keep(reference)

    async def _read_and_keep(self, reference: str) -> ServedModel:
        def read() -> ServedModel:
            record = self._repository.get_model(reference)
            details = DetailsFile(record.id, self._backend.folder.path(record.id))
            return ServedModel(record, details, self._limits, self.loaded.grow)

        generation = self.loaded.generation
        model = await self._call(read)
        # The change that overtook the read was most likely to another model. One that has answered should stay, so
        # that it goes on answering if the database goes away.
        for _ in range(_MOST_RECHECKS):
            if generation == self.loaded.generation:
                return self.loaded.keep(reference, model)
            generation = self.loaded.generation
            if await self.resolve(reference) != model.id:
                break
        return model
