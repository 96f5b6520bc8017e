"""The choice of a model's linear predictor."""

from collections.abc import Callable

from fitline.prediction.absorbed import AbsorbedPredictor
from fitline.prediction.groups.predictor import GroupedPredictor
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel


def linear_predictor_for(model: FittedModel, load_details: Callable[[], Details]) -> LinearPredictor:
    """A model with tables loads them now, so build its predictor off the event loop."""
    if model.spec.group_by is not None:
        return GroupedPredictor(model, load_details)
    if model.internals.absorption:
        return AbsorbedPredictor(model, load_details)
    return LinearPredictor(model, load_details)
