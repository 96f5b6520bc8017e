"""The features that a summary shows as one line each, since they have too many levels to list."""

from collections.abc import Callable
from typing import NamedTuple

from fitline.inference.hypotheses import anova
from fitline.prediction.kinds import linear_predictor_for
from fitline.prediction.model import Details, FittedModel
from fitline.schemas.questions import TermTest

# From this many levels, or combinations of levels, on.
MANY_LEVELS = 100


class Folded(NamedTuple):
    """A feature, the positions of its coefficients, and its test where the model has tests."""

    term: str
    positions: list[int]
    test: TermTest | None


def features_to_fold(model: FittedModel) -> list[int]:
    if not model.internals.level_values:
        return []
    n_levels = {name: len(values) for name, values in model.internals.level_values.items()}
    terms = enumerate(model.terms().features)
    return [number for number, term in terms if term.width(n_levels) >= MANY_LEVELS * term.width({})]


def folded_features(model: FittedModel, load_details: Callable[[], Details]) -> list[Folded]:
    """The details are loaded only if there are any."""
    if not (features := features_to_fold(model)):
        return []
    details = load_details()
    linear = linear_predictor_for(model, lambda: details)
    tests = anova(model, details, features).terms if details.covariance else [None] * len(features)
    return [
        Folded(
            linear.design.terms[feature].text,
            [at for at, regressor in enumerate(linear.regressors) if regressor.feature == feature],
            test,
        )
        for feature, test in zip(features, tests, strict=True)
    ]
