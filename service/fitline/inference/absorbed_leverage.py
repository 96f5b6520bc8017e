"""Leverage in a fit that absorbs one set of effects. Several sets have no such closed form."""

from collections.abc import Iterable, Iterator

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.inference.scored_rows import ScoredRows
from fitline.prediction.absorbed import AbsorbedPredictor
from fitline.prediction.linear_predictor import DesignInputs
from fitline.prediction.validation import InputValidator

_VALUES_AT_ONCE = 2**20


class AbsorbedLeverage:
    """A row's leverage is its share of its level's weight, plus that of its features less the level's means.

    The means take a pass over the dataset, since the model does not keep them.
    """

    def __init__(
        self, linear: AbsorbedPredictor, rank: int, validator: InputValidator, dataset: Iterable[ScoredRows]
    ) -> None:
        self._linear = linear
        [effects] = linear.tables.sets
        self._totals = np.zeros(len(effects.effects))
        self._sums = np.zeros((len(effects.effects), rank))
        for scored in dataset:
            trained = np.flatnonzero(scored.trained)
            weights = np.ones(len(trained)) if scored.weights is None else scored.weights[trained]
            values = validator.check(scored.batch, scoring=True).values.among(trained)
            for rows, levels, whitened in self._parts(values):
                np.add.at(self._totals, levels, weights[rows])
                np.add.at(self._sums, levels, whitened * weights[rows, None])

    def __call__(self, values: DesignInputs) -> Floats:
        """(rows,): the leverages of some training rows, each at a weight of 1."""
        leverage = np.empty(len(values.numbers))
        for rows, levels, whitened in self._parts(values):
            within = whitened - self._sums[levels] / self._totals[levels, None]
            leverage[rows] = 1 / self._totals[levels] + np.vecdot(within, within)
        return leverage

    def _parts(self, values: DesignInputs) -> Iterator[tuple[slice, Integers, Floats]]:
        """Some rows at a time, with their levels and their whitened features."""
        [levels] = self._linear.levels_of(values)
        step = _VALUES_AT_ONCE // self._linear.design.width + 1
        for start in range(0, len(levels), step):
            rows = slice(start, start + step)
            yield rows, levels[rows], self._linear.whitened(values.among(rows))
