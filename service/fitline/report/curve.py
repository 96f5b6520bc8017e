"""What a model of one input predicts across that input's training range, or for each of its levels."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats
from fitline.prediction.model import FittedModel
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch
from fitline.terms.levels import OTHER_LEVEL, Levels
from fitline.terms.weights import are_frequencies

_STEPS = 150


def has_curve(model: FittedModel) -> bool:
    """Whether it has one input, which it takes as a number or by its levels. A month alone has no place on an axis."""
    if len(model.inputs) != 1 or model.internals.table_bytes:
        return False
    (column,) = model.inputs
    if column.levels:
        return column.type == "category" or OTHER_LEVEL not in column.levels
    return column.type != "category" and any(term.numeric for term in model.terms().features)


def fitted_curve(predictor: Predictor, seen: Floats) -> dict[str, Any]:
    """`x`, `predicted`, the `labels` of levels, and whichever bands the model has. `seen` is a sample of the input."""
    model = predictor.model
    (column,) = model.inputs
    levels = predictor.linear.design.levels.get(column.name)
    if levels is None and column.type == "boolean":
        levels = Levels("boolean", [0.0, 1.0])

    if levels is None:
        x = _grid(column.min or 0.0, column.max or 0.0, seen)
        batch = InputBatch(x[:, None], [], {})
    else:
        x = np.arange(len(levels), dtype=np.float64)
        batch = _batch_of(levels)

    def predict(interval: Literal["confidence", "prediction"] | None) -> dict[str, Floats]:
        return predictor.predict(batch, PredictOptions(interval=interval, invalid="null")).columns

    curve: dict[str, Any] = {"x": x, "predicted": predict(None)["predictions"], "labels": levels and levels.labels}
    if model.internals.df is not None:
        curve["confidence"] = _band(predict("confidence"))
        # Under precision weights, the spread of a new row depends on a weight that the curve does not have.
        knows_weight = model.spec.weights is None or are_frequencies(model.spec.weights)
        if knows_weight and "prediction" in model.family.intervals:
            curve["prediction"] = _band(predict("prediction"))
    return curve


def _grid(least: float, greatest: float, seen: Floats) -> Floats:
    """Even steps, and as many again where the rows are: a logarithm bends most within the first even step."""
    shares = np.linspace(0, 1, _STEPS)
    crowded = np.nanquantile(np.append(seen, least), shares, method="nearest")
    return np.sort(np.concatenate([least * (1 - shares) + greatest * shares, crowded]).clip(least, greatest))


def _batch_of(levels: Levels) -> InputBatch:
    if levels.type == "category":
        return InputBatch(np.empty((len(levels), 0)), [pa.array(levels.values, pa.string())], {})
    return InputBatch(np.array(levels.values, dtype=np.float64)[:, None], [], {})


def _band(columns: dict[str, Floats]) -> dict[str, Floats]:
    return {"lower": columns["lower"], "upper": columns["upper"]}
