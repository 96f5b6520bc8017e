"""Several models' scores on the rows that all of them can score, and their paired differences in loss."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import FitlineError, InvalidError, Notice, cause_and_advice, quoted
from fitline.prediction.caveats import Caveats
from fitline.prediction.evaluation import ScoredBatch
from fitline.prediction.predictor import Predictor
from fitline.prediction.row_errors import RowError, missing_error, rows_with_errors
from fitline.regression.scores import ErrorSums
from fitline.schemas.comparison import ComparedModel, Comparison
from fitline.schemas.fit import Weights
from fitline.schemas.results import finite
from fitline.tables.batch import InputBatch
from fitline.tables.source import Source
from fitline.tables.storage.reading import MemoryPartition
from fitline.terms.weights import are_frequencies, scores

# A model, and the id that results and messages give it.
Candidate = tuple[str, Predictor]

# All models' inputs for some rows are in memory at once.
_CELLS_AT_ONCE = 2**22
# The families whose prediction, turned back into the column's own units, is still what their loss asks for.
_ACROSS_SCALES = ("gaussian", "quantile")


class CommonLoss:
    """The one loss by which these models are scored. Making it refuses those whose losses cannot be compared."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        for other in candidates[1:]:
            _check_comparable(candidates[0], other)
        predictors = [predictor for _, predictor in candidates]
        self._scales_differ = len({predictor.linear.design.target.function for predictor in predictors}) > 1
        plain = [predictor for predictor in predictors if predictor.linear.design.target.function is None]
        # Its family holds Huber's threshold, which must be the same for all, and its working unit is everyone's.
        reference = (plain or predictors)[0]
        self.family = reference.model.family
        self.unit = 1.0 if self._scales_differ and not plain else reference.linear.unit
        variable = reference.linear.design.target
        self.target = variable.column if self._scales_differ else variable.label
        weights = {predictor.model.spec.weights for predictor in predictors}
        self.weights_differ = len(weights) > 1
        self.weights = None if self.weights_differ else weights.pop()

    def score(self, predictor: Predictor, batch: InputBatch) -> ScoredBatch:
        is_transformed = predictor.linear.design.target.function is not None
        return predictor.score(batch, "original" if self._scales_differ and is_transformed else None)


def _check_comparable(first: Candidate, other: Candidate) -> None:
    targets = [predictor.linear.design.target for _, predictor in (first, other)]
    models = [predictor.model for _, predictor in (first, other)]
    units = [written.unit if (written := model.internals.target.format) else "" for model in models]
    losses = [model.spec.family + (f" {model.spec.quantile:g}" if model.spec.quantile else "") for model in models]
    predict = f"they predict {quoted(targets[0].label)} and {quoted(targets[1].label)}"
    if replace(targets[0], function=None) != replace(targets[1], function=None):
        why = predict
    elif all(units) and units[0] != units[1]:
        why = f"their targets are in {quoted(units[0])} and in {quoted(units[1])}"
    elif losses[0] != losses[1]:
        why = f"their families, {losses[0]} and {losses[1]}, have different losses"
    elif targets[0] != targets[1] and models[0].spec.family not in _ACROSS_SCALES:
        why = f"{predict}, and the loss of family {losses[0]} does not carry over from one scale to another"
    else:
        return
    raise InvalidError("not_comparable", f"The models {first[0]} and {other[0]} cannot be compared: {why}.")


@np.errstate(all="ignore")
def compare(candidates: Sequence[Candidate], batches: Iterable[Sequence[InputBatch]]) -> Comparison:
    """Each item of `batches` holds the same rows once for each model, as its `scoring_reader` read them.

    The scores are weighted if the models have the same weights, and any row has one.
    """
    loss = CommonLoss(candidates)
    weighted = _PairedSums(candidates, loss, loss.weights)
    unweighted = _PairedSums(candidates, loss, None)
    has_weights = False
    warnings: list[Notice] = []
    for rows in batches:
        warnings += rows[0].warnings
        scored = []
        for (model_id, predictor), batch in zip(candidates, rows, strict=True):
            with naming(model_id):
                scored.append(loss.score(predictor, batch))
        if loss.weights and (values := scored[0].weights) is not None:
            has_weights |= not np.isnan(values).all()
            weighted.add(scored, values, [missing_error(loss.weights.column, np.isnan(values), rows[0])])
        if not has_weights:
            unweighted.add(scored, None, [])
    if loss.weights_differ:
        message = "The models were fitted with different weights, so each row counts once in their scores."
        warnings.append(Notice(code="weights_differ", message=message))
    return (weighted if has_weights else unweighted).comparison(warnings)


def batches_of(candidates: Sequence[Candidate], source: Source) -> Iterator[list[InputBatch]]:
    """A stored dataset as `compare` takes it. Each column is read once, however many models need it."""

    def read(*partitions: MemoryPartition) -> Iterator[InputBatch]:
        for model_id, predictor in candidates:
            with naming(model_id):
                yield from predictor.scoring_reader.batches(Source(source.summary, partitions))

    list(read())  # With no rows, this only refuses a dataset whose columns will not do.
    wanted = [name for _, predictor in candidates for name in predictor.scoring_reader.columns]
    columns = list({column.name for column in source.summary.columns}.intersection(wanted))
    step = max(_CELLS_AT_ONCE // len(wanted), 256)
    for partition in source.partitions:
        offset = partition.offset
        for batch in partition.read(columns):
            for start in range(0, batch.num_rows, step):
                yield list(read(MemoryPartition(batch.slice(start, step), offset + start)))
            offset += batch.num_rows


@contextmanager
def naming(model_id: str) -> Iterator[None]:
    """Says which model a refusal is about."""
    try:
        yield
    except FitlineError as error:
        cause = f"For model {model_id}: {error.cause}"
        raise type(error)(error.code, cause, *error.remedies, advice=error.advice) from error


class _Differences:
    """The weighted mean of the rows' differences in loss, and its standard error, over any number of batches."""

    def __init__(self, weights: Weights | None) -> None:
        # A row that stands for w rows adds w times to the mean's variance, and one that only weighs w adds w² times.
        self._are_repeats = weights is None or are_frequencies(weights)
        self._sums = ErrorSums()
        self._squared_weights = ErrorSums()

    def add(self, differences: Floats, weights: Floats | None) -> None:
        self._sums += ErrorSums.of(differences, differences, weights)
        if weights is not None and not self._are_repeats:
            self._squared_weights += ErrorSums.of(differences, differences, weights * weights)

    @property
    def mean(self) -> float:
        return self._sums.origin + self._sums.mean

    @property
    def std_error(self) -> float:
        sums = self._sums
        n = sums.weight if self._are_repeats else sums.rows
        spread = sums if self._are_repeats else self._squared_weights
        gap = (spread.origin - sums.origin) + (spread.mean - sums.mean)
        variation = spread.variation + spread.weight * gap * gap
        return math.sqrt(variation * n / (n - 1)) / sums.weight if n > 1 else math.nan


class _PairedSums:
    """The sums behind a comparison, over any number of batches."""

    def __init__(self, candidates: Sequence[Candidate], loss: CommonLoss, weights: Weights | None) -> None:
        self._candidates = candidates
        self._loss = loss
        self._weights = weights
        self._sums = [ErrorSums() for _ in candidates]
        self._differences = [_Differences(weights) for _ in candidates]
        self._caveats = [Caveats() for _ in candidates]
        self._dropped = 0
        self._first_drop = ""

    def add(self, scored: Sequence[ScoredBatch], weights: Floats | None, shared_errors: list[RowError]) -> None:
        counted = self._common_rows(scored, weights, shared_errors)
        weights = None if weights is None else weights[counted]
        family = self._loss.family
        first_losses = None
        for at, batch in enumerate(scored):
            factor = batch.unit / self._loss.unit
            rows = family.fitted_rows(batch.target[counted] * factor, batch.linear[counted] * factor, weights)
            losses = family.losses(rows)
            first_losses = losses if first_losses is None else first_losses
            self._sums[at] += family.error_sums(rows)
            self._differences[at].add(losses - first_losses, weights)
            self._caveats[at].add(batch.caveats, counted)

    def _common_rows(self, scored: Sequence[ScoredBatch], weights: Floats | None, shared: list[RowError]) -> Flags:
        """A row that one model cannot score is left out for all, so that none wins by skipping the hard ones."""
        n_rows = len(scored[0].target)
        present = np.ones(n_rows, dtype=np.bool_) if weights is None else weights != 0
        counted = present.copy()
        for (model_id, _), batch in zip(self._candidates, scored, strict=True):
            errors = [error._replace(rows=error.rows & present) for error in (*batch.errors, *shared)]
            errors = [error for error in errors if error.rows.any()]
            for error in errors:
                if error.code == "invalid_value":  # An unreadable value must not pass for a missing one.
                    with naming(model_id):
                        raise error.error()
            if errors:
                counted &= ~rows_with_errors(errors, n_rows)
                self._first_drop = self._first_drop or f"For model {model_id}: {errors[0].error()}"
        self._dropped += int(np.count_nonzero(present & ~counted))
        return counted

    def comparison(self, from_reading: list[Notice]) -> Comparison:
        if not (n_rows := self._sums[0].rows):
            raise InvalidError("no_rows", f"No row can be scored by all the models. {self._first_drop}".strip())
        warnings = list(from_reading)
        loss_unit = self._loss.family.loss_unit(self._loss.unit)
        models = []
        for at, (model_id, _) in enumerate(self._candidates):
            found = scores(self._sums[at], self._loss.unit, self._weights, self._loss.family)
            difference = finite(self._differences[at].mean * loss_unit)
            std_error = finite(self._differences[at].std_error * loss_unit)
            models.append(ComparedModel(**vars(found), model_id=model_id, difference=difference, std_error=std_error))
            for notice in self._caveats[at].warnings(n_rows):
                cause, advice = cause_and_advice(notice.message, notice.cause)
                warnings.append(
                    Notice.of(notice.code, f"For model {model_id}: {cause}", *notice.remedies, advice=advice)
                )
        if self._dropped:
            message = f"{self._dropped:,} rows were left out of every model's scores. {self._first_drop}"
            warnings.append(Notice(code="rows_dropped", message=message))
        best = min(models, key=lambda model: math.inf if model.loss is None else model.loss)
        return Comparison(
            n=best.n,
            target=self._loss.target,
            models=models,
            best=best.model_id,
            rows_dropped=self._dropped,
            warnings=warnings,
        )
