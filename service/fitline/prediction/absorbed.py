"""The arithmetic of a model with absorbed effects: its features' terms, and then an effect from each set."""

from collections.abc import Callable, Collection
from functools import cached_property, partial

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import InvalidError, quoted
from fitline.prediction.effect_tables import EffectSet, EffectTables
from fitline.prediction.linear_predictor import DesignInputs, LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.row_errors import RowError, all_true
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.null_vector import breaks_null_vector, null_terms
from fitline.tables.batch import InputBatch


class AbsorbedPredictor(LinearPredictor):
    def __init__(
        self, model: FittedModel, load_details: Callable[[], Details], with_average: Collection[str] = ()
    ) -> None:
        details = load_details()
        super().__init__(model, lambda: details, with_average)
        assert model.internals.absorption
        self._absorption = model.internals.absorption
        self.tables = EffectTables.of(model, details.tables)
        self.label_indexes = self.tables.indexes
        self.has_collinearities = self._absorption.null_vector is not None
        self._products = [each for each in self.tables.sets if each.crossing.keys]
        self._effects = [(_key(each), each.effects) for each in self.tables.sets]
        self._null_effects = [(_key(each), each.null) for each in self.tables.sets if each.null is not None]

    @property
    def contributors(self) -> list[str]:
        return [*super().contributors, *(each.term.text for each in self.tables.sets)]

    def cross_labels(self, labels: dict[str, Integers], batch: InputBatch) -> list[RowError]:
        errors = []
        for each in self._products:
            columns = {name: labels[name] for name in each.term.categories}
            labels[_key(each)] = codes = each.crossing.encode(list(columns.values()))
            if not all_true(codes >= 0):
                # A row that is at the average of one column has been reported for that.
                is_new = np.all([codes < 0, *(own < len(self.label_indexes[name]) for name, own in columns.items())], 0)
                codes[codes < 0] = len(each.crossing)
                if is_new.any():
                    errors.append(RowError("unseen_level", is_new, partial(self._unseen_cause, columns, batch)))
        return errors

    def predict(self, values: DesignInputs) -> Floats:
        assert values.labels
        predictions = super().predict(values)
        for key, effects in self._effects:
            predictions += effects[values.labels[key]]
        return predictions

    def contributions(self, values: DesignInputs) -> Floats:
        assert values.labels
        effects = [effects[values.labels[key]] for key, effects in self._effects]
        effects[0] -= self._absorption.constant
        return np.vstack([super().contributions(values), *effects])

    @cached_property
    def baseline(self) -> float:
        return super().baseline + self._absorption.constant

    def breaks_collinearity(self, values: DesignInputs) -> Flags:
        assert values.labels
        effects = [null[values.labels[key]] for key, null in self._null_effects]
        if self._null_factors is None:
            return breaks_null_vector(effects)
        return breaks_null_vector(effects, self._map(values, partial(null_terms, self._null_factors), precise=False))

    @cached_property
    def _null_factors(self) -> Floats | None:
        factors = np.array(self._absorption.null_vector)
        return self.by_slot(DoubleDouble.of(factors)).high if factors.any() else None

    def levels_of(self, values: DesignInputs) -> list[Integers]:
        """For each set, the rows' places among its effects."""
        assert values.labels
        return [values.labels[key] for key, _ in self._effects]

    def whitened(self, values: DesignInputs) -> Floats:
        """(rows, rank): the features, in the basis that is orthonormal within the levels."""
        whitener = self._covariance[0]
        return self._tile(values, isinstance(whitener, DoubleDouble)).times(whitener)

    def _unseen_cause(self, columns: dict[str, Integers], batch: InputBatch, row: int) -> str:
        parts = (
            f"{quoted(name)} is {quoted(self.label_indexes[name].label(own[row]))}" for name, own in columns.items()
        )
        return f"In {batch.place(row)}, {' and '.join(parts)}, which no training row had together"


def effects_of(linear: LinearPredictor) -> EffectTables:
    if not isinstance(linear, AbsorbedPredictor):
        detail = "This model absorbs no effects. The levels of its categories are among its coefficients."
        raise InvalidError("nothing_absorbed", detail)
    return linear.tables


def _key(effects: EffectSet) -> str:
    """Under which `DesignInputs.labels` has a set's codes. A product's ends in a space, as no column's name does."""
    names = effects.term.categories
    return f"{names!r} " if names[1:] else names[0]
