"""A model's arithmetic: from validated inputs to predictions, standard errors and contributions."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.engine import Threads
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.row_errors import RowError
from fitline.prediction.scales import Scale
from fitline.regression.covariance import CoefficientCovariance
from fitline.regression.linalg.double_double import Array, DoubleDouble
from fitline.regression.linalg.tile import ONES, TARGET, Relations, Tile, by_slot
from fitline.tables.batch import InputBatch
from fitline.terms.average import averaged_factor, check_averages
from fitline.terms.design import Design, Level
from fitline.terms.label_index import LabelIndex

PerRow = TypeVar("PerRow", Floats, Flags)

# Where terms are this many times larger than the target, their sum is taken in double-double.
CANCELLATION = 1e3
_TILE_VALUES = 2**18


@dataclass(slots=True)
class DesignInputs:
    """Rows with nothing missing. `numbers` is (rows, k), in the order of `LinearPredictor.numeric`.

    labels: by column, each row's code in `LinearPredictor.label_indexes`. The code after the last is the average.
    """

    numbers: Floats
    codes: Mapping[str, Integers]
    labels: Mapping[str, Integers] | None = None

    def among(self, rows: slice | Integers) -> "DesignInputs":
        labels = self.labels and {name: codes[rows] for name, codes in self.labels.items()}
        return DesignInputs(self.numbers[rows], {name: codes[rows] for name, codes in self.codes.items()}, labels)


class LinearPredictor:
    """The design of a model, and its coefficients by slot in working units.

    A model with tables has a subclass, whose `label_indexes` are the inputs that pick a row of those tables.
    """

    label_indexes: Mapping[str, LabelIndex] = {}

    def __init__(
        self, model: FittedModel, load_details: Callable[[], Details], with_average: Collection[str] = ()
    ) -> None:
        """`with_average` names the categories that need a code for the average level, after those of their levels."""
        self._model = model
        self._load_details = load_details
        self._with_average = with_average
        self.numeric = [column.name for column in model.numbers]
        self.design = design = Design(model.terms(), model.spec.intercept, model.levels(), with_average)
        self.regressors = design.regressors()
        if [regressor.name for regressor in self.regressors] != [row.term for row in model.coefficients]:
            raise ValueError("the coefficients are not those of the model's features")
        self.unit = float(design.units[TARGET])
        self._slots = np.array([regressor.slot for regressor in self.regressors], dtype=np.int64)
        estimates = np.array([row.estimate or 0.0 for row in model.coefficients])
        scaled = np.ldexp(estimates, np.frexp(design.units[self._slots])[1] - np.frexp(self.unit)[1])
        self.slopes = design.with_offset(self.by_slot(DoubleDouble(scaled, np.array(model.internals.corrections))))
        self.cancels = bool(np.linalg.norm(scaled) > CANCELLATION)

        position = {name: at for at, name in enumerate(self.numeric)}
        plain = [position[name] for name in design.plain_columns]
        # Where every input is a plain term, a slice takes them without a copy.
        self._plain = slice(None) if plain == list(position.values()) else np.array(plain, dtype=np.int64)
        self._plain_slots = slice(TARGET + 1, TARGET + 1 + len(plain))
        self.has_collinearities = bool(model.internals.collinearities)
        self._has_derived = bool(design.derived)
        self._derived_from = {basis.variable.column: position[basis.variable.column] for basis in design.bases}
        in_data_units = self.by_slot(DoubleDouble.of(estimates)).high
        self._intercept = in_data_units[[ONES]]
        self._plain_slopes = np.zeros(len(self.numeric))
        self._plain_slopes[self._plain] = in_data_units[self._plain_slots]
        self._derived_slopes = self.slopes.high * self.unit if design.derived and not self.cancels else np.empty(0)

    @cached_property
    def with_average(self) -> "LinearPredictor":
        """The same model, for rows of which some are at the average level."""
        check_averages(self.design.terms, self.design.levels, self.design.levels)
        return type(self)(self._model, self._load_details, self.design.levels)

    def predict(self, values: DesignInputs) -> Floats:
        """Each row's terms are added in one fixed order, so its prediction does not depend on the other rows."""
        if self.cancels:
            return self._map(values, lambda tile: tile.times(self.slopes) * self.unit, precise=True)
        if self._has_derived and len(values.numbers) == 1:
            plain = np.vecdot(values.numbers, self._plain_slopes).item() if self.design.plain_columns else 0.0
            return np.array([self._plus_derived(plain + self._intercept.item(), values)])
        # Only scores have column-major rows, and their sums may round as BLAS likes.
        multiply = np.matmul if values.numbers.flags.fnc else np.vecdot
        predictions: Floats = multiply(values.numbers, self._plain_slopes)
        predictions += self._intercept
        if self._has_derived:
            for rows, part in self._parts(values, len(self.design.derived)):
                self._add_derived(predictions[rows], part)
        return predictions

    def standard_errors(self, values: DesignInputs) -> Floats:
        """The standard error of each prediction."""
        whitener, covariance = self._covariance
        errors = self._map(
            values, lambda tile: covariance.errors_of_rows(tile, whitener), isinstance(whitener, DoubleDouble)
        )
        return errors * self.unit

    @property
    def covariance(self) -> CoefficientCovariance:
        return self._covariance[1]

    def spread(self, values: DesignInputs, level: float) -> tuple[Floats | float, Floats | float]:
        """For these rows: the noise's standard deviation, and the standard errors in half an interval at this level."""
        return self.covariance.noise**0.5 * self.unit, self.covariance.quantile(level)

    def scale_for(self, values: DesignInputs, scale: Scale) -> Scale:
        """The scale as it applies to these rows."""
        return scale

    def without_intervals(self, values: DesignInputs, batch: InputBatch) -> list[RowError]:
        """The rows that have no standard error, though the model has a covariance."""
        return []

    def prepare(self) -> int:
        """Builds what a first prediction would from a model's tables. Returns the bytes that it holds beside them."""
        return sum(index.prepare() for index in self.label_indexes.values())

    def unseen_in_groups(self, values: DesignInputs, batch: InputBatch) -> list[RowError]:
        """The rows with a level that the model knows, but their own group lacks."""
        return []

    def cross_labels(self, labels: dict[str, Integers], batch: InputBatch) -> list[RowError]:
        """Adds the codes of any products of labels. Returns the rows with a combination that training never had."""
        return []

    @property
    def contributors(self) -> list[str]:
        """What the rows of `contributions` are named."""
        return [term.text for term in self.design.summands]

    def contributions(self, values: DesignInputs) -> Floats:
        """(features, rows): each feature's part of the prediction, less its mean over the training rows."""
        means = self._mean_contributions[:, None]
        return self._map(values, lambda tile: self._less_means(tile, self.slopes, means) * self.unit, self.cancels)

    @cached_property
    def baseline(self) -> float:
        """The mean training prediction."""
        return float((self.slopes @ self.means).high) * self.unit

    def breaks_collinearity(self, values: DesignInputs) -> Flags:
        """The rows whose prediction depends on which collinear column was dropped."""
        return self._map(values, self.relations.broken, precise=False)

    def _plus_derived(self, total: float, row: DesignInputs, start: int = 0) -> float:
        """As `_add_derived`, for a single row. The same steps on floats give the same digits in a fifth of the time."""
        number = row.numbers.item
        derived = self.design.derive({name: number(at) for name, at in self._derived_from.items()}, 1.0)
        slots = self.design.row_slots({name: codes.item() for name, codes in row.codes.items()})
        slope = self._derived_slopes.item
        for at, value in enumerate(derived):
            total += slope(start + slots[at]) * value
        return total

    def _add_derived(self, predictions: Floats, values: DesignInputs, starts: Integers | None = None) -> None:
        """`starts` has the place of each row's first slot, where `_derived_slopes` holds several fits."""
        design = self.design
        n = len(predictions)
        ones = np.ones(n)
        derived = design.derive(self._columns(values), ones)
        dense_slots = range(design.n_values - len(derived), design.n_dense)
        for value, slots in zip(derived, (*dense_slots, *design.slots(values.codes, n)), strict=True):
            slopes = self._derived_slopes[slots if starts is None else starts + slots]
            predictions += slopes if value is ones else slopes * value

    def _less_means(self, tile: Tile, slopes: DoubleDouble, means: DoubleDouble) -> Floats:
        """(features, rows): each feature's terms, less `means`, which has one column or one for each row."""
        features = [product.feature for product in self.design.products]
        slots: list[int | Integers] = [*range(tile.n_dense), *tile.slots]

        def add_terms(sums: Array, slopes: Array, values: Array) -> Array:
            for at, feature in enumerate(features, TARGET + 1):
                sums[feature] += slopes[slots[at]] * values[at]
            return sums

        zeros = np.zeros(tile.values.shape[1])
        if tile.low is None:
            return add_terms(zeros - means.high, slopes.high, tile.values)
        sums = DoubleDouble(zeros - means.high, zeros - means.low)
        return add_terms(sums, slopes, DoubleDouble(tile.values, tile.low)).high

    def _map(self, values: DesignInputs, compute: Callable[[Tile], PerRow], precise: bool) -> PerRow:
        """One value, or one column of values, for each row. Long batches are shared among the cores."""
        (_, part), *others = self._parts(values, self.design.n_values)
        first: PerRow = compute(self._tile(part, precise))
        if not others:
            return first
        whole = np.empty_like(first, shape=(*first.shape[:-1], len(values.numbers)))
        whole[..., : first.shape[-1]] = first

        @np.errstate(all="ignore")
        def fill(rows_and_part: tuple[slice, DesignInputs]) -> None:
            whole[..., rows_and_part[0]] = compute(self._tile(rows_and_part[1], precise))

        list(Threads().map(fill, others))
        return whole

    def _parts(self, values: DesignInputs, n_values: int) -> Iterator[tuple[slice, DesignInputs]]:
        size = max(_TILE_VALUES // n_values, 256)
        n = len(values.numbers)
        if n <= size:
            yield slice(None), values
            return
        for rows in (slice(start, start + size) for start in range(0, n, size)):
            yield rows, values.among(rows)

    def _columns(self, values: DesignInputs) -> dict[str, Floats]:
        return {name: values.numbers[:, at] for name, at in self._derived_from.items()}

    def _tile(self, values: DesignInputs, precise: bool) -> Tile:
        design = self.design
        n = len(values.numbers)
        plain = self._plain_slots
        high = np.empty((design.n_values, n))
        high[ONES] = 1
        high[TARGET] = 0
        np.multiply(values.numbers.T[self._plain], design.scales[plain, None], out=high[plain])
        if not precise:
            if design.derived:
                high[plain.stop :] = design.derive(self._columns(values), high[ONES])
            return Tile(high, design.slots(values.codes, n))
        tile = DoubleDouble.of(high)
        for at, value in enumerate(design.derive(self._columns(values), tile[ONES]), plain.stop):
            tile[at] = value
        return Tile(tile.high, design.slots(values.codes, n), tile.low)

    def by_slot(self, by_coefficient: DoubleDouble) -> DoubleDouble:
        """A factor for tiles, from one with a row for each coefficient."""
        factor = by_slot(by_coefficient, self._slots, self.design.width)
        return averaged_factor(self.design, factor, self._level_counts) if self._with_average else factor

    @cached_property
    def _level_counts(self) -> dict[str, Floats]:
        """Each category's training rows by code, of which the average level has none."""
        stored = self._model.internals.level_counts
        counts = stored or {name: self._shares(name).tolist() for name in self.design.levels}
        return {name: np.array(rows + [0.0] * (name in self._with_average)) for name, rows in counts.items()}

    def _shares(self, name: str) -> Floats:
        """Release 0.1.0 stored no counts. A level's share is the mean of its own column; without one, all are equal."""
        shares = np.zeros(len(self.design.levels[name]))
        for regressor, (mean, _) in zip(self.regressors, self._model.internals.means, strict=True):
            match regressor.parts:
                case [Level(column, code)] if column == name:
                    shares[code] = mean
        if not shares[1:].all():
            return np.ones(len(shares))
        shares[0] = max(1 - shares[1:].sum(), np.finfo(float).tiny)
        return shares

    @cached_property
    def means(self) -> DoubleDouble:
        high, low = np.array(self._model.internals.means).reshape(-1, 2).T
        means = by_slot(DoubleDouble(high, low), self._slots, self.design.width)
        if self.design.offset:
            means.high[self.design.offset_slot] = self._model.internals.offset_mean
        return means

    @cached_property
    def _mean_contributions(self) -> DoubleDouble:
        terms: list[list[float]] = [[] for _ in self.design.terms]
        if self.design.offset:
            terms.append([self._model.internals.offset_mean * self.design.offset_factor])
        products = (self.slopes * self.means)[self._slots]
        for regressor, *halves in zip(self.regressors, products.high.tolist(), products.low.tolist(), strict=True):
            if regressor.slot != ONES:
                terms[regressor.feature] += halves
        high = [math.fsum(parts) for parts in terms]
        low = [math.fsum([*parts, -total]) for parts, total in zip(terms, high, strict=True)]
        return DoubleDouble(np.array(high), np.array(low))

    @cached_property
    def relations(self) -> Relations:
        collinearities = self._model.internals.collinearities
        factors = self._model.internals.collinearity_factors()
        sizes = np.array([collinearity.size for collinearity in collinearities])
        return Relations(self.by_slot(DoubleDouble.of(factors)).high, sizes)

    @cached_property
    def _covariance(self) -> tuple[DoubleDouble | Floats, CoefficientCovariance]:
        factors = self._load_details().covariance
        assert factors, "only a model with degrees of freedom is asked for intervals"
        df = self._model.family.test_df(self._model.internals.df or 0)
        covariance = CoefficientCovariance(float(factors.noise), df, factors.sandwich_root)
        if factors.whitener_low is None:
            return self.by_slot(DoubleDouble.of(factors.whitener.T)).high, covariance
        return self.by_slot(DoubleDouble(factors.whitener.T, factors.whitener_low.T)), covariance
