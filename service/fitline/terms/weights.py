"""What weights may be, which rows count, and for how much."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, quoted
from fitline.regression.families import Family
from fitline.regression.scores import ErrorSums
from fitline.schemas.fit import Weights
from fitline.schemas.results import Scores, finite

K = TypeVar("K")


def are_frequencies(weights: Weights | None) -> bool:
    return weights is not None and weights.kind == "frequency"


def check_weights(weights: Weights, values: Floats, place: Callable[[int], str]) -> None:
    wrong = values < 0
    if are_frequencies(weights):
        wrong |= (values > np.floor(values)) | (values > 2**53)
    if wrong.any():
        row = int(wrong.argmax())
        rule = "Weights are 0 or more"
        if are_frequencies(weights):
            rule = 'Frequency weights count repeats, so they are whole numbers of 0 or more; others are "precision"'
        detail = f"Column {quoted(weights.column)} has the weight {values[row]:g} in {place(row)}. {rule}."
        raise InvalidError("invalid_weights", detail)


def counted_rows(n_rows: int, weights: Floats | None, gaps: Mapping[K, Flags]) -> tuple[Flags, dict[K, Flags]]:
    """The rows that count in fits, scores and reports: those that are complete and whose weight is not 0.

    `gaps` flags the rows that lack each required value. They come back less the rows of weight 0, since those are as
    if absent, and so are never reported as dropped.
    """
    counted = np.ones(n_rows, dtype=np.bool_) if weights is None else weights != 0
    dropped = {key: gap & counted for key, gap in gaps.items()}
    for gap in dropped.values():
        counted &= ~gap
    return counted, dropped


def scores(sums: ErrorSums, unit: float, weights: Weights | None, family: Family) -> Scores:
    """Scores in the target's units, from sums in multiples of `unit`."""
    mse = sums.squared_error / sums.weight
    return Scores(
        n=round(sums.weight) if are_frequencies(weights) else sums.rows,
        mse=finite(mse * unit * unit),
        rmse=finite(mse**0.5 * unit),
        mae=finite(sums.absolute_error / sums.weight * unit),
        r2=finite(sums.r2),
        loss=finite(sums.loss / sums.weight * family.loss_unit(unit)),
        auc=finite(sums.ranking.auc) if sums.ranking else None,
        accuracy=finite(sums.ranking.correct / sums.weight) if sums.ranking else None,
    )
