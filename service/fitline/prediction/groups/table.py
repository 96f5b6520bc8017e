"""What a grouped model stores for its groups."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fitline.arrays import Floats, Integers
from fitline.prediction.model import FittedModel
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.scores import ErrorSums
from fitline.terms.label_index import LabelIndex

Marks = NDArray[np.uint8]
# The first fields of `ErrorSums`, from `rows` to `variation`.
N_SCORE_SUMS = 7
LABELS = "groups"


@dataclass(frozen=True)
class GroupTable:
    """The fits of n - 1 groups in the order of their `labels`, and last the pooled fit, in the design's working units.

    A group that is `pooled` has a copy of the pooled fit, and its own scores. `width` counts the design's slots, and k
    the pooled fit's coefficients, or is 0 where the model has no covariance. Nothing is shifted.

    level_counts: by category, (n, levels), the training rows of each level.
    pooled, precise, df, noise: (n,). A `precise` fit's terms cancel, so it predicts in double-double. `df` is 0 for
        a fit without standard errors.
    log_weights, squares, smearing: (n,), the sums of log w and of w·y², and as in `Internals`.
    slopes, means: (n, 2, width), as high and low halves. dropped: (n, width), the collinear columns.
    whiteners: (n, width, k), each Wᵀ as in `CovarianceFactors`, with zeros for what is dropped or lacking.
        whiteners_low: the low halves, for the precise fits alone. effects: (n, k), as in `Solution`.
    meats: (n, k, k), the effects' robust covariance; (n, 0, 0) for classical errors.
    relations, relation_sizes: (n, width, r) and (n, r), as in `Relations`, padded with zeros.
    train, validation: (n, N_SCORE_SUMS).
    """

    labels: LabelIndex
    level_counts: Mapping[str, Floats]
    pooled: Marks
    precise: Marks
    df: Integers
    noise: Floats
    log_weights: Floats
    squares: Floats
    smearing: Floats
    slopes: Floats
    means: Floats
    dropped: Marks
    whiteners: Floats
    whiteners_low: Floats
    effects: Floats
    meats: Floats
    relations: Floats
    relation_sizes: Floats
    train: Floats
    validation: Floats

    def as_tables(self, model: FittedModel) -> dict[str, NDArray[Any]]:
        """For `Details.tables`."""
        counts = {table: self.level_counts[name] for name, table in count_tables(model).items()}
        return self.labels.stored_as(LABELS) | counts | {name: getattr(self, name) for name in _ARRAYS}

    @classmethod
    def stored(cls, model: FittedModel, tables: Mapping[str, NDArray[Any]]) -> Self:
        column = next(column for column in model.inputs if column.name == model.spec.group_by)
        return cls(
            LabelIndex.stored(tables, LABELS, column.type, column.format),
            {name: tables[table] for name, table in count_tables(model).items()},
            **{name: tables[name] for name in _ARRAYS},
        )

    def exact_whiteners(self, groups: Integers) -> DoubleDouble:
        """Of groups that are all precise."""
        places = np.flatnonzero(self.precise).searchsorted(groups)
        return DoubleDouble(self.whiteners[groups], self.whiteners_low[places])


_ARRAYS = [field.name for field in fields(GroupTable) if field.name not in ("labels", "level_counts")]


def count_tables(model: FittedModel) -> dict[str, str]:
    """By category, the name of the table that counts its levels. A column's own name may hold any character."""
    return {name: f"level_counts.{at}" for at, name in enumerate(sorted(model.internals.level_values))}


def from_halves(halves: Floats) -> DoubleDouble:
    return DoubleDouble(halves[:, 0], halves[:, 1])


def error_sums(sums: Floats) -> ErrorSums:
    """From N_SCORE_SUMS numbers."""
    rows, weight, squared_error, *others = sums.tolist()
    return ErrorSums(int(rows), weight, squared_error, *others, loss=squared_error)  # type: ignore[misc]
