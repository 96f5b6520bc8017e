"""The losses of Huber and quantile regression, which their solvers and their families share."""

import numpy as np

from fitline.arrays import Floats

# Outliers begin this many scales out. That keeps 95% of least squares' efficiency under Gaussian noise.
THRESHOLD = 1.345
# A residual below this share of a typical target is taken for 0.
ON_PLANE = 1e-10


def huber_losses(residuals: Floats, threshold: Floats | float) -> Floats:
    """r²/2 up to the threshold, and beyond it the tangent there."""
    pulls = residuals.clip(-threshold, threshold)
    losses: Floats = pulls * (residuals - pulls / 2)
    return losses


def pinball_losses(residuals: Floats, quantile: Floats | float) -> Floats:
    losses: Floats = residuals * quantile - np.minimum(residuals, 0)
    return losses
