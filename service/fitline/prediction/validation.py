"""Checks rows against what a model was trained on, before anything is computed from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats, Integers
from fitline.errors import listed, quoted
from fitline.prediction.computed import ComputedInputs, unranged_inputs
from fitline.prediction.linear_predictor import DesignInputs, LinearPredictor
from fitline.prediction.model import FittedModel
from fitline.prediction.row_errors import RowError, all_true, domain_errors, missing_error
from fitline.schemas.results import Input
from fitline.tables.batch import InputBatch
from fitline.terms.bases import NumericBasis
from fitline.terms.label_index import LabelIndex
from fitline.terms.levels import MISSING, Levels, label

# Short rows are compared with the training range this many at a time.
_ROWS_JOINED = 50
_CACHED_VALUES = 2**16


@dataclass(slots=True)
class ValidatedInputs:
    """A batch as the linear predictor takes it. Rows with errors hold harmless stand-ins.

    linear: the linear predictor that knows these rows' codes, which may include the average level's.
    outside: (rows, k), the values beyond the training range, if any.
    averaged: the rows that are at a category's average level.
    spellings: by column, the texts that were taken for a level that is spelt otherwise, each with that level.
    """

    linear: LinearPredictor
    values: DesignInputs
    errors: list[RowError]
    outside: Flags | None
    averaged: list[RowError]
    spellings: dict[str, dict[str, str]]


def _count_rows(flags: Flags) -> int:
    """How many rows have a flag. NumPy's `any` is slow on short rows, so a few flags are counted by their places."""
    if np.count_nonzero(flags) > len(flags):
        return int(np.count_nonzero(flags.any(axis=1)))
    rows = flags.ravel().nonzero()[0] // flags.shape[1]
    return 1 + int(np.count_nonzero(rows[1:] != rows[:-1]))


@cache
def _single_code(code: int) -> Integers:
    codes = np.array([code])
    codes.flags.writeable = False
    return codes


def _flags(rows: Integers | list[int], n: int) -> Flags:
    flags = np.zeros(n, dtype=np.bool_)
    flags[rows] = True
    return flags


def imputes_average(model: FittedModel) -> bool:
    """Whether a missing category that training never had is taken at the average. Release 0.1.0's models refuse it."""
    return model.spec.missing == "impute" and model.internals.level_counts is not None


class InputValidator:
    """Fills in missing numbers, encodes levels, and finds the rows that are wrong or outside the training range."""

    def __init__(self, model: FittedModel, linear: LinearPredictor) -> None:
        self.linear = linear
        self._inputs: list[Input] = model.numbers
        terms = model.terms()
        self._computed = ComputedInputs(model, terms) if model.internals.computed else None
        self._n_inputs = len(self._inputs)
        # In the shape of a single row, which NumPy then compares without broadcasting, in a third of the time.
        unranged = unranged_inputs(terms)
        self._least = np.array([[-np.inf if c.min is None or c.name in unranged else c.min for c in self._inputs]])
        self._greatest = np.array([[np.inf if c.max is None or c.name in unranged else c.max for c in self._inputs]])
        self._stand_ins = np.array([(c.min or 0.0) if c.fill is None else c.fill for c in self._inputs])
        # A number used only as a category is checked against its levels.
        as_numbers = {
            name for each in terms.input_bases if isinstance(each, NumericBasis) for name in each.variable.sources
        }
        self._required = np.array([c.name in as_numbers and c.fill is None for c in self._inputs], dtype=np.bool_)

        # The kinds of error in a level that the model, or a score, answers with the average level.
        imputes = {"missing_value"} if imputes_average(model) else set()
        self._averaged_in_scores = set() if model.is_plain else imputes | {"unseen_level"}
        self._averaged = self._averaged_in_scores if model.spec.unseen == "average" else imputes

        position = {name: at for at, name in enumerate(linear.numeric)}
        texts = {column.name: at for at, column in enumerate(c for c in model.inputs if c.type == "category")}
        texts |= self._computed.places if self._computed else {}
        encoders: list[tuple[str, Levels | LabelIndex]] = [*linear.design.levels.items(), *linear.label_indexes.items()]
        self._categories = tuple(
            (name, levels, name in texts, texts[name] if name in texts else position[name]) for name, levels in encoders
        )
        self._has_labels = bool(linear.label_indexes)
        variables = dict.fromkeys(basis.variable for basis in linear.design.bases)
        self._transformed = [(variable, position[variable.column]) for variable in variables if variable.function]
        # Without a training range, only a look at each value shows that it lies in a function's domain.
        self._checks_every_domain = model.is_plain and bool(self._transformed)

    def check(self, batch: InputBatch, *, scoring: bool = False, ranges: bool = True) -> ValidatedInputs:
        """In `scoring`, an unseen level is taken at the average whatever the model says.

        Without `ranges`, nothing is compared with the training range, and `outside` is None.
        """
        errors: list[RowError] = []
        codes: dict[str, Integers] = {}
        labels: dict[str, Integers] | None = {} if self._has_labels else None
        averaged: list[RowError] = []
        linear = self.linear
        spellings: dict[str, dict[str, str]] = {}
        if batch.unreadable:
            unreadable = _flags(list(batch.unreadable), len(batch.numbers))
            errors.append(RowError("invalid_value", unreadable, batch.unreadable.__getitem__))
        if self._computed:
            batch = self._computed.extended(batch, errors)
        numbers = batch.numbers
        if numbers.shape[1] > self._n_inputs:
            numbers = numbers[:, : self._n_inputs]
            numbers = np.ascontiguousarray(numbers) if ranges else numbers
        is_single = len(numbers) == 1
        for name, levels, is_among_texts, at in self._categories:
            column = batch.texts[at] if is_among_texts else numbers[:, at]
            if is_single and type(levels) is Levels and (code := levels.code_as_spelt(column[0])) >= 0:
                codes[name] = _single_code(code)
                continue
            respelt: dict[str, str] = {}
            into = labels if labels is not None and isinstance(levels, LabelIndex) else codes
            into[name] = found = levels.encode(column, respelt)
            if respelt:
                spellings[name] = respelt
            if not all_true(found >= 0):
                into[name] = np.maximum(found, 0)
                for error in _level_errors(name, levels, column, found, batch):
                    if error.code in (self._averaged_in_scores if scoring else self._averaged):
                        into[name][error.rows] = len(levels)
                        linear = self.linear.with_average if into is codes else linear
                        averaged.append(error)
                    else:
                        errors.append(error)
        if labels and (
            combinations := linear.cross_labels(labels, batch)
            + linear.unseen_in_groups(DesignInputs(numbers, codes, labels), batch)
        ):
            for error in combinations:
                is_averaged = error.code in (self._averaged_in_scores if scoring else self._averaged)
                (averaged if is_averaged else errors).append(error)

        # Usual rows stop here: within the training range, nothing is missing or outside a function's domain.
        inside = self._inside(numbers) if ranges else numbers == numbers
        if all_true(inside):
            if self._checks_every_domain or not ranges:
                errors += self._domain_errors(numbers, batch)
            return ValidatedInputs(linear, DesignInputs(numbers, codes, labels), errors, None, averaged, spellings)
        gaps = np.isnan(numbers)
        if np.count_nonzero(gaps):
            inside |= gaps
            numbers = np.where(gaps, self._stand_ins, numbers)
            for at in np.flatnonzero(gaps.any(axis=0) & self._required).tolist():
                errors.append(missing_error(self._inputs[at].name, gaps[:, at], batch))
        errors += self._domain_errors(numbers, batch)
        outside = ~inside if ranges else None
        return ValidatedInputs(linear, DesignInputs(numbers, codes, labels), errors, outside, averaged, spellings)

    def _domain_errors(self, numbers: Floats, batch: InputBatch) -> list[RowError]:
        return [error for variable, at in self._transformed for error in domain_errors(variable, numbers[:, at], batch)]

    def _inside(self, numbers: Floats) -> Flags:
        if len(numbers) < 4 * _ROWS_JOINED or not self._inputs:
            return (numbers >= self._least) & (numbers <= self._greatest)
        # NumPy is slow on short rows, so several are compared as one long one.
        joined = numbers[: len(numbers) // _ROWS_JOINED * _ROWS_JOINED].reshape(-1, _ROWS_JOINED * len(self._inputs))
        least, greatest = self._joined_range
        inside = np.empty(numbers.shape, dtype=np.bool_)
        end = len(joined) * _ROWS_JOINED
        if end < len(numbers):
            inside[end:] = self._inside(numbers[end:])
        # A stretch at a time, so that the second comparison finds it in the cache.
        step = 1 + _CACHED_VALUES // least.size
        for start in range(0, len(joined), step):
            stretch = joined[start : start + step]
            flags = inside[:end].reshape(joined.shape)[start : start + step]
            np.logical_and(stretch >= least, stretch <= greatest, out=flags)
        return inside

    @cached_property
    def _joined_range(self) -> tuple[Floats, Floats]:
        return np.tile(self._least, _ROWS_JOINED), np.tile(self._greatest, _ROWS_JOINED)

    def extrapolation(
        self, outside: Flags, numbers: Floats, bad: Flags | None, batch: InputBatch
    ) -> tuple[int, str] | None:
        """How many of the rows that are not `bad` lie outside the training range, and the first of them in words."""
        if bad is not None:
            outside = outside & ~bad[:, None]
        row, at = divmod(int(outside.argmax()), len(self._inputs))
        if not outside[row, at]:
            return None
        column = self._inputs[at]
        value, least, greatest = (label(column.type, x) for x in (numbers[row, at], column.min, column.max))
        first = (
            f"In {batch.place(row)}, {quoted(column.name)} is {value}; in training it ran from {least} to {greatest}."
        )
        return _count_rows(outside), first


def _level_errors(
    name: str,
    levels: Levels | LabelIndex,
    column: Sequence[str | None] | Floats | pa.Array,
    codes: Integers,
    batch: InputBatch,
) -> list[RowError]:
    def unseen(row: int) -> str:
        value = column[row].as_py() if isinstance(column, pa.Array) else column[row]
        known = listed(levels.labels, 10) if isinstance(levels, Levels) else levels.listed(range(len(levels)))
        return (
            f"Column {quoted(name)} has the level {quoted(label(levels.type, value))} in {batch.place(row)}, "
            f"which no training row had. The known levels are {known}"
        )

    errors = [missing_error(name, codes == MISSING, batch), RowError("unseen_level", codes < MISSING, unseen)]
    return [error for error in errors if error.rows.any()]
