"""The average effects that a report leads with, where its coefficients cannot be read as they stand."""

from typing import Any

from fitline.inference.effects import average_effects
from fitline.limits import Limits
from fitline.prediction.model import Details, FittedModel
from fitline.tables.source import Source
from fitline.terms.bases import Category, Polynomial
from fitline.terms.term import Term

# More levels would bury the other inputs, and with a link each takes a prediction of every row.
MOST_LEVELS = 50


def leading_effects(model: FittedModel, details: Details, data: Source, limits: Limits) -> dict[str, Any] | None:
    """None where each coefficient already is an effect, and where each group has effects of its own."""
    terms = model.terms()
    if model.spec.group_by is not None or (not model.family.has_link and all(map(_is_read_directly, terms.features))):
        return None
    found = average_effects(model, details, data, limits, MOST_LEVELS)
    left_out = [name for name, values in model.internals.level_values.items() if len(values) > MOST_LEVELS]
    return found.model_dump(mode="json") | {"left_out": left_out} if found.effects else None


def _is_read_directly(term: Term) -> bool:
    """A category, a number as it is, or an indicator."""
    basis, *others = term.factors
    variable = basis.variable
    is_plain = not variable.function and (variable.computation is None or variable.computation.is_bounded)
    return not others and (
        isinstance(basis, Category) or (isinstance(basis, Polynomial) and basis.degree == 1 and is_plain)
    )
