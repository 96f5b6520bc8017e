"""The area under the ROC curve, in bounded memory."""

import operator
from functools import reduce

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fitline.regression.ranking import Ranking

SHAPES = {
    "smooth": lambda signal: signal,
    "narrow": lambda signal: 1e-7 * signal - 3,
    "tied": lambda signal: np.round(signal) / 3,
    "heavy tails": lambda signal: np.sinh(3 * signal),
    "constant": lambda signal: 0 * signal + 0.1,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_binned_rows_keep_the_area(shape, is_sorted):
    random = np.random.default_rng(0)
    signal = random.normal(size=200_000)
    signal = np.sort(signal) if is_sorted else signal
    target = (random.logistic(signal) > 1) * 1.0
    weights = random.uniform(0, 2, len(signal))
    linear = SHAPES[shape](signal)
    parts = zip(*(np.split(each, 20) for each in (linear, target, weights)), strict=True)
    ranking = reduce(operator.add, (Ranking.of(*part) for part in parts))
    assert sum(len(tally.values) for tally in ranking.tallies) <= 2**16
    assert ranking.auc == pytest.approx(roc_auc_score(target, linear, sample_weight=weights), abs=2e-6)
