"""The choice of a model's linear predictor."""

from collections.abc import Callable

from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel


def linear_predictor_for(model: FittedModel, load_details: Callable[[], Details]) -> LinearPredictor:
    """A model with tables loads them now, so build its predictor off the event loop."""
    return LinearPredictor(model, load_details)
