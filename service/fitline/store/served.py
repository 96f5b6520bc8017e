"""The models that this process predicts from, within a budget of bytes."""

import asyncio
import gc
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import lru_cache

from pydantic import BaseModel

from fitline.limits import MIB, Limits
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.schemas.results import Input
from fitline.store.files import DetailsFile
from fitline.store.records import ModelRecord
from fitline.tables.schema import ColumnFormat

# What a predictor and its reader take, as measured. A test holds the sum against the memory really used.
# Models with the same columns share a reader. It counts for each of them, since any may be the last to hold it.
_PREDICTOR_BYTES = 12_500
_BYTES_PER_TERM = 400
_BYTES_PER_INPUT = 350
_BYTES_PER_COEFFICIENT = 350  # Beside a copy of its name.
_FREEZING_BYTES = 8 * MIB


class ServedModel:
    """A model in memory. It has no names, since those move. Build it in a thread: a wide one takes a while.

    `on_growth` hears, from any thread, of the bytes that its predictor has loaded for intervals.
    """

    __slots__ = ("__weakref__", "dataset_id", "details", "id", "model", "predictor", "size")

    def __init__(
        self, record: ModelRecord, details: DetailsFile, limits: Limits, on_growth: Callable[[str, int], None]
    ) -> None:
        self.id = record.id
        self.dataset_id = record.dataset_id
        self.model: FittedModel = record.model
        self.details = details

        # Every prediction needs a model's tables, so they load with it.
        held = details.load() if self.model.internals.table_bytes else None

        def load_details() -> Details:
            if held:
                return held
            loaded = details.load()
            on_growth(details.model_id, _bytes_of(loaded))
            return loaded

        self.size = (
            _compact(self.model)
            + _PREDICTOR_BYTES
            + _BYTES_PER_TERM * len(self.model.spec.features or ())
            + _BYTES_PER_INPUT * len(self.model.inputs)
            + sum(_BYTES_PER_COEFFICIENT + sys.getsizeof(row.term) for row in self.model.coefficients)
        )
        self.predictor = Predictor(self.model, load_details, limits)
        self.predictor.reader(PredictOptions())
        if held:
            self.size += _bytes_of(held) + self.predictor.linear.prepare()


def _bytes_of(details: Details) -> int:
    return sum(array.nbytes for array in details.arrays.values())


def _compact(value: object) -> int:
    """Shrink plain data in place, and return its bytes.

    Pydantic gives each instance a set of the fields that were given, which outweighs the fields themselves. Frozen
    instances never change that set, so they can share one. So can columns that have the same format.
    """
    if isinstance(value, ColumnFormat):
        return sum(map(sys.getsizeof, value.missing))
    if isinstance(value, BaseModel):
        object.__setattr__(value, "__pydantic_fields_set__", _shared_set(frozenset(value.model_fields_set)))
        if isinstance(value, Input):
            vars(value)["format"] = _shared_format(value.format)
        return sys.getsizeof(value) + _compact(vars(value))
    if is_dataclass(value):
        return sys.getsizeof(value) + sum(_compact(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, dict | list | tuple):
        return sys.getsizeof(value) + sum(map(_compact, value.values() if isinstance(value, dict) else value))
    return 0 if value is None or isinstance(value, bool) else sys.getsizeof(value)


@lru_cache
def _shared_set(fields: frozenset[str]) -> set[str]:
    return set(fields)


@lru_cache
def _shared_format(format: ColumnFormat | None) -> ColumnFormat | None:
    return format


class _Used(dict[str, ServedModel]):
    """The references that were looked up lately. Being in it is the mark of use, so marking costs a look-up nothing."""

    def __init__(self, loaded: dict[str, ServedModel]) -> None:
        self._loaded = loaded

    def __missing__(self, reference: str) -> ServedModel | None:
        if (model := self._loaded.get(reference)) is not None:
            self[reference] = model
        return model


class ServedModels:
    """A cache from ids and names to models, for the event loop. It evicts by CLOCK: the oldest model goes unless it
    was used since its last turn.

    A reading of the repository may be overtaken by a change before it arrives here. So readers note `generation`
    first, and what they read is kept only if nothing was forgotten since.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.by_reference: dict[str, ServedModel] = {}
        self.generation = 0
        self.size = 0
        self._frozen_size = 0
        self._loop = asyncio.get_running_loop()
        self._references: OrderedDict[str, list[str]] = OrderedDict()
        self._used = _Used(self.by_reference)
        # The dictionary's own method, since every prediction calls it.
        self.use: Callable[[str], ServedModel | None] = self._used.__getitem__

    def keep(self, reference: str, model: ServedModel) -> ServedModel:
        """Returns the instance that is in use, where the model is loaded already."""
        model = self.by_reference.get(model.id, model)
        if model.id not in self._references:
            self.size += model.size
            self._make_room()
            self._references[model.id] = [model.id]
            self.by_reference[model.id] = model
            self._freeze_if_grown()
        if reference != model.id:
            self._drop(reference)
            self._references[model.id].append(reference)
            self.by_reference[reference] = model
        return model

    def grow(self, model_id: str, size: int) -> None:
        """Count further bytes against a model. Any thread may call it."""
        self._loop.call_soon_threadsafe(self._grow, model_id, size)

    def forget(self, references: Iterable[str]) -> None:
        """Forgetting an id forgets its names too."""
        self.generation += 1
        for reference in references:
            self._drop(reference)

    def _grow(self, model_id: str, size: int) -> None:
        if (model := self.by_reference.get(model_id)) is not None:
            model.size += size
            self.size += size
            self._make_room()

    def _freeze_if_grown(self) -> None:
        """A full garbage collection over 10,000 models would stop every request for most of a second.

        Frozen objects are passed over, and still freed by their reference counts. A cycle among them never is, so this
        is done only as the cache reaches a new size, which bounds what can be lost.
        """
        if self.size > self._frozen_size + _FREEZING_BYTES:
            self._frozen_size = self.size
            gc.collect()
            gc.freeze()

    def _make_room(self) -> None:
        while self.size > self.capacity and self._references:
            model_id, references = next(iter(self._references.items()))
            if [reference for reference in references if self._used.pop(reference, None)]:
                self._references.move_to_end(model_id)
            else:
                self._drop(model_id)

    def _drop(self, reference: str) -> None:
        model = self.by_reference.get(reference)
        if model is None:
            return
        if reference == model.id:
            self.size -= model.size
            dropped = self._references.pop(model.id)
        else:
            self._references[model.id].remove(reference)
            dropped = [reference]
        for each in dropped:
            del self.by_reference[each]
            self._used.pop(each, None)
