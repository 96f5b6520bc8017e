"""The Q-Q plot. Its points are order statistics of every residual, since a sample would bend the tails."""

from statistics import NormalDist

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.report.points import Points
from fitline.schemas.fit import Weights
from fitline.terms.weights import are_frequencies

MOST_QUANTILES = 300
_NORMAL = NormalDist()


class Quantiles:
    """Of one part's residuals: times the root of a precision weight, or repeated as a frequency weight says."""

    def __init__(self, weights: Weights | None) -> None:
        self._weights = weights
        self._residuals: list[Floats] = []
        self._repeats: list[Floats] = []
        self.n_rows = 0

    def add(self, points: Points, rows: Flags) -> None:
        residuals = points["residual"][rows]
        self.n_rows += len(residuals)
        if are_frequencies(self._weights):
            self._repeats.append(np.nan_to_num(points["weight"][rows], nan=1.0))
        elif self._weights:
            # A validation dataset without weights has no residuals on this scale.
            residuals = residuals * np.sqrt(points["weight"][rows])
            residuals = residuals[np.isfinite(residuals)]
        self._residuals.append(residuals)

    def plot(self) -> dict[str, Floats] | None:
        """`normal` and `residual` quantiles, and the two `quartiles` that the reference line goes through."""
        residuals = np.concatenate(self._residuals)
        if not len(residuals):
            return None
        if self._repeats:
            order = np.argsort(residuals)
            residuals = residuals[order]
            ends = np.concatenate(self._repeats)[order].cumsum()
            n = int(ends[-1])
        else:
            residuals.sort()
            n = len(residuals)

        def at(ranks: list[int]) -> Floats:
            if self._repeats:
                return residuals.take(np.searchsorted(ends, np.array(ranks, dtype=float), side="right"), mode="clip")
            return residuals[ranks]

        ranks = _spread_ranks(n)
        normal = np.array([_normal_score(rank, n) for rank in ranks])
        return {"normal": normal, "residual": at(ranks), "quartiles": at([n // 4, n - 1 - n // 4])}


def _spread_ranks(n: int) -> list[int]:
    """Distinct ranks from 0 to n - 1, evenly spaced along the normal axis, which takes in every one at the ends."""
    if n <= MOST_QUANTILES:
        return list(range(n))
    scores = np.linspace(_normal_score(0, n) - 0.5, 0, MOST_QUANTILES // 2, endpoint=False)
    lower = [place + int((n - MOST_QUANTILES) * _NORMAL.cdf(score)) for place, score in enumerate(scores)]
    return lower + [n - 1 - rank for rank in reversed(lower)]


def _normal_score(rank: int, n: int) -> float:
    return _NORMAL.inv_cdf((rank + 0.5) / n) if 2 * rank < n else -_normal_score(n - 1 - rank, n)
