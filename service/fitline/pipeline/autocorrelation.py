"""The warning for residuals that follow each other in time, from a sample of the rows of the earliest dates."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats, Integers
from fitline.engine import Engine
from fitline.errors import Notice, quoted
from fitline.fitting.training_data import TrainingData
from fitline.prediction.computed import target_column
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import as_floats, spread_sample, stored_batch
from fitline.tables.selection import take_rows
from fitline.tables.source import Partition

_STRONG = 0.5
# How many standard errors it must lie above 0, which few dates do not reach by chance.
_SIGNIFICANT = 2.5
_MOST_COLUMNS = 3
# These bound the work, whatever the size of the dataset.
_SEARCHED_ROWS = 1_000_000
_DATES = 512
_SAMPLED_ROWS = 4096


class _Sample(NamedTuple):
    """Ascending rows of the dataset, with each one's date and the number of its series, all (rows,)."""

    rows: Integers
    dates: Floats
    series: Integers


class _Finding(NamedTuple):
    """`dates_repeat` says that some series has several rows on one date."""

    correlation: float
    dates_repeat: bool


def autocorrelation_warnings(predictor: Predictor, data: TrainingData) -> list[Notice]:
    """At most one. Each group of a grouped model is a series of its own, and otherwise all rows are one."""
    spec = data.plan.spec
    validation = spec.validation
    misleads_errors = spec.covariance.type not in ("HAC", "cluster")
    is_validated_ahead = validation is not None and bool(validation.last or validation.dataset)
    is_exact = any(notice.code == "exact_fit" for notice in predictor.model.warnings)
    if is_exact or is_validated_ahead or not (validation or misleads_errors):
        return []
    partitions = [each for each in data.scans[0].partitions if each.offset < _SEARCHED_ROWS]
    dates = (name for name in data.dates if name not in data.plan.target.sources)
    for name in sorted(dates, key=lambda name: name not in data.plan.columns)[:_MOST_COLUMNS]:
        sample = _sample(partitions, data.engine, name, data.plan.grouped_by)
        if not len(sample.rows):
            continue
        columns = take_rows(partitions, list(predictor.scoring_reader.columns), sample.rows, data.engine)
        if found := _finding(sample, _residuals(predictor, columns, len(sample.rows))):
            return [_notice(name, found.correlation, misleads_errors and not found.dates_repeat)]
    return []


def _notice(name: str, correlation: float, suggests_hac: bool) -> Notice:
    option = json.dumps({"last": 0.2, "by": name}, ensure_ascii=False)
    cause = (
        f"Residuals are autocorrelated in the order of {quoted(name)} ({correlation:.2f} from one date to the next), "
        "so scores on the training rows or on random ones flatter a forecast. Score it on the latest rows."
    )
    advice = f'For those rows, give "validation": {option}.'
    if suggests_hac:
        cause += " Newey-West standard errors allow for it, in a table that is sorted by that column."
        advice += ' For those errors, give "covariance": {"type": "HAC"}.'
    return Notice.of("autocorrelated_residuals", cause, advice=advice)


def _sample(partitions: Sequence[Partition], engine: Engine, name: str, grouped_by: list[str]) -> _Sample:
    """It leaves out whole series, or rows within a date, so that dates which are neighbours in it truly are."""
    rows, dates = _earliest(engine.map(partial(_earliest_in, name), partitions))
    series = np.zeros(len(rows), np.int64)
    if grouped_by and len(rows):
        labels = take_rows(partitions, grouped_by, rows, engine)[grouped_by[0]]
        series = labels.dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.int64) + 1
        n_series = np.bincount(series).cumsum().searchsorted(_SAMPLED_ROWS, "right")
        is_kept = series < max(n_series, series.min() + 1)
        rows, dates, series = rows[is_kept], dates[is_kept], series[is_kept]
    if len(rows) > _SAMPLED_ROWS:
        kept = spread_sample(len(rows), _SAMPLED_ROWS, np.random.default_rng(0))
        rows, dates, series = rows[kept], dates[kept], series[kept]
    return _Sample(rows, dates, series)


def _earliest(found: Iterable[tuple[Integers, Floats]]) -> tuple[Integers, Floats]:
    """Of several runs of rows, each with their dates, the rows and dates that are earliest."""
    kept: list[tuple[Integers, Floats]] = [(np.empty(0, np.int64), np.empty(0))]
    bound = np.inf
    for rows, dates in found:
        # Any of the dates give a bound, so few need to be sorted.
        bound = min(bound, _last_of_earliest(dates[:: 1 + len(dates) // (16 * _DATES)]))
        early = np.flatnonzero(dates <= bound)
        kept.append((rows[early], dates[early]))
    rows, dates = map(np.concatenate, zip(*kept, strict=True))
    is_early = dates <= _last_of_earliest(dates)
    return rows[is_early], dates[is_early]


def _earliest_in(name: str, partition: Partition) -> tuple[Integers, Floats]:
    dates = np.concatenate([np.empty(0), *(as_floats(batch[name]) for batch in partition.read([name]))])
    return _earliest([(np.arange(partition.offset, partition.offset + len(dates)), dates)])


def _last_of_earliest(dates: Floats) -> float:
    ordered = np.sort(dates)
    # A missing date sorts last, and is greater than no other.
    later = ordered[1:][ordered[1:] > ordered[:-1]]
    return float(later[_DATES - 2]) if len(later) >= _DATES else np.inf


def _residuals(predictor: Predictor, columns: Mapping[str, pa.Array], n_rows: int) -> Floats:
    """(rows,), with NaN for those that cannot be scored or have no weight."""
    model = predictor.model
    types = predictor.scoring_reader.columns
    batch = stored_batch(columns, types, n_rows)
    numbers = dict(zip((name for name in types if types[name] != "category"), batch.numbers.T, strict=True))
    target = predictor.linear.design.target
    observed = target.values(target_column(model, target, list(numbers), batch)[0])
    residuals: Floats = observed - predictor.predict(batch, PredictOptions(invalid="null")).columns["predictions"]
    return np.where(numbers[model.spec.weights.column] > 0, residuals, np.nan) if model.spec.weights else residuals


def _finding(sample: _Sample, residuals: Floats) -> _Finding | None:
    """The correlation of a row with one of its series' next date, if it is strong. A date's rows have no order."""
    known = np.isfinite(residuals)
    if not known.any():
        return None
    residuals = residuals[known] / np.abs(residuals[known]).max()
    residuals -= residuals.mean()
    _, days = np.unique(sample.dates[known], return_inverse=True)
    cells, places, counts = np.unique(sample.series[known] * _DATES + days, return_inverse=True, return_counts=True)
    means = np.bincount(places, residuals) / counts
    series, day = np.divmod(cells, _DATES)
    follows = series[1:] == series[:-1]
    # Series can share a date's shock, so the evidence is counted by date.
    products = np.bincount(day[1:][follows], (means[1:] * means[:-1])[follows])
    correlation = products.sum() / follows.sum() / np.mean(np.bincount(places, residuals**2) / counts)
    if correlation > _STRONG and products.sum() > _SIGNIFICANT * np.linalg.norm(products):
        return _Finding(min(float(correlation), 1.0), len(cells) < len(residuals))
    return None
