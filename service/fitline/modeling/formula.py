"""A model's arithmetic: from checked columns to predictions, standard errors and contributions."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from fitline.modeling.design import Design
from fitline.modeling.levels import Levels
from fitline.modeling.model import Details, Model
from fitline.modeling.terms import parse_term
from fitline.regression.doubled import Doubled, Flags, Floats, Integers
from fitline.regression.inference import Uncertainty
from fitline.regression.tile import ONES, TARGET, Relations, Tile, by_slot

Column = TypeVar("Column", Floats, Flags)

# Where terms are this many times larger than the target, their sum is taken in double-double.
_CANCELLATION = 1e3
_TILE_VALUES = 2**17


@dataclass(slots=True)
class Values:
    """Rows with nothing missing or unseen. `numbers` is (rows, k), in the order of `Formula.numeric`."""

    numbers: Floats
    codes: Mapping[str, Integers]


class Formula:
    """The design of a model, and its coefficients by slot in working units."""

    def __init__(self, model: Model, load_details: Callable[[], Details]) -> None:
        self._model, self._load_details = model, load_details
        target, inputs = model.internals.target, model.inputs
        types = {column.name: column.type for column in inputs}
        self.numeric = [column.name for column in inputs if column.type != "category"]
        self.design = design = Design(
            parse_term(model.spec.target, {target.name: target.type}).factors[0].variable,
            [parse_term(text, types) for text in model.spec.features or ()],
            model.spec.intercept,
            {column.name: (column.min or 0.0, column.max or 0.0) for column in (target, *inputs)},
            {name: Levels(types[name], values) for name, values in model.internals.level_values.items()},
        )
        self.regressors = design.regressors()
        if [regressor.name for regressor in self.regressors] != [row.term for row in model.coefficients]:
            raise ValueError("the coefficients are not those of the model's features")
        self.unit = float(design.units[TARGET])
        self._slots = np.array([regressor.slot for regressor in self.regressors], dtype=np.int64)
        estimates = np.array([row.estimate or 0.0 for row in model.coefficients])
        scaled = np.ldexp(estimates, np.frexp(design.units[self._slots])[1] - np.frexp(self.unit)[1])
        self.slopes = self._by_slot(Doubled(scaled, np.array(model.internals.corrections)))
        self._cancels = bool(np.linalg.norm(scaled) > _CANCELLATION)

        position = {name: at for at, name in enumerate(self.numeric)}
        self._plain = np.array([position[name] for name in design.plain_columns], dtype=np.int64)
        self._derived_from = {v.column: position[v.column] for product in design.derived for v, _ in product.powers}
        in_data_units = self._by_slot(Doubled.of(estimates)).high
        self._intercept, self._plain_slopes = in_data_units[[ONES]], np.zeros(len(self.numeric))
        self._plain_slopes[self._plain] = in_data_units[TARGET + 1 : TARGET + 1 + len(self._plain)]
        self._derived_slopes = self.slopes.high * self.unit if design.derived and not self._cancels else np.empty(0)

    def predict(self, values: Values) -> Floats:
        """Each row's terms are added in one fixed order, so its prediction does not depend on the other rows."""
        if self._cancels:
            return self._map(values, lambda tile: tile.times(self.slopes), precise=True) * self.unit
        predictions: Floats = np.vecdot(values.numbers, self._plain_slopes)
        predictions += self._intercept
        if self.design.derived:
            for rows, part in self._parts(values, len(self.design.derived)):
                self._add_derived(predictions[rows], part)
        return predictions

    def errors(self, values: Values) -> Floats:
        """The standard error of each prediction."""
        whitener, uncertainty = self._covariance
        errors = self._map(
            values, lambda tile: uncertainty.errors_of_rows(tile, whitener), isinstance(whitener, Doubled)
        )
        return errors * self.unit

    @property
    def uncertainty(self) -> Uncertainty:
        return self._covariance[1]

    def contributions(self, values: Values) -> Floats:
        """(features, rows): each feature's part of the prediction, less its mean over the training rows."""
        return self._map(values, self._contributions, self._cancels) * self.unit

    @cached_property
    def baseline(self) -> float:
        """The mean training prediction."""
        return float((self.slopes @ self._means).high) * self.unit

    def breaks_collinearity(self, values: Values) -> Flags:
        return self._map(values, self._relations.broken, precise=False)

    def _add_derived(self, predictions: Floats, values: Values) -> None:
        design, n = self.design, len(predictions)
        derived = design.derive(self._columns(values), np.ones(n))
        dense_slots = range(design.n_values - len(derived), design.n_dense)
        for value, slots in zip(derived, (*dense_slots, *design.slots(values.codes, n)), strict=True):
            predictions += self._derived_slopes[slots] * value

    def _contributions(self, tile: Tile) -> Floats:
        features, n = [product.feature for product in self.design.products], tile.values.shape[1]
        slots: list[int | Integers] = [*range(tile.n_dense), *tile.slots]
        sums = Doubled.of(np.zeros((len(self.design.terms), n)))
        sums[:] = -self._mean_contributions[:, None]
        for at, feature in enumerate(features, TARGET + 1):
            if tile.low is None:
                sums.high[feature] += self.slopes.high[slots[at]] * tile.values[at]
            else:
                sums[feature] += self.slopes[slots[at]] * Doubled(tile.values[at], tile.low[at])
        return sums.high

    def _map(self, values: Values, compute: Callable[[Tile], Column], precise: bool) -> Column:
        parts = self._parts(values, self.design.n_values)
        return np.concatenate([compute(self._tile(part, precise)) for _, part in parts], axis=-1)

    def _parts(self, values: Values, n_values: int) -> Iterator[tuple[slice, Values]]:
        size, n = max(_TILE_VALUES // n_values, 256), len(values.numbers)
        if n <= size:
            yield slice(None), values
            return
        for rows in (slice(start, start + size) for start in range(0, n, size)):
            yield rows, Values(values.numbers[rows], {name: codes[rows] for name, codes in values.codes.items()})

    def _columns(self, values: Values) -> dict[str, Floats]:
        return {name: values.numbers[:, at] for name, at in self._derived_from.items()}

    def _tile(self, values: Values, precise: bool) -> Tile:
        design, n = self.design, len(values.numbers)
        plain = slice(TARGET + 1, TARGET + 1 + len(self._plain))
        tile = Doubled.of(np.zeros((design.n_values, n)))
        tile.high[ONES] = 1
        np.multiply(values.numbers.T[self._plain], design.scales[plain, None], out=tile.high[plain])
        if precise:
            for at, value in enumerate(design.derive(self._columns(values), tile[ONES]), plain.stop):
                tile[at] = value
        elif design.derived:
            tile.high[plain.stop :] = design.derive(self._columns(values), tile.high[ONES])
        return Tile(tile.high, design.slots(values.codes, n), tile.low if precise else None)

    def _by_slot(self, by_coefficient: Doubled) -> Doubled:
        return by_slot(by_coefficient, self._slots, self.design.width)

    @cached_property
    def _means(self) -> Doubled:
        high, low = np.array(self._model.internals.means).reshape(-1, 2).T
        return self._by_slot(Doubled(high, low))

    @cached_property
    def _mean_contributions(self) -> Doubled:
        terms: list[list[float]] = [[] for _ in self.design.terms]
        products = (self.slopes * self._means)[self._slots]
        for regressor, *halves in zip(self.regressors, products.high.tolist(), products.low.tolist(), strict=True):
            if regressor.slot != ONES:
                terms[regressor.feature] += halves
        high = [math.fsum(parts) for parts in terms]
        low = [math.fsum([*parts, -total]) for parts, total in zip(terms, high, strict=True)]
        return Doubled(np.array(high), np.array(low))

    @cached_property
    def _relations(self) -> Relations:
        collinearities = self._model.internals.collinearities
        factors = np.zeros((self.design.width, len(collinearities)))
        for column, collinearity in zip(factors.T, collinearities, strict=True):
            for at, factor in collinearity.factors:
                column[self._slots[at]] = factor
        return Relations(factors, np.array([collinearity.size for collinearity in collinearities]))

    @cached_property
    def _covariance(self) -> tuple[Doubled | Floats, Uncertainty]:
        arrays = self._load_details().arrays
        high = arrays["whitener"].T
        whitener = self._by_slot(
            Doubled(high, arrays["whitener_low"].T) if "whitener_low" in arrays else Doubled.of(high)
        )
        uncertainty = Uncertainty(float(arrays["noise"]), self._model.internals.df or 0, arrays.get("sandwich_root"))
        return whitener if "whitener_low" in arrays else whitener.high, uncertainty
