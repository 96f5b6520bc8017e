"""The warning for residuals that follow each other in time. It looks only at a dataset's first rows."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fitline.arrays import Floats
from fitline.errors import Notice, quoted
from fitline.fitting.training_data import TrainingData
from fitline.tables.batch import as_floats
from fitline.tables.source import Partition

_STRONG = 0.5
# Among n independent residuals, the autocorrelation has a standard deviation of about 1 / √n.
_DEVIATIONS = 3
_MOST_COLUMNS = 3


def autocorrelation_warning(data: TrainingData, residuals: Floats) -> Iterator[Notice]:
    """`residuals` are those of the first rows, with NaN for any that did not train."""
    spec = data.plan.spec
    validation = spec.validation
    misleads_errors = spec.covariance.type not in ("HAC", "cluster")
    is_validated_ahead = validation is not None and bool(validation.last or validation.dataset)
    if is_validated_ahead or not (validation or misleads_errors):
        return
    # With groups, these would be the residuals of the pooled fit.
    if not (data.dates and len(residuals)) or spec.group_by is not None:
        return
    names = sorted(data.dates, key=lambda name: name not in data.plan.columns)[:_MOST_COLUMNS]
    (columns,) = data.engine.map(partial(_first_rows, names, len(residuals)), data.scans[0].partitions[:1])
    for name, dates in zip(names, columns, strict=True):
        found, n_dates = _autocorrelation(residuals[: len(dates)], dates)
        if found > _STRONG and found**2 * n_dates > _DEVIATIONS**2:
            option = json.dumps({"last": 0.2, "by": name}, ensure_ascii=False)
            message = (
                f"Residuals are autocorrelated in the order of {quoted(name)} ({found:.2f} from one date to the next), "
                "so scores on the training rows or on random ones flatter a forecast. "
                f'To score it on the latest rows, give "validation": {option}.'
            )
            advice = (
                ' For standard errors that allow for it, sort by that column and give "covariance": {"type": "HAC"}.'
            )
            yield Notice(code="autocorrelated_residuals", message=message + advice * misleads_errors)
            return


def _first_rows(names: Sequence[str], count: int, partition: Partition) -> list[Floats]:
    batch = next(partition.read(names))
    return [as_floats(column[:count]) for column in batch.columns]


def _autocorrelation(residuals: Floats, dates: Floats) -> tuple[float, int]:
    """From one date to the next, and the number of dates. A date's rows have no order, so their mean is taken."""
    known = ~np.isnan(residuals + dates)
    residuals = residuals[known]
    _, places, counts = np.unique(dates[known], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return 0.0, len(counts)
    residuals -= residuals.mean()
    means = np.bincount(places, residuals) / counts
    return float(means[1:] @ means[:-1] / len(means) / np.mean(residuals**2)), len(means)
