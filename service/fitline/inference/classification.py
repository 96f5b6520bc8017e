"""How well chances of yes tell the yeses from the noes, and whether they come true as often as they say."""

import numpy as np

from fitline.regression.families import FAMILIES
from fitline.regression.ranking import Tally
from fitline.schemas.results import CalibrationBin, Roc

_ROC_POINTS = 200
_BINS = 10


def roc_curve(tally: Tally) -> Roc | None:
    """Points of the exact curve, evenly spaced along it. None unless there are both yeses and noes."""
    if not (tally.yes.any() and tally.no.any()):
        return None
    yes, no = (np.append(0.0, weights[::-1].cumsum()) for weights in (tally.yes, tally.no))
    true_rates, false_rates = yes / yes[-1], no / no[-1]
    kept = np.arange(len(yes))
    if len(kept) > _ROC_POINTS:
        # A long step keeps both of its ends, so that the line between them is the curve's own.
        ends = np.searchsorted(true_rates + false_rates, np.linspace(0, 2, _ROC_POINTS // 2))
        kept = np.unique([ends, np.maximum(ends - 1, 0)])
    thresholds = np.append(1.0, FAMILIES["binomial"].mean(tally.values[::-1]))
    return Roc(
        threshold=thresholds[kept].tolist(),
        false_positive_rate=false_rates[kept].tolist(),
        true_positive_rate=true_rates[kept].tolist(),
    )


def calibration(tally: Tally) -> list[CalibrationBin]:
    """By tenths of the weight, from the least chance up. Rows of equal chance stay together."""
    weights = tally.yes + tally.no
    bins = np.minimum((weights.cumsum() - weights / 2) / weights.sum() * _BINS, _BINS - 1).astype(int)
    expected = FAMILIES["binomial"].mean(tally.values) * weights
    sums = (np.bincount(bins, values) for values in (weights, expected, tally.yes))
    return [
        CalibrationBin(weight=weight, predicted=predicted / weight, observed=observed / weight)
        for weight, predicted, observed in zip(*sums, strict=True)
        if weight
    ]
