"""Huber's loss: squared for small residuals, and only linear for outliers, which then cannot drag the fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.regression.families.base import Family, FittedRows, Working
from fitline.regression.robust_losses import THRESHOLD, huber_losses


@dataclass(frozen=True)
class Huber(Family):
    """`scale` is that of a row of precision 1. `repeats` says that weights are frequencies, and not precisions."""

    title = "Huber regression"

    scale: float = np.inf
    repeats: bool = False

    def configured(self, quantile: float | None, scale: float | None, repeats: bool) -> Self:
        return replace(self, scale=np.inf if scale is None else scale, repeats=repeats)

    def working(self, rows: FittedRows) -> Working:
        thresholds = self._thresholds(rows)
        return Working(rows.weights, rows.residuals.clip(-thresholds, thresholds))

    def losses(self, rows: FittedRows) -> Floats:
        return huber_losses(rows.residuals, self._thresholds(rows))

    def marked_rows(self, rows: FittedRows) -> dict[str, Flags]:
        return {"share_downweighted": np.abs(rows.residuals) > self._thresholds(rows)}

    def _thresholds(self, rows: FittedRows) -> Floats | float:
        threshold = THRESHOLD * self.scale
        return threshold if rows.weights is None or self.repeats else threshold / np.sqrt(rows.weights)
