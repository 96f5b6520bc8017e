"""Yes or no, or the share of yeses in some trials, with the logit link: logistic regression."""

import math
from dataclasses import replace

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.expressions import Expression, apply
from fitline.regression.families.base import FittedRows, Likelihood
from fitline.regression.families.exponential import ExponentialFamily
from fitline.regression.ranking import Ranking
from fitline.regression.scores import ErrorSums, weighted_sum
from fitline.regression.special import special


class Binomial(ExponentialFamily):
    title = "Logistic regression"
    target_range = "0, 1 or a share between them"
    deviance_per_loss = 2.0
    limits = (0.0, 1.0)

    def outside_range(self, target: Floats) -> Flags:
        return (target < 0) | (target > 1)

    def link(self, mean: float) -> float:
        return float(np.log(mean) - np.log1p(-mean))

    def mean(self, linear: Floats) -> Floats:
        return np.reciprocal(np.exp(-linear) + 1.0)

    def mean_derivatives(self, linear: Floats) -> tuple[Floats, Floats]:
        slopes = self.mean(linear) * self.mean(-linear)
        return slopes, -slopes * np.tanh(linear / 2)

    def mean_expression(self, linear: Expression) -> Expression:
        return apply("logistic", linear)

    def fitted_rows(self, target: Floats, linear: Floats, weights: Floats | None) -> FittedRows:
        # The chances of yes and of no are found apart, since 1 less the one would round the other to 0.
        odds = np.exp(linear.clip(-700.0, 700.0))
        no = 1.0 / (odds + 1.0)
        yes = odds * no
        return FittedRows(target, 0.0, target * no - (1.0 - target) * yes, weights, linear, yes * no)

    def losses(self, rows: FittedRows) -> Floats:
        """The log loss."""
        linear = rows.linear
        return np.log1p(np.exp(-np.abs(linear))) + ((linear > 0) - rows.shifted_target) * linear

    def deviances(self, rows: FittedRows) -> Floats:
        return np.maximum(2 * (self.losses(rows) - _entropies(rows.shifted_target)), 0.0)

    def target_terms(self, rows: FittedRows) -> float:
        """The logarithms of the binomial coefficients."""
        shares = _are_shares(rows.shifted_target)
        if rows.weights is None or not shares.any():
            return 0.0
        trials = rows.weights[shares]
        yeses = trials * rows.shifted_target[shares]
        return float(-(np.log1p(trials) + special().betaln(yeses + 1, trials - yeses + 1)).sum())

    def deviance_from(self, loss: float, rows: FittedRows) -> float:
        target = rows.shifted_target
        entropy = weighted_sum(_entropies(target), rows.weights) if _are_shares(target).any() else 0.0
        return 2 * (loss - entropy)

    def error_sums(self, rows: FittedRows) -> ErrorSums:
        return replace(super().error_sums(rows), ranking=Ranking.of(rows.linear, rows.shifted_target, rows.weights))

    def likelihood(self, sums: ErrorSums, unit: float, n: int, log_weights: float) -> Likelihood:
        # Where each row is one trial, or stands for repeats of one, there is no order of trials to count.
        has_trials = not math.isclose(sums.weight, n)
        return Likelihood(sums.target_terms * has_trials - sums.loss, {})


def _are_shares(target: Floats) -> Flags:
    return (target > 0) & (target < 1)


def _entropies(target: Floats) -> Floats:
    entropies: Floats = special().entr(target) + special().entr(1 - target)
    return entropies
