"""Newey and West's (1987) sum of a series' products with its own recent past, merged from runs of rows."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.arrays import Floats


def default_lags(n: int) -> int:
    return min(math.floor(4 * (n / 100) ** (2 / 9)), n - 1)


@dataclass(frozen=True)
class LaggedProducts:
    """Σ (1 - |s - t| / (lags + 1))·uₛ·uₜᵀ over the pairs of consecutive rows u that are at most `lags` apart.

    total: (k, k). head, tail: the first and the last `lags` rows, which still have to meet the runs on either side.
    """

    lags: int
    total: Floats
    head: Floats
    tail: Floats

    @classmethod
    def of(cls, rows: Floats, lags: int) -> Self:
        """Two rows j apart share lags + 1 - j windows of lags + 1 rows, so one product of window sums has every lag."""
        running = _running_sums(rows, len(rows) + lags)
        windows = running.copy()
        windows[lags + 1 :] -= running[: -lags - 1]
        ends = rows[:lags].copy(), rows[max(len(rows) - lags, 0) :].copy()
        return cls(lags, windows.T.dot(windows) / (lags + 1), *ends)

    def __add__(self, later: Self) -> Self:
        lags = self.lags
        # A window across the boundary holds this run's last m rows and the later one's first lags + 1 - m.
        across = _running_sums(self.tail[::-1], lags).T @ _running_sums(later.head, lags)[::-1] / (lags + 1)
        head = np.concatenate([self.head, later.head])[:lags]
        tail = np.concatenate([self.tail, later.tail])[::-1][:lags][::-1]
        return type(self)(lags, self.total + later.total + across + across.T, head, tail)


def _running_sums(rows: Floats, length: int) -> Floats:
    """(length, k), as if zeros followed the rows."""
    sums = np.empty((length, rows.shape[1]))
    np.cumsum(rows, axis=0, out=sums[: len(rows)])
    sums[len(rows) :] = sums[len(rows) - 1] if len(rows) else 0
    return sums
