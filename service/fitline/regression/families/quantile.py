"""The pinball loss, which is least where a given share of the targets lies below the prediction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.regression.families.base import Family, FittedRows, Working
from fitline.regression.robust_losses import ON_PLANE, pinball_losses


@dataclass(frozen=True)
class Quantile(Family):
    """`scale` is the size of a typical target, which tells a residual from rounding."""

    title = "Quantile regression"

    quantile: float = 0.5
    scale: float = 0.0

    def configured(self, quantile: float | None, scale: float | None, repeats: bool) -> Self:
        return replace(self, quantile=quantile or self.quantile, scale=scale or 0.0)

    def working(self, rows: FittedRows) -> Working:
        """The loss's slope. A row that the fit passes through pulls neither way."""
        is_off_plane = np.abs(rows.residuals) > ON_PLANE * self.scale
        return Working(rows.weights, (self.quantile - (rows.residuals < 0)) * is_off_plane)

    def losses(self, rows: FittedRows) -> Floats:
        return pinball_losses(rows.residuals, self.quantile)

    def marked_rows(self, rows: FittedRows) -> dict[str, Flags]:
        return {"share_below": rows.residuals <= ON_PLANE * self.scale}

    def loss_unit(self, unit: float) -> float:
        return unit
