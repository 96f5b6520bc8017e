"""Each row's residual, leverage and influence, by the definitions of R's hatvalues, rstudent and cooks.distance."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats, Integers
from fitline.inference.scored_rows import ScoredRows, dataset_rows
from fitline.limits import Limits
from fitline.prediction.groups.models import GroupRows, require_one_fit
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.predictor import Predictor
from fitline.prediction.validation import InputValidator
from fitline.regression.covariance import FULL_LEVERAGE
from fitline.schemas.questions import Residual, ResidualOptions
from fitline.tables.keeping import kept_columns, names_beside
from fitline.tables.source import Source
from fitline.tables.storage.reading import without_dictionaries
from fitline.terms.weights import are_frequencies


def residual_tables(
    model: FittedModel,
    details: Details,
    data: Source,
    options: ResidualOptions,
    limits: Limits,
    among: GroupRows | None = None,
) -> Iterator[pa.Table]:
    """The rows that the model was trained on or held out, some at a time. There is always a first table."""
    require_one_fit(model, "Leverages and residuals")
    kept = kept_columns(options.keep, [column.name for column in data.summary.columns])
    names = names_beside(kept, Residual.model_fields)
    predictor = Predictor(model, lambda: details, limits)
    measures = _InfluenceMeasures(predictor, details)
    skipped = options.offset
    wanted = data.summary.n_rows if options.limit is None else options.limit
    extra = _KeptRows(data, kept)
    for number, scored in enumerate(dataset_rows(predictor, data, limits, among)):
        counted = np.flatnonzero(scored.counted)
        rows = counted[skipped:][:wanted]
        skipped = max(skipped - len(counted), 0)
        wanted -= len(rows)
        if len(rows) or not number:
            columns = [*extra.columns(scored.numbers[rows]), *measures.columns(scored, rows)]
            yield pa.table(columns, names=[*names, *Residual.model_fields])
        if not wanted:
            return


class _KeptRows:
    """Further columns of a dataset, which is read from front to back as its rows are asked for."""

    def __init__(self, data: Source, names: list[str]) -> None:
        self._names = names
        self._batches = (batch for partition in data.partitions for batch in partition.read(names))
        self._batch = next(self._batches) if names else pa.record_batch({})
        self._first = 0

    def columns(self, numbers: Integers) -> list[pa.ChunkedArray]:
        """At these row numbers, which ascend within a call and from one call to the next."""
        parts = []
        while self._names:
            end = self._first + len(self._batch)
            inside = int(np.searchsorted(numbers, end))
            parts.append(without_dictionaries(pa.table(self._batch.take(numbers[:inside] - self._first))))
            numbers = numbers[inside:]
            if not len(numbers):
                return list(pa.concat_tables(parts).columns)
            self._batch = next(self._batches)
            self._first = end
        return []


class _InfluenceMeasures:
    """They describe a fit whose estimates solve its own normal equations, whatever its standard errors are."""

    def __init__(self, predictor: Predictor, details: Details) -> None:
        self._model = model = predictor.model
        self._validator = InputValidator(model, predictor.linear)
        self._whitened = None
        self._noise = 0.0
        # Absorbed effects have a leverage of their own, which the covariance of the coefficients does not hold.
        if details.covariance and not predictor.linear.label_indexes:
            self._noise = float(details.covariance.noise)
            # At a variance of 1, a prediction's standard error is the length of its whitened row.
            plain = replace(details.covariance, noise=np.ones(()), sandwich_root=None)
            self._whitened = LinearPredictor(model, lambda: replace(details, covariance=plain))

    @np.errstate(all="ignore")
    def columns(self, scored: ScoredRows, rows: Integers) -> list[pa.Array]:
        """The fields of `Residual`, for some rows of a batch."""
        held_out = scored.held_out[rows]
        measures = np.full((3, len(rows)), np.nan)
        if self._whitened and not held_out.all():
            measures[:, ~held_out] = self._measures(self._whitened, scored, rows[~held_out])
        numbers = (scored.predicted[rows], scored.actual[rows] - scored.predicted[rows], *measures)
        floats = (pa.array(each, mask=~np.isfinite(each)) for each in numbers)
        return [pa.array(scored.numbers[rows]), *floats, pa.array(held_out)]

    def _measures(self, whitened: LinearPredictor, scored: ScoredRows, rows: Integers) -> tuple[Floats, ...]:
        """Leverages, studentized residuals and Cook's distances. With frequency weights, those of one copy of a row."""
        model = self._model
        family = model.family
        statistics = model.metrics.statistics
        values = self._validator.check(scored.batch, scoring=True).values.among(rows)
        is_weighted = scored.weights is not None and not are_frequencies(model.spec.weights)
        precisions = scored.weights[rows] if scored.weights is not None and is_weighted else np.ones(len(rows))
        unit = whitened.unit
        fitted = family.fitted_rows(scored.actual[rows] / unit, whitened.predict(values) / unit, precisions)
        working = family.working(fitted)
        weights = precisions if working.weights is None else working.weights
        leverage = np.minimum(weights * (whitened.standard_errors(values) / unit) ** 2, 1.0)
        if not (self._noise and (family.is_least_squares or family.has_link)):
            return leverage, leverage * np.nan, leverage * np.nan

        # A row of leverage 1 cannot be predicted without itself.
        remaining = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        pearson = weights * working.residuals**2
        deviances = precisions * family.deviances(fitted)
        df = statistics.df_residual or 0
        variance: Floats | float = 1.0
        if family.is_least_squares or statistics.dispersion is not None:
            total = self._noise * df if family.is_least_squares else statistics.deviance or 0.0
            variance = (total - deviances / remaining) / (df - 1 or np.nan)
        studentized = np.sign(fitted.residuals) * np.sqrt((deviances + leverage * pearson / remaining) / variance)
        rank = sum(row.estimate is not None for row in model.coefficients)
        return leverage, studentized, pearson * leverage / remaining**2 / (rank * self._noise)
