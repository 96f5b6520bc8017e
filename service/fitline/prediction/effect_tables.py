"""A model's absorbed effects, and the tables in which they are stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fitline.arrays import Floats
from fitline.errors import InvalidError, Remedy, listed, quoted
from fitline.prediction.model import FittedModel
from fitline.schemas.levels import LevelEffect, LevelsQuery
from fitline.schemas.resources import Page
from fitline.terms.crossing import CrossedLevels
from fitline.terms.label_index import LabelIndex
from fitline.terms.term import Term


@dataclass(frozen=True)
class EffectSet:
    """One absorbed term. Its levels are the combinations of its columns' labels that training rows had.

    effects: (levels + 1,), in the target's units. The last is the average level's.
    rows: (levels,), the training rows. null: (levels + 1,), its part of the model's null vector, if there is one.
    """

    term: Term
    crossing: CrossedLevels
    effects: Floats
    rows: Floats
    null: Floats | None


@dataclass(frozen=True)
class EffectTables:
    """`indexes` are by column, in the order of `ModelTerms.absorbed_variables`."""

    indexes: Mapping[str, LabelIndex]
    sets: list[EffectSet]

    def stored(self) -> dict[str, NDArray[Any]]:
        tables: dict[str, NDArray[Any]] = {}
        for number, index in enumerate(self.indexes.values()):
            tables |= index.stored_as(f"labels.{number}")
        for k, each in enumerate(self.sets):
            tables |= {f"keys.{k}.{step}": keys for step, keys in enumerate(each.crossing.keys)}
            tables |= {f"effects.{k}": each.effects, f"rows.{k}": each.rows}
            tables |= {} if each.null is None else {f"null.{k}": each.null}
        return tables

    @classmethod
    def of(cls, model: FittedModel, tables: Mapping[str, NDArray[Any]]) -> Self:
        terms = model.terms()
        indexes = {
            name: LabelIndex.stored(tables, f"labels.{number}", model.column(name).type, model.column(name).format)
            for number, name in enumerate(terms.absorbed_variables)
        }
        sets = []
        for k, term in enumerate(terms.absorbed):
            keys = [tables[f"keys.{k}.{step}"] for step in range(len(term.categories) - 1)]
            crossing = CrossedLevels([len(indexes[name]) for name in term.categories], keys)
            sets.append(EffectSet(term, crossing, tables[f"effects.{k}"], tables[f"rows.{k}"], tables.get(f"null.{k}")))
        return cls(indexes, sets)

    def page(self, query: LevelsQuery) -> Page[LevelEffect]:
        return query.page(self.levels(query.column, query.start))

    def levels(self, column: str | None, start: int = 0) -> Iterator[LevelEffect]:
        chosen = self._set(column)
        return map(partial(self._level, chosen), range(start, len(chosen.crossing)))

    def _level(self, chosen: EffectSet, code: int) -> LevelEffect:
        codes = zip(chosen.term.categories, chosen.crossing.decode(np.array(code)), strict=True)
        labels = {name: self.indexes[name].label(int(own)) for name, own in codes}
        effect = float(chosen.effects[code])
        return LevelEffect(
            level=":".join(labels.values()), labels=labels, effect=effect, n_rows=round(chosen.rows[code])
        )

    def _set(self, name: str | None) -> EffectSet:
        by_name = {":".join(each.term.categories): each for each in self.sets}
        by_name |= {each.term.text: each for each in self.sets}
        if name is None and len(self.sets) == 1:
            return self.sets[0]
        if name in by_name:
            return by_name[name]
        texts = [each.term.text for each in self.sets]
        cause = "The model absorbs several sets" if name is None else f"The model does not absorb {quoted(name)}"
        remedy = Remedy(parameter="column", value=texts[0])
        advice = f"Choose among {listed(texts)}, as with {remedy}."
        raise InvalidError("unknown_column", f"{cause}.", remedy, advice=advice)
