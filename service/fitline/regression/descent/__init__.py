"""Gradient descent on the mean squared error. Only mini-batches touch the rows; all else runs on moments."""

import numpy as np

from fitline.regression.descent.auto import descend_automatically
from fitline.regression.descent.monitor import Monitor
from fitline.regression.descent.optimizers import descend_by_rule
from fitline.regression.descent.problem import Descended, Problem, Report, Settings

__all__ = ["Descended", "Problem", "Settings", "descend"]


def descend(problem: Problem, settings: Settings, report: Report) -> Descended:
    """Run the optimizer. Raises InvalidError `diverged`, or `not_converged` where `auto` alone cannot get there."""
    run = descend_automatically if settings.optimizer == "auto" else descend_by_rule
    # Overflow is how divergence shows, and it is looked for.
    with np.errstate(over="ignore", invalid="ignore"):
        return run(problem, settings, Monitor(problem, settings, report))
