"""Which rows are drawn: all of a small table; of a large one, the extremes and a seeded sample of the rest."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fitline.report.points import Points, select

MOST_POINTS = 3000
# Kept at each end, among training and among held-out rows. Extreme predictions make the axes span every row.
EXTREMES = {"residual": 25, "predicted": 5}


class Sample:
    """A reservoir sample: each row draws a random key, and the lowest stay. So batches make no difference."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)
        self._kept: Points = {}

    def add(self, points: Points) -> None:
        points = points | {"key": self._generator.random(len(points["row"]))}
        if self._kept:
            points = {field: np.concatenate([kept, points[field]]) for field, kept in self._kept.items()}
        if len(points["row"]) > MOST_POINTS:
            keys = points["key"].copy()
            keys[np.concatenate(list(_extremes(points)))] = -1
            points = select(points, np.sort(np.argpartition(keys, MOST_POINTS)[:MOST_POINTS]))
        self._kept = points

    @property
    def points(self) -> Points:
        return {field: values for field, values in self._kept.items() if field != "key"}


def _extremes(points: Points) -> Iterator[NDArray[np.intp]]:
    for part in (np.flatnonzero(points["held_out"] == held_out) for held_out in (0, 1)):
        for field, count in EXTREMES.items():
            if len(part) <= count:
                yield part
            else:
                yield part[np.argpartition(points[field][part], count)[:count]]
                yield part[np.argpartition(points[field][part], -count)[-count:]]
