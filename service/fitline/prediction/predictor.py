"""Predictions and scores from a model. Nothing here is compiled or reads storage, so it runs in the server."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, Remedy, quoted
from fitline.limits import Limits
from fitline.prediction.caveats import caveat_rows
from fitline.prediction.evaluation import ScoredBatch, evaluate, score
from fitline.prediction.kinds import linear_predictor_for
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.row_errors import RowError, overflow_errors, rows_with_errors
from fitline.prediction.scales import scale_of
from fitline.prediction.validation import InputValidator, ValidatedInputs
from fitline.prediction.warnings import PredictionWarnings
from fitline.schemas.predict import PredictOptions, ScaleName
from fitline.schemas.results import Evaluation
from fitline.tables.batch import InputBatch
from fitline.tables.reader import BatchReader, shared_reader
from fitline.tables.schema import ColumnType
from fitline.terms.weights import are_frequencies


class Predictor:
    """Predicts and scores with one model. It is built once, and shared between requests and threads."""

    def __init__(self, model: FittedModel, load_details: Callable[[], Details], limits: Limits) -> None:
        self.model = model
        self._limits = limits
        self.linear = linear_predictor_for(model, load_details)
        self._family = model.family
        self._validator = InputValidator(model, self.linear)
        self._types = {column.name: column.type for column in model.inputs}
        self._formats = model.formats()
        self._weights = [model.spec.weights.column] if model.spec.weights else []
        # What every prediction needs is kept at hand. Among thousands of models, each further object that it has to
        # visit is a miss of the processor's cache.
        self.n_values = self.linear.design.n_values
        self._scale = scale_of(model, None)

    def reader(self, options: PredictOptions) -> BatchReader:
        """Reads the columns that predictions with these options need."""
        if options.interval and options.interval not in self._family.intervals:
            remedy = Remedy(parameter="interval", value="confidence")
            detail = f"Family {self.model.spec.family} gives no {options.interval} interval for a new row."
            advice = f"Ask with {remedy} for the limits of its prediction."
            raise InvalidError("no_intervals", detail, remedy, advice=advice)
        if options.interval and self.model.spec.absorb:
            cause = "A model with absorb has no intervals, because the errors of its effects are not estimated"
            raise InvalidError("no_intervals", f"{cause}. To have them, list those categories in features instead.")
        if options.interval and self.model.internals.df is None:
            raise InvalidError("no_intervals", f"This model has no intervals, because {self.model.why_no_covariance}.")
        if options.scale and scale_of(self.model, options.scale).is_inverse and options.explain:
            cause = f"Contributions add up on the scale of {quoted(self.model.spec.target)}, and not on the original"
            raise InvalidError("no_contributions", f"{cause}. Leave out explain or scale.")
        if options.explain and self.model.is_plain:
            cause = "Contributions are measured from the training means, and a model of plain coefficients has none"
            raise InvalidError("no_contributions", f"{cause}. Predict without explain, or fit the model here.")
        return self._weighted_reader if self._needs_weights(options) else self._reader

    @cached_property
    def _reader(self) -> BatchReader:
        return shared_reader(self._types, self._limits, self._formats)

    @cached_property
    def _weighted_reader(self) -> BatchReader:
        return shared_reader(self._with_weights(self._types), self._limits, self._formats)

    @cached_property
    def scoring_reader(self) -> BatchReader:
        """Reads the inputs, the target, and the weights where a table has them."""
        return self._reader_with_target(by_column=False)

    @cached_property
    def evaluation_reader(self) -> BatchReader:
        """A quicker `scoring_reader`, for rows that go to `evaluate` alone."""
        return self._reader_with_target(by_column=True)

    def _reader_with_target(self, *, by_column: bool) -> BatchReader:
        optional = [name for name in self._weights if name not in self._types]
        target = {column.name: column.type for column in self.model.target_columns}
        return BatchReader(
            self._with_weights(self._types | target), self._limits, optional, self._formats, by_column=by_column
        )

    @np.errstate(all="ignore")
    def predict(
        self,
        batch: InputBatch,
        options: PredictOptions,
        *,
        scoring: bool = False,
        warnings: PredictionWarnings | None = None,
    ) -> PredictedBatch:
        """With `scoring`, rows are predicted as scores take them: an unseen level at the average.

        Where the batch is one piece of many, `warnings` gathers those of them all.
        """
        validated = self._validator.check(batch, scoring=scoring)
        linear = validated.linear
        predictions = linear.predict(validated.values)
        scale = (
            linear.scale_for(validated.values, scale_of(self.model, options.scale)) if options.scale else self._scale
        )
        answer = PredictedBatch(scale.target, {"predictions": scale.predictions(predictions)}, [*batch.warnings])
        if options.interval:
            margins = self._margins(batch, validated, options)
            lower, upper = scale.limits(predictions - margins, predictions + margins, options.interval)
            answer.columns |= {"lower": lower, "upper": upper}
        if options.explain:
            answer.baseline = linear.baseline
            answer.contributions = dict(zip(linear.contributors, linear.contributions(validated.values), strict=True))

        outputs = (*answer.columns.values(), *answer.contributions.values())
        validated.errors += overflow_errors(outputs, batch)
        has_findings = validated.errors or validated.spellings or validated.averaged or validated.outside is not None
        if has_findings or linear.has_collinearities:
            gathered = warnings or PredictionWarnings()
            self._check_answer(batch, validated, outputs, options, gathered)
            if warnings is None:
                answer.warnings += gathered.notices(len(predictions))
        if warnings is not None:
            warnings.of_table += batch.warnings
        return answer

    def n_outputs(self, options: PredictOptions) -> int:
        """How many values the answer has for each row."""
        n_outputs = 3 if options.interval else 1
        return n_outputs + 1 + len(self.linear.contributors) if options.explain else n_outputs

    def _check_answer(
        self,
        batch: InputBatch,
        validated: ValidatedInputs,
        outputs: Iterable[Floats],
        options: PredictOptions,
        warnings: PredictionWarnings,
    ) -> None:
        """Refuses the rows that have errors or blanks their outputs, and gathers what there is to say of the others."""
        bad = _refuse_or_blank(validated.errors, outputs, options, warnings) if validated.errors else None
        warnings.add_spellings(validated.spellings)
        if validated.outside is not None and (
            found := self._validator.extrapolation(validated.outside, validated.values.numbers, bad, batch)
        ):
            warnings.add_rows("extrapolation", *found)
        if validated.averaged or validated.linear.has_collinearities:
            predicted = np.ones(len(batch.numbers), np.bool_) if bad is None else ~bad
            warnings.caveats.add(caveat_rows(validated, batch), predicted)

    def evaluate(self, batches: Iterable[InputBatch], scale: ScaleName | None = None) -> Evaluation:
        """Scores on rows read by `scoring_reader`."""
        return evaluate(
            self.model, self._validator, _numeric(self.scoring_reader), batches, scale_of(self.model, scale)
        )

    @np.errstate(all="ignore")
    def score(self, batch: InputBatch, scale: ScaleName | None = None) -> ScoredBatch:
        """What `evaluate` adds up, row by row."""
        return score(self.model, self._validator, _numeric(self.scoring_reader), batch, scale_of(self.model, scale))

    def _margins(self, batch: InputBatch, validated: ValidatedInputs, options: PredictOptions) -> Floats:
        """Half the width (rows,) of each row's interval, on the scale of the linear predictor."""
        noise, quantile = validated.linear.spread(validated.values, options.level)
        validated.errors += validated.linear.without_intervals(validated.values, batch)
        errors = validated.linear.standard_errors(validated.values)
        if options.interval == "prediction":
            if self._needs_weights(options):
                weights = batch.numbers[:, _numeric(self._weighted_reader).index(self._weights[0])]
                name = quoted(self._weights[0])
                noise = noise / np.sqrt(weights)
                if (wrong := ~(weights > 0)).any():
                    cause = f"A prediction interval needs a weight above 0 in column {name}, and there is none in "
                    validated.errors.append(RowError("invalid_weights", wrong, lambda row: cause + batch.place(row)))
            errors = np.hypot(errors, noise)
        return errors * quantile

    def _needs_weights(self, options: PredictOptions) -> bool:
        return options.interval == "prediction" and bool(self._weights) and not are_frequencies(self.model.spec.weights)

    def _with_weights(self, types: dict[str, ColumnType]) -> dict[str, ColumnType]:
        return types | {name: "number" for name in self._weights if name not in types}


def _numeric(reader: BatchReader) -> list[str]:
    """The names of the columns in `InputBatch.numbers`."""
    return [name for name, kind in reader.columns.items() if kind != "category"]


def _refuse_or_blank(
    errors: list[RowError], outputs: Iterable[Floats], options: PredictOptions, warnings: PredictionWarnings
) -> Flags:
    """Refuse the request for its first bad row, or blank the bad rows out."""
    first = min(errors, key=lambda error: int(error.rows.argmax()))
    if options.invalid == "error":
        remedy = Remedy(parameter="invalid", value="null")
        raise first.error(remedy, advice=f"Ask with {remedy} to get null for such rows.")
    bad = rows_with_errors(errors, len(first.rows))
    for values in outputs:
        values[bad] = np.nan
    warnings.add_rows("invalid_rows", int(np.count_nonzero(bad)), str(first.error()))
    return bad
