"""A model's scores on any table."""

import math
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, Notice
from fitline.prediction.caveats import Caveats, caveat_rows
from fitline.prediction.computed import target_column
from fitline.prediction.model import FittedModel
from fitline.prediction.row_errors import RowError, domain_errors, missing_error, overflow_errors, rows_with_errors
from fitline.prediction.scales import Scale
from fitline.prediction.target_range import range_errors
from fitline.prediction.validation import InputValidator, ValidatedInputs
from fitline.regression.families import FAMILIES, Family
from fitline.regression.scores import ErrorSums
from fitline.schemas.fit import Weights
from fitline.schemas.results import Evaluation
from fitline.tables.batch import InputBatch
from fitline.tables.parsing.spellings import spellings_notice
from fitline.terms.weights import check_weights, counted_rows, scores


class ScoredBatch(NamedTuple):
    """Rows beside a model's fit of them.

    target, linear: (rows,), the target and the linear predictor, in multiples of `unit`.
    weights: (rows,), where the model has any. They are NaN where the table lacks them.
    spellings: as in `ValidatedInputs`.
    """

    errors: list[RowError]
    caveats: list[RowError]
    target: Floats
    linear: Floats
    unit: float
    weights: Floats | None
    spellings: dict[str, dict[str, str]]


def score(
    model: FittedModel, validator: InputValidator, numeric: Sequence[str], batch: InputBatch, scale: Scale
) -> ScoredBatch:
    """`numeric` names the columns of the batch's numbers."""
    validated = validator.check(batch, scoring=True, ranges=False)
    columns = dict(zip(numeric, batch.numbers.T, strict=True))
    column, faults = target_column(model, validated.linear.design.target, numeric, batch)
    validated.errors += faults
    unit = _unit(model, validator, scale)
    if scale.is_inverse:
        scale = validated.linear.scale_for(validated.values, scale)
        predictions = scale.predictions(validated.linear.predict(validated.values))
        errors = validated.errors + overflow_errors([predictions], batch)
        target, linear = column / unit, predictions / unit
    else:
        errors, target, linear = _fit(model.family, validated, batch, column)
    values = None
    if weights := model.spec.weights:
        values = columns[weights.column]
        check_weights(weights, values, batch.place)
    caveats = caveat_rows(validated, batch)
    return ScoredBatch(errors, caveats, target, linear, unit, values, validated.spellings)


@np.errstate(all="ignore")
def evaluate(
    model: FittedModel, validator: InputValidator, numeric: Sequence[str], batches: Iterable[InputBatch], scale: Scale
) -> Evaluation:
    """The scores, weighted if any row has a weight. `numeric` names the columns of the batches' numbers."""
    weights = model.spec.weights
    # In the column's own units a mean is predicted, and so the loss is the squared error, unless a quantile is.
    family = FAMILIES["gaussian"] if scale.is_inverse and model.spec.family != "quantile" else model.family
    weighted, unweighted = MetricsAccumulator(family), MetricsAccumulator(family)
    has_weights = False
    warnings: list[Notice] = []
    spellings: dict[str, dict[str, str]] = {}
    for batch in batches:
        warnings += batch.warnings
        errors, caveats, target, linear, _, values, respelt = score(model, validator, numeric, batch, scale)
        for name, found in respelt.items():
            spellings.setdefault(name, {}).update(found)
        if weights and values is not None:
            has_weights |= not np.isnan(values).all()
            lacks_weight = missing_error(weights.column, np.isnan(values), batch)
            weighted.add([*errors, lacks_weight], caveats, target, linear, values)
        if not has_weights:
            unweighted.add(errors, caveats, target, linear, None)
    warnings += starmap(spellings_notice, spellings.items())
    if has_weights:
        return weighted.evaluation(_unit(model, validator, scale), weights, warnings)
    return unweighted.evaluation(_unit(model, validator, scale), None, warnings)


def _unit(model: FittedModel, validator: InputValidator, scale: Scale) -> float:
    """A power of two near the size of what is scored, so that squares do not overflow."""
    if not scale.is_inverse:
        return validator.linear.unit
    return math.ldexp(0.5, math.frexp(model.internals.target.max or 1.0)[1])


def _fit(
    family: Family, validated: ValidatedInputs, batch: InputBatch, column: Floats
) -> tuple[list[RowError], Floats, Floats]:
    """What is wrong with the rows, then their targets and linear predictors in working units."""
    linear = validated.linear
    variable = linear.design.target
    predictions = linear.predict(validated.values)
    errors = (
        validated.errors
        + domain_errors(variable, column, batch)
        + overflow_errors([predictions, family.mean(predictions)], batch)
    )
    target = variable.values(column)
    errors += range_errors(family, variable.label, target, batch.place)
    return errors, target / linear.unit, predictions / linear.unit


class MetricsAccumulator:
    """The sums behind an evaluation's scores, over any number of batches."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._sums = ErrorSums()
        self._caveats = Caveats()
        self._dropped = 0
        self._first_drop = ""

    def add(
        self,
        errors: Sequence[RowError],
        caveats: Sequence[RowError],
        target: Floats,
        linear: Floats,
        weights: Floats | None,
    ) -> None:
        """Incomplete rows are dropped, as a fit drops them. Any other error is raised. Arrays are (rows,)."""
        gaps = {at: error.rows for at, error in enumerate(errors) if error.code in ("missing_value", "invalid_value")}
        counted, dropped = counted_rows(len(target), weights, gaps)
        narrowed = (error._replace(rows=dropped.get(at, error.rows & counted)) for at, error in enumerate(errors))
        remaining = [error for error in narrowed if error.rows.any()]
        for error in remaining:
            # An unreadable value looks missing too, and must not pass as that.
            if error.code != "missing_value":
                raise error.error()
        if remaining:
            self._dropped += int(np.count_nonzero(rows_with_errors(remaining, len(target))))
            self._first_drop = self._first_drop or remaining[0].error().detail
        self._caveats.add(caveats, counted)
        taken = slice(None) if counted.all() else counted
        rows = self._family.fitted_rows(target[taken], linear[taken], None if weights is None else weights[taken])
        self._sums += self._family.error_sums(rows)

    def evaluation(self, unit: float, weights: Weights | None, from_reading: list[Notice]) -> Evaluation:
        if not self._sums.rows:
            raise InvalidError("no_rows", f"No row of the table can be scored. {self._first_drop}".strip())
        warnings = [*from_reading, *self._caveats.warnings(self._sums.rows)]
        if self._dropped:
            message = f"{self._dropped:,} rows were left out of the scores. {self._first_drop}"
            warnings.append(Notice(code="rows_dropped", message=message))
        found = scores(self._sums, unit, weights, self._family)
        return Evaluation(**vars(found), rows_dropped=self._dropped, warnings=warnings)
