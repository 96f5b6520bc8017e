"""What a report says of all the training rows, or of all the held-out ones, beyond their scores."""

from collections import defaultdict
from typing import Any

import numpy as np

from fitline.arrays import Flags
from fitline.inference.classification import calibration, roc_curve
from fitline.regression.families import Family
from fitline.regression.scores import ErrorSums
from fitline.report.points import Points


class PartChecks:
    """The shares of rows that the family marks and, for yes or no, the ROC curve and the calibration."""

    def __init__(self, family: Family, unit: float) -> None:
        self._family = family
        self._unit = unit
        self._sums = ErrorSums()
        self._marked = defaultdict[str, float](float)

    def add(self, points: Points, rows: Flags) -> None:
        if self._family.is_least_squares or not rows.any():
            return
        weights = np.nan_to_num(points["weight"][rows], nan=1.0)
        linear = points.get("linear", points["predicted"])
        fitted = self._family.fitted_rows(points["actual"][rows] / self._unit, linear[rows] / self._unit, weights)
        self._sums += self._family.error_sums(fitted)
        for name, marked in self._family.marked_rows(fitted).items():
            self._marked[name] += float(weights.dot(marked))

    def found(self) -> dict[str, Any]:
        """By the names that diagnostics have."""
        found: dict[str, Any] = {name: weight / self._sums.weight for name, weight in self._marked.items()}
        if self._sums.ranking:
            tally = self._sums.ranking.by_value()
            roc = roc_curve(tally)
            found |= {
                "roc": roc and roc.model_dump(),
                "calibration": [each.model_dump() for each in calibration(tally)],
            }
        return found
