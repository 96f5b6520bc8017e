"""A grouped model's arithmetic: each row takes its own group's coefficients and covariance."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import quoted
from fitline.prediction.groups.factors import averaged_by_group, break_relations, slots_with, stacked, with_own_slots
from fitline.prediction.groups.table import GroupTable, from_halves
from fitline.prediction.linear_predictor import DesignInputs, LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.row_errors import RowError, all_true
from fitline.prediction.scales import Scale
from fitline.regression.covariance import CoefficientCovariance
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES, Tile, squared_norms
from fitline.tables.batch import InputBatch


class GroupedPredictor(LinearPredictor):
    """What it inherits describes the pooled fit. The code after the last group's stands for a new group."""

    def __init__(
        self, model: FittedModel, load_details: Callable[[], Details], with_average: Collection[str] = ()
    ) -> None:
        details = load_details()
        super().__init__(model, lambda: details, with_average)
        self.model = model
        self.details = details
        self.table = table = GroupTable.stored(model, details.tables)
        self._column = str(model.spec.group_by)
        self.label_indexes = {self._column: table.labels}
        design = self.design
        self._stored_slots = slots_with(design, {name: np.arange(len(each)) for name, each in design.levels.items()})
        self._counts = {
            name: np.pad(counts, ((0, 0), (0, 1))) if name in with_average else counts
            for name, counts in table.level_counts.items()
        }
        self._lacking = [name for name, counts in table.level_counts.items() if not counts.all()]
        self._is_precise = table.precise.astype(np.bool_)
        self._has_precise = bool(self._is_precise.any())
        self._is_collinear = np.count_nonzero(table.relation_sizes, axis=1) > 0
        self.has_collinearities = bool(self._is_collinear.any())

        self.group_slopes = DoubleDouble(*(self._laid_out(half, slice(None)) for half in table.slopes.swapaxes(0, 1)))
        in_data_units = self.group_estimates()
        self._intercepts = in_data_units[:, ONES].copy()
        self._plain_by_group = np.zeros((len(in_data_units), len(self.numeric)))
        self._plain_by_group[:, self._plain] = in_data_units[:, self._plain_slots]
        self._derived_slopes = stacked(self.group_slopes.high) * self.unit if design.derived else np.empty(0)

    def group_estimates(self) -> Floats:
        """(groups + 1, width), in the data's units."""
        estimates: Floats = np.ldexp(self.group_slopes.high, np.frexp(self.unit)[1] - np.frexp(self.design.units)[1])
        return estimates

    def prepare(self) -> int:
        # Twice, for the copy that knows the average levels.
        own = (self.group_slopes.high, self.group_slopes.low, self._plain_by_group, self._derived_slopes)
        return super().prepare() + sum(array.nbytes for array in own) * (1 + bool(self.design.levels))

    def predict(self, values: DesignInputs) -> Floats:
        groups = self._groups(values)
        if len(groups) == 1:  # Indexing by an integer takes a third of the time.
            group = groups.item()
            predictions: Floats = np.vecdot(values.numbers, self._plain_by_group[group])
            predictions += self._intercepts[group : group + 1]
            if self._has_derived:
                predictions[0] = self._plus_derived(predictions.item(), values, group * self.design.width)
        else:
            predictions = self._intercepts.take(groups)
            for rows, part in self._parts(values, self.design.n_values):
                predictions[rows] += np.vecdot(part.numbers, self._plain_by_group.take(groups[rows], axis=0))
                if self._has_derived:
                    self._add_derived(predictions[rows], part, groups[rows] * self.design.width)
        if self._has_precise and not all_true(~self._is_precise[groups]):
            for places, tile, own in self._tiles(values, np.flatnonzero(self._is_precise[groups])):
                predictions[places] = self._own(tile, own).times(self._stacked_slopes) * self.unit
        return predictions

    def unseen_in_groups(self, values: DesignInputs, batch: InputBatch) -> list[RowError]:
        groups = self._groups(values)

        def cause(name: str, row: int) -> str:
            level = quoted(self.design.levels[name].labels[values.codes[name][row]])
            where = f"in {batch.place(row)}, which no training row of {self._name(groups[row])} had"
            return f"Column {quoted(name)} has the level {level} {where}"

        errors = []
        for name in self._lacking:
            codes = values.codes[name]
            counts = self.table.level_counts[name]
            is_known = codes < counts.shape[1]
            rows = is_known & (counts[groups, codes * is_known] == 0)
            if not all_true(~rows):
                levels = self.design.levels[name].values
                is_missing = codes == (levels.index(None) if None in levels else -1)
                errors.append(RowError("unseen_level", rows & ~is_missing, partial(cause, name)))
                errors.append(RowError("missing_value", rows & is_missing, partial(cause, name)))
        return [error for error in errors if error.rows.any()]

    def standard_errors(self, values: DesignInputs) -> Floats:
        errors = np.empty(len(values.numbers))
        for rows, tile, groups in self._tiles(values):
            errors[rows] = np.sqrt(self._variances(tile, groups)) * self.unit
        return errors

    def spread(self, values: DesignInputs, level: float) -> tuple[Floats, Floats]:
        groups = self._groups(values)
        dfs, places = np.unique(self.table.df[groups], return_inverse=True)
        quantiles = [CoefficientCovariance(0.0, df).quantile(level) for df in dfs]
        return np.sqrt(self.table.noise[groups]) * self.unit, np.take(quantiles, places)

    def scale_for(self, values: DesignInputs, scale: Scale) -> Scale:
        return scale.by_group(self.table.smearing[self._groups(values)], np.asarray)

    def without_intervals(self, values: DesignInputs, batch: InputBatch) -> list[RowError]:
        groups = self._groups(values)

        def cause(row: int) -> str:
            return f"There is no interval for {batch.place(row)}: {self._name(groups[row])} has no standard errors"

        rows = self.table.df[groups] == 0
        return [RowError("no_intervals", rows, cause)] if rows.any() else []

    @property
    def contributors(self) -> list[str]:
        return [*super().contributors, self._column]

    def contributions(self, values: DesignInputs) -> Floats:
        """Features count from their means in the row's group. Last is that group's baseline less the model's."""
        contributions = np.empty((len(self.design.summands) + 1, len(values.numbers)))
        means = self._group_means
        for rows, tile, groups in self._tiles(values):
            own = means[groups].transpose()
            contributions[:-1, rows] = self._less_means(self._own(tile, groups), self._stacked_slopes, own[:-1])
            contributions[-1, rows] = (own[-1] - self.baseline / self.unit).high
        return contributions * self.unit

    def breaks_collinearity(self, values: DesignInputs) -> Flags:
        broken = np.zeros(len(values.numbers), dtype=np.bool_)
        for rows, tile, groups in self._tiles(values, np.flatnonzero(self._is_collinear[self._groups(values)])):
            used, places = np.unique(groups, return_inverse=True)
            relations = self._laid_out(self.table.relations[used], used)
            broken[rows] = break_relations(tile, places, relations, self.table.relation_sizes[used])
        return broken

    def _groups(self, values: DesignInputs) -> Integers:
        assert values.labels, "the validator gives the codes of every label index"
        return values.labels[self._column]

    def _name(self, group: int) -> str:
        labels = self.table.labels
        return f"group {quoted(labels.label(group))}" if group < len(labels) else "the pooled fit"

    def _tiles(self, values: DesignInputs, rows: Integers | None = None) -> Iterator[tuple[Integers, Tile, Integers]]:
        """(rows, tile, groups) for these rows, or for all. Rows of precise groups come apart, in double-double."""
        groups = self._groups(values)
        rows = np.arange(len(groups)) if rows is None else rows
        is_precise = self._is_precise[groups[rows]]
        for precise, chosen in ((False, rows[~is_precise]), (True, rows[is_precise])):
            if len(chosen):
                for places, part in self._parts(values.among(chosen), self.design.width):
                    yield chosen[places], self._tile(part, precise), self._groups(part)

    def _own(self, tile: Tile, groups: Integers) -> Tile:
        return with_own_slots(tile, groups, self.design.width)

    def _laid_out(self, stored: Floats, groups: Integers | slice) -> Floats:
        """Some groups' factors in this design's slots, with each level that a group lacks at its average."""
        if len(self._stored_slots) < self.design.width:
            wider = np.zeros((len(stored), self.design.width, *stored.shape[2:]))
            wider[:, self._stored_slots] = stored
            stored = wider
        return averaged_by_group(self.design, stored, {name: rows[groups] for name, rows in self._counts.items()})

    def _variances(self, tile: Tile, groups: Integers) -> Floats:
        table = self.table
        used, places = np.unique(groups, return_inverse=True)
        if tile.low is None:
            whitened = self._own(tile, places).times(stacked(self._laid_out(table.whiteners[used], used)))
        else:
            exact = table.exact_whiteners(used)
            halves = (stacked(self._laid_out(half, used)) for half in (exact.high, exact.low))
            whitened = self._own(tile, places).times(DoubleDouble(*halves))
        if not table.meats.size:
            return squared_norms(whitened) * table.noise[groups]
        terms = (column * np.vecdot(table.meats[groups, k], whitened) for k, column in enumerate(whitened.T))
        return np.maximum(sum(terms, np.zeros(len(groups))), 0)

    @cached_property
    def _stacked_slopes(self) -> DoubleDouble:
        return DoubleDouble(stacked(self.group_slopes.high), stacked(self.group_slopes.low))

    @cached_property
    def _group_means(self) -> DoubleDouble:
        """(groups, features + 1): each feature's mean part of a group's predictions, and last their mean."""
        members = np.zeros((self.design.width, len(self.design.summands) + 1))
        members[:, -1] = 1
        for product in self.design.products:
            members[self.design.slots_of(product), product.feature] = 1
        return (from_halves(self.table.slopes) * from_halves(self.table.means)) @ members[self._stored_slots]
