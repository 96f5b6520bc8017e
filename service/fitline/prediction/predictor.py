"""Predictions and scores from a Model. Nothing here is compiled or reads storage, so it runs in the server."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, Notice, quoted
from fitline.limits import Limits
from fitline.prediction.evaluation import Caveats, MetricsAccumulator
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, Model
from fitline.prediction.validation import (
    InputValidator,
    RowError,
    ValidatedInputs,
    all_true,
    domain_errors,
    missing_error,
    rows_with_errors,
)
from fitline.regression.families import FAMILIES
from fitline.schemas.predict import PredictOptions
from fitline.schemas.results import Evaluation
from fitline.tables.batch import InputBatch, as_arrow
from fitline.tables.parsing.spellings import spellings_notice
from fitline.tables.reader import BatchReader, shared_reader
from fitline.tables.schema import ColumnType
from fitline.terms.weights import are_frequencies, check_weights


@dataclass(slots=True)
class Predictions:
    """One value per input row, NaN for a bad one. `columns` holds `predictions`, and `lower` and `upper` if asked."""

    target: str
    columns: dict[str, Floats]
    warnings: list[Notice]
    baseline: float | None = None
    contributions: Mapping[str, Floats] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        """For orjson, which writes NumPy arrays, and NaN as null."""
        warnings = list(map(Notice.as_json, self.warnings))
        answer: dict[str, Any] = {"target": self.target, **self.columns, "warnings": warnings}
        if self.baseline is not None:
            answer |= {"baseline": self.baseline, "contributions": self.contributions}
        return answer

    def as_table(self, metadata: Mapping[str, str | bytes] | None = None) -> pa.Table:
        columns = {"prediction" if name == "predictions" else name: values for name, values in self.columns.items()}
        if self.baseline is not None:
            columns["baseline"] = np.full(len(columns["prediction"]), self.baseline)
            columns |= {f"contribution:{feature}": values for feature, values in self.contributions.items()}
        return pa.Table.from_arrays([as_arrow(values) for values in columns.values()], list(columns), metadata=metadata)


class Predictor:
    """Built once for a model, and shared between requests and threads."""

    def __init__(self, model: Model, load_details: Callable[[], Details], limits: Limits) -> None:
        self.model, self._limits = model, limits
        self.linear = LinearPredictor(model, load_details)
        self._family = FAMILIES[model.internals.family]
        self._validator = InputValidator(model, self.linear)
        self._types = {column.name: column.type for column in model.inputs}
        columns = (*model.inputs, model.internals.target, model.internals.weights)
        self._formats = {column.name: column.format for column in columns if column and column.format}
        self._weights = [model.spec.weights.column] if model.spec.weights else []
        # What every prediction needs is kept at hand. Among thousands of models, each further object that it has to
        # visit is a miss of the processor's cache.
        self.n_values = self.linear.design.n_values
        self._target = model.spec.target
        self._has_collinearities = bool(model.internals.collinearities)
        self._reader = shared_reader(self._types, limits, self._formats)

    def reader(self, options: PredictOptions) -> BatchReader:
        """Reads the columns that predictions with these options need."""
        if options.interval and self.model.internals.df is None:
            raise InvalidError("no_intervals", f"This model has no intervals, because {self._why_no_intervals()}.")
        if options.explain and self.model.is_plain:
            cause = "Contributions are measured from the training means, and a model of plain coefficients has none"
            raise InvalidError("no_contributions", f"{cause}. Predict without explain, or fit the model here.")
        return self._weighted_reader if self._needs_weights(options) else self._reader

    @cached_property
    def _weighted_reader(self) -> BatchReader:
        return shared_reader(self._with_weights(self._types), self._limits, self._formats)

    @cached_property
    def scoring_reader(self) -> BatchReader:
        """Reads the inputs, the target, and the weights where a table has them."""
        optional = [name for name in self._weights if name not in self._types]
        return BatchReader(self._with_weights(self._scoring_types), self._limits, optional, self._formats)

    @np.errstate(all="ignore")
    def predict(self, batch: InputBatch, options: PredictOptions, *, scoring: bool = False) -> Predictions:
        """With `scoring`, rows are predicted as scores take them: an unseen level at the average."""
        validated = self._validator.check(batch, scoring=scoring)
        linear = self._linear_for(validated)
        predictions = linear.predict(validated.values)
        answer = Predictions(self._target, {"predictions": self._family.mean(predictions)}, [*batch.warnings])
        if options.interval:
            margins = self._margins(batch, validated, options)
            lower, upper = self._family.mean(predictions - margins), self._family.mean(predictions + margins)
            answer.columns |= {"lower": lower, "upper": upper}
        if options.explain:
            features = (term.text for term in linear.design.terms)
            answer.baseline = linear.baseline
            answer.contributions = dict(zip(features, linear.contributions(validated.values), strict=True))

        outputs = (*answer.columns.values(), *answer.contributions.values())
        validated.errors += _overflows(outputs, batch)
        bad = _settle(validated.errors, outputs, options, answer.warnings) if validated.errors else None
        if validated.spellings:
            answer.warnings += starmap(spellings_notice, validated.spellings.items())
        if validated.outside is not None:
            answer.warnings += self._validator.extrapolation(validated.outside, bad, batch)
        if validated.averaged or self._has_collinearities:
            caveats = Caveats()
            caveats.add(self._caveats(validated, batch), np.ones(len(predictions), np.bool_) if bad is None else ~bad)
            answer.warnings += caveats.warnings(len(predictions))
        return answer

    @np.errstate(all="ignore")
    def evaluate(self, batches: Iterable[InputBatch]) -> Evaluation:
        """Scores on rows read by `scoring_reader`: weighted if any row has a weight."""
        weighted, unweighted = MetricsAccumulator(self._family), MetricsAccumulator(self._family)
        has_weights = False
        warnings: list[Notice] = []
        spellings: dict[str, dict[str, str]] = {}
        for batch in batches:
            warnings += batch.warnings
            validated = self._validator.check(batch, scoring=True)
            for name, found in validated.spellings.items():
                spellings.setdefault(name, {}).update(found)
            errors, target, residuals = self._residuals(validated, batch)
            caveats = self._caveats(validated, batch)
            if (weights := self.model.spec.weights) is not None:
                values = batch.numbers[:, self._weight_position(self._scoring_types)]
                check_weights(weights, values, batch.place)
                has_weights |= not np.isnan(values).all()
                lacks_weight = missing_error(weights.column, np.isnan(values), batch)
                weighted.add([*errors, lacks_weight], caveats, target, residuals, values)
            if not has_weights:
                unweighted.add(errors, caveats, target, residuals, None)
        warnings += starmap(spellings_notice, spellings.items())
        if has_weights:
            return weighted.evaluation(self.linear.unit, self.model.spec.weights, warnings)
        return unweighted.evaluation(self.linear.unit, None, warnings)

    def _linear_for(self, validated: ValidatedInputs) -> LinearPredictor:
        return self.linear.with_average if validated.averaged else self.linear

    def _residuals(self, validated: ValidatedInputs, batch: InputBatch) -> tuple[list[RowError], Floats, Floats]:
        """What is wrong with the rows, then their targets and residuals in working units."""
        variable, unit = self.linear.design.target, self.linear.unit
        predictions = self._linear_for(validated).predict(validated.values)
        raw = batch.numbers[:, len(self.linear.numeric)]
        errors = [*validated.errors, missing_error(variable.column, np.isnan(raw), batch)]
        errors += domain_errors(variable, raw, batch) + _overflows([predictions], batch)
        target = variable.values(raw) / unit
        return errors, target, target - predictions / unit

    def _caveats(self, validated: ValidatedInputs, batch: InputBatch) -> list[RowError]:
        """What is doubtful about rows that are predicted all the same."""
        if not self.model.internals.collinearities:
            return validated.averaged
        cause = "The training data cannot determine {}, which breaks a relation that held among their columns"
        broken = self._linear_for(validated).breaks_collinearity(validated.values)
        return [*validated.averaged, RowError("not_estimable", broken, lambda row: cause.format(batch.place(row)))]

    def _margins(self, batch: InputBatch, validated: ValidatedInputs, options: PredictOptions) -> Floats:
        linear = self._linear_for(validated)
        covariance, errors = linear.covariance, linear.standard_errors(validated.values)
        if options.interval == "prediction":
            noise: float | Floats = covariance.noise**0.5 * self.linear.unit
            if self._needs_weights(options):
                weights, name = batch.numbers[:, self._weight_position(self._types)], quoted(self._weights[0])
                noise = noise / np.sqrt(weights)
                if (wrong := ~(weights > 0)).any():
                    cause = f"A prediction interval needs a weight above 0 in column {name}, and there is none in "
                    validated.errors.append(RowError("invalid_weights", wrong, lambda row: cause + batch.place(row)))
            errors = np.hypot(errors, noise)
        return errors * covariance.quantile(options.level)

    def _needs_weights(self, options: PredictOptions) -> bool:
        return options.interval == "prediction" and bool(self._weights) and not are_frequencies(self.model.spec.weights)

    @property
    def _scoring_types(self) -> dict[str, ColumnType]:
        return self._types | {self.model.internals.target.name: self.model.internals.target.type}

    def _with_weights(self, types: dict[str, ColumnType]) -> dict[str, ColumnType]:
        return types | {name: "number" for name in self._weights if name not in types}

    def _weight_position(self, types: dict[str, ColumnType]) -> int:
        numeric = [name for name, kind in self._with_weights(types).items() if kind != "category"]
        return numeric.index(self._weights[0])

    def _why_no_intervals(self) -> str:
        if self.model.training is None:
            return "it was imported as plain coefficients. Fit it here"
        if self.model.training.alpha:
            return "it is penalised. Fit it without a penalty"
        if not self.model.training.converged:
            return "its descent did not converge. Fit it with more epochs, or in closed form"
        return "it has no rows to spare for measuring the noise. Fit it on more rows"


def _overflows(outputs: Iterable[Floats], batch: InputBatch) -> list[RowError]:
    cause = "The values in {} are so large that its prediction is beyond the range of float64"
    errors = []
    for values in outputs:
        finite = np.isfinite(values)
        if not all_true(finite):
            errors.append(RowError("overflow", ~finite, lambda row: cause.format(batch.place(row))))
    return errors


def _settle(
    errors: list[RowError], outputs: Iterable[Floats], options: PredictOptions, warnings: list[Notice]
) -> Flags:
    """Refuse the request for its first bad row, or blank the bad rows out."""
    first = min(errors, key=lambda error: int(error.rows.argmax()))
    if options.invalid == "error":
        raise first.error(" Ask with invalid=null to get null for such rows.")
    bad = rows_with_errors(errors, len(first.rows))
    for values in outputs:
        values[bad] = np.nan
    message = f"{np.count_nonzero(bad):,} of {len(bad):,} rows have no prediction. The first: {first.error()}"
    warnings.append(Notice(code="invalid_rows", message=message))
    return bad
