"""Checks that the groups of a model from elsewhere hold together as fitted ones do."""

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.exports.vetting_tables import UnvettedTables, require
from fitline.prediction.groups.table import LABELS, N_SCORE_SUMS, count_tables
from fitline.prediction.linear_predictor import LinearPredictor
from fitline.prediction.model import Details, FittedModel
from fitline.terms.weights import are_frequencies

# In working units. Squares and sums of such numbers stay finite.
_LARGEST = 2.0**500


def check_groups(model: FittedModel, tables: UnvettedTables) -> None:
    """For a model whose pooled fit has been checked."""
    spec = model.spec
    require(model.training and model.family.is_least_squares, "only a least-squares fit can have groups")
    labels = tables.take_labels(LABELS, next(column for column in model.inputs if column.name == spec.group_by))
    n = len(labels) + 1
    linear = LinearPredictor(model, Details)
    width = linear.design.width
    k = 0 if model.training and model.training.alpha else len(model.coefficients)

    def numbers(name: str, *shape: int | None, least: float = -_LARGEST) -> Floats:
        table = tables.take(name, np.float64, *shape)
        require(least <= table.min(initial=0) and table.max(initial=0) < _LARGEST, f"table {name} is out of range")
        return table

    def flags(name: str, *shape: int) -> Flags:
        table = tables.take(name, np.uint8, *shape)
        require(table.max(initial=0) <= 1, f"table {name} holds more than flags")
        return table > 0

    for name, table in count_tables(model).items():
        counts = numbers(table, n, len(model.internals.level_values[name]), least=0)
        require((counts.sum(axis=1) >= 1).all(), "a group has no level of a category")
    is_pooled = flags("pooled", n)
    flags("dropped", n, width)
    slopes = numbers("slopes", n, 2, width)
    are_pooled = is_pooled[-1] and (slopes[is_pooled, 0] == linear.slopes.high).all()
    require(are_pooled, "its pooled groups do not have its own coefficients")
    numbers("means", n, 2, width)
    numbers("relation_sizes", n, numbers("relations", n, width, None).shape[2], least=0)

    df = tables.take("df", np.int64, n)
    require((df >= 0).all() and (k or not df.any()), "its groups' degrees of freedom are not those of a fit")
    numbers("noise", n, least=0)
    numbers("log_weights", n)
    numbers("squares", n, least=0)
    require((tables.take("smearing", np.float64, n) >= 0).all(), "table smearing is out of range")
    numbers("whiteners", n, width, k)
    numbers("whiteners_low", int(np.count_nonzero(flags("precise", n))), width, k)
    numbers("effects", n, k)
    robust = k * (spec.covariance.type != "classical")
    numbers("meats", n, robust, robust)

    for name in ("train", "validation"):
        rows, weights, squared, absolute, _, _, variation = numbers(name, n, N_SCORE_SUMS).T
        are_sums = (rows == rows.round()) & (rows < 2**53) & ((rows > 0) == (weights > 0))
        are_sums &= np.min([rows, weights, squared, absolute, variation], axis=0) >= 0
        require(are_sums.all(), f"table {name} holds no sums of errors")
        if name == "train":
            observations = weights.round() if are_frequencies(spec.weights) else rows
            require((observations[:-1] > df[:-1] * ~is_pooled[:-1]).all(), "a group has too few training rows")
