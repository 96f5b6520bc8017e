"""The coordinates in which the initial values, the learning rate and weight decay act."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.arrays import Floats
from fitline.regression.solvers.descent.problem import DescentProblem, DescentSettings
from fitline.regression.solvers.penalized.objective import Quadratic, column_sizes, mean_residuals


@dataclass(frozen=True)
class Standardization:
    """Each column, and last the target, is (its working value less its mean + shift)·factor.

    Coefficients θ are the p slopes and, last, the intercept. Those that the model lacks are always 0.
    """

    quadratic: Quadratic
    centred: bool
    shift: Floats  # (p + 1,)
    factor: Floats  # (p + 1,), 0 for a column that cannot have a slope

    @classmethod
    def of(cls, problem: DescentProblem, standardize: bool) -> Self:
        stats = problem.training
        quadratic = Quadratic.of(stats, problem.intercept, bool(problem.penalty and problem.penalty.standardize))
        sizes = column_sizes(stats, centred=problem.intercept)
        factor = np.zeros(len(sizes))
        kept = np.append(quadratic.columns, -1)
        factor[kept] = 1 / np.where(sizes[kept] > 0, sizes[kept], 1) if standardize else stats.units[kept]
        centred = standardize and problem.intercept
        return cls(quadratic, centred, np.zeros(len(sizes)) if centred else stats.mean.high, factor)

    def start(self, settings: DescentSettings) -> Floats:
        present = np.append(self.factor[:-1] > 0, self.quadratic.intercept)
        count = int(present.sum())
        bound = 1 / np.sqrt(max(count, 1))
        low, high = {"zeros": (0, 0), "uniform": (0, 1), "kaiming_uniform": (-bound, bound)}[settings.init]
        theta = np.zeros(len(present))
        theta[present] = np.random.default_rng(settings.seed).uniform(low, high, count)
        return theta

    def coefficients_of(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The intercepts (m,) and slopes (m, p), in working units, of coefficients (m, p + 1)."""
        intercepts, slopes = thetas[:, -1] / self.factor[-1], thetas[:, :-1] * self.factor[:-1] / self.factor[-1]
        if self.centred:
            intercepts = (mean_residuals(self.quadratic.stats, slopes) + intercepts).high
        return intercepts, slopes

    def gradient(self) -> tuple[Floats, Floats]:
        """The Hessian of the mean squared error, and its gradient at θ = 0."""
        mean = self.shift * self.factor
        moments = self.quadratic.stats.covariance.high * self.factor * self.factor[:, None] + np.outer(mean, mean)
        ones = np.append(mean[:-1], 1) * self.quadratic.intercept
        cross = np.append(moments[-1, :-1], ones[-1] * mean[-1])
        moments[-1] = moments[:, -1] = ones
        return 2 * moments, -2 * cross

    def ridge(self, alpha: float) -> Floats:
        """The penalty's second derivatives. Doubled, as the mean squared error is twice the objective's loss."""
        columns = self.quadratic.columns
        ridge = np.zeros(len(self.factor))
        stretch = self.factor[columns] * self.quadratic.scales[:-1]
        ridge[columns] = 2 * self.quadratic.penalised(alpha, 0.0).l2 * stretch * stretch
        return ridge
