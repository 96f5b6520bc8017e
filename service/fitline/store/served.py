"""The models that this process predicts from. Everything here runs on the event loop."""

from collections.abc import Iterable
from functools import cached_property

from fitline.limits import Limits
from fitline.modeling.model import Model
from fitline.modeling.predict import Predictor
from fitline.store.files import DetailsFile
from fitline.store.records import ModelRecord

# In coefficients, at about a kilobyte each. A model's fixed parts weigh as much as a hundred.
CAPACITY = 100_000
_OVERHEAD = 100


class ServedModel:
    """A model in memory. It has no names, since those move."""

    def __init__(self, record: ModelRecord, details: DetailsFile, limits: Limits) -> None:
        self.id = record.id
        self.dataset_id = record.dataset_id
        self.model: Model = record.model
        self.details = details
        self.weight = len(record.model.coefficients) + _OVERHEAD
        self._limits = limits

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.details.load, self._limits)


class ServedModels:
    """A cache from ids and names to models. When it is full, the longest loaded go.

    A reading of the repository may be overtaken by a change before it arrives here. So readers note `generation`
    first, and what they read is kept only if nothing was forgotten since.
    """

    def __init__(self) -> None:
        self.by_reference: dict[str, ServedModel] = {}
        self.generation = 0
        self.weight = 0
        self._references: dict[str, set[str]] = {}

    def keep(self, reference: str, model: ServedModel, generation: int) -> ServedModel:
        """Returns the instance that is in use, where the model is loaded already."""
        model = self.by_reference.get(model.id, model)
        if generation != self.generation:
            return model
        if model.id not in self._references:
            self.weight += model.weight
            while self.weight > CAPACITY and self._references:
                self._drop(next(iter(self._references)))
            self._references[model.id] = {model.id}
            self.by_reference[model.id] = model
        if reference != model.id:
            self._drop(reference)
            self._references[model.id].add(reference)
            self.by_reference[reference] = model
        return model

    def forget(self, references: Iterable[str]) -> None:
        """Forgetting an id forgets its names too."""
        self.generation += 1
        for reference in references:
            self._drop(reference)

    def _drop(self, reference: str) -> None:
        model = self.by_reference.get(reference)
        if model is None:
            return
        if reference == model.id:
            self.weight -= model.weight
            for each in self._references.pop(model.id):
                del self.by_reference[each]
        else:
            self._references[model.id].remove(reference)
            del self.by_reference[reference]
