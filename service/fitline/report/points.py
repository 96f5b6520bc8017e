"""The rows that a model was trained and validated on, each beside its prediction."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from fitline.arrays import Flags, Floats, Integers
from fitline.inference.scored_rows import ScoredRows, dataset_rows, validation_rows
from fitline.limits import Limits
from fitline.prediction.model import FittedModel
from fitline.prediction.predictor import Predictor
from fitline.report.curve import has_curve
from fitline.schemas.predict import PredictOptions
from fitline.tables.source import Source
from fitline.terms.weights import are_frequencies

# One array per field, all of one length: `row`, `held_out`, `actual`, `predicted`, `residual`, `weight` (NaN in a
# table without weights) and, for a model of one input, `x`: its value, or its level's position. With a link there is
# `linear` too, and `residual` is the deviance residual.
Points = dict[str, NDArray[np.float64]]

_LINK = PredictOptions(invalid="null", scale="link")


def read_points(predictor: Predictor, data: Source, validation: Source | None, limits: Limits) -> Iterator[Points]:
    """Batch by batch, exactly the rows that count in the model's scores."""
    second = validation_rows(predictor, validation, limits) if validation else ()
    return (_points(predictor, rows) for rows in chain(dataset_rows(predictor, data, limits), second))


def select(points: Points, rows: Flags | NDArray[np.intp]) -> Points:
    return {field: values[rows] for field, values in points.items()}


def _points(predictor: Predictor, rows: ScoredRows) -> Points:
    model = predictor.model
    n_rows = len(rows.actual)
    points = {
        "row": rows.numbers.astype(np.float64),
        "held_out": rows.held_out.astype(np.float64),
        "actual": rows.actual,
        "predicted": rows.predicted,
        "residual": rows.actual - rows.predicted,
        "weight": np.full(n_rows, np.nan) if rows.weights is None else rows.weights,
    }
    if model.family.has_link:
        points["linear"] = predictor.predict(rows.batch, _LINK, scoring=True).columns["predictions"]
        points["residual"] = _deviance_residuals(model, rows, points["linear"])
    if has_curve(model):
        name = model.inputs[0].name
        levels = predictor.linear.design.levels.get(name)
        points["x"] = rows.columns[name] if levels is None else _positions(levels.encode(rows.columns[name]))
    return select(points, rows.counted)


def _deviance_residuals(model: FittedModel, rows: ScoredRows, linear: Floats) -> Floats:
    fitted = model.family.fitted_rows(rows.actual, linear, None)
    deviances = np.maximum(model.family.deviances(fitted), 0)
    if rows.weights is not None and not are_frequencies(model.spec.weights):
        deviances *= rows.weights
    return np.copysign(np.sqrt(deviances), fitted.residuals)


def _positions(codes: Integers) -> Floats:
    """An unseen level has no place on the axis."""
    return np.where(codes < 0, np.nan, codes)
