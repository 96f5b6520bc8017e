"""Counts, whose variance is their mean, with the log link."""

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.regression.families.base import FittedRows, Likelihood
from fitline.regression.families.exponential import LogLink
from fitline.regression.scores import ErrorSums, weighted_sum
from fitline.regression.special import special

_FAR_BELOW = -300.0


class Poisson(LogLink):
    title = "Poisson regression"
    target_range = "0 or more"
    limits = (0.0, np.inf)

    def outside_range(self, target: Floats) -> Flags:
        return target < 0

    def losses(self, rows: FittedRows) -> Floats:
        target = rows.shifted_target
        # A count of 0 multiplies its logarithm, so any finite one serves.
        logarithms = np.log(np.maximum(target / rows.slopes, 1e-300))
        if rows.linear.min(initial=0.0) < _FAR_BELOW:
            # A far row's mean underflows, and its loss goes on growing.
            far = np.log(np.maximum(target, 1e-300)) - rows.linear
            logarithms = np.where(rows.linear < _FAR_BELOW, far, logarithms)
        losses: Floats = 2 * (target * logarithms - rows.residuals)
        return losses

    def target_terms(self, rows: FittedRows) -> float:
        """The log-likelihood of the fit that predicts every count exactly."""
        target = rows.shifted_target
        if target.max(initial=0.0) < len(target) and ((counts := target.astype(np.int64)) == target).all():
            # The gamma function is slow, and few distinct counts are the rule.
            tally = np.bincount(counts, rows.weights)
            return float(_saturated(np.arange(len(tally), dtype=np.float64)) @ tally)
        return weighted_sum(_saturated(target), rows.weights)

    def likelihood(self, sums: ErrorSums, unit: float, n: int, log_weights: float) -> Likelihood:
        return Likelihood(sums.target_terms - sums.deviance / 2, {})


def _saturated(counts: Floats) -> Floats:
    # The terms of a large count cancel, and Stirling's series gives what is left.
    large = np.maximum(counts, 1e4)
    direct = special().xlogy(counts, counts) - counts - special().gammaln(counts + 1)
    terms: Floats = np.where(counts < large, direct, -np.log(2 * np.pi * large) / 2 - 1 / (12 * large))
    return terms
