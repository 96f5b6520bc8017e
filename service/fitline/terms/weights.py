"""What weights may be, and how weighted rows count."""

from collections.abc import Callable

import numpy as np

from fitline.arrays import Floats
from fitline.errors import InvalidError, quoted
from fitline.regression.scores import ErrorSums
from fitline.schemas.fit import Weights
from fitline.schemas.results import Scores, finite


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


def scores(tally: ErrorSums, unit: float, weights: Weights | None) -> Scores:
    """Scores in the target's units, from a tally in multiples of `unit`."""
    mse = tally.squared_error / tally.weight
    return Scores(
        n=round(tally.weight) if are_frequencies(weights) else tally.rows,
        mse=finite(mse * unit * unit),
        rmse=finite(mse**0.5 * unit),
        mae=finite(tally.absolute_error / tally.weight * unit),
        r2=finite(tally.r2),
    )
