"""Gradient descent on the mean squared error. Only mini-batches touch the rows; all else runs on moments."""

import numpy as np

from fitline.regression.solvers.descent.auto import descend_automatically
from fitline.regression.solvers.descent.monitor import Monitor
from fitline.regression.solvers.descent.optimizers import descend_by_rule
from fitline.regression.solvers.descent.problem import DescentProblem, DescentResult, DescentSettings, Report

__all__ = ["DescentProblem", "DescentResult", "DescentSettings", "descend"]


def descend(problem: DescentProblem, settings: DescentSettings, report: Report) -> DescentResult:
    """Run the optimizer. Raises InvalidError `diverged`, or `not_converged` where `auto` alone cannot get there."""
    run = descend_automatically if settings.optimizer == "auto" else descend_by_rule
    # Overflow is how divergence shows, and it is looked for.
    with np.errstate(over="ignore", invalid="ignore"):
        return run(problem, settings, Monitor(problem, settings, report))
