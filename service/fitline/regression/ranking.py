"""How a fit ranks yeses against noes, in bounded memory: the area under the ROC curve, and the accuracy."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.arrays import Floats, Integers

# Up to this many entries are kept as they come. More are merged into bins.
_MOST_ENTRIES = 2**16
_BINS = 2**14
# Equal rows can differ in the last bits of their linear predictors, and must tie.
_FINEST_STEP = 2.0**-40


class Tally(NamedTuple):
    """Values (entries,) of the linear predictor, and the weight of the yeses and of the noes at each."""

    values: Floats
    yes: Floats
    no: Floats


@dataclass(frozen=True)
class Ranking:
    """Tallies that merge by addition. Values tie where they round down to the same multiple of `step`.

    A step is a power of two, so that coarser bins hold finer ones whole. It is about a ten-thousandth of the values'
    spread, and rows so close are in all but random order, so the area keeps about six digits. Values are
    held as their asinh, so that long tails do not widen the bins.
    """

    tallies: tuple[Tally, ...]
    step: float
    correct: float

    @classmethod
    def of(cls, linear: Floats, target: Floats, weights: Floats | None) -> "Ranking":
        yes = target if weights is None else target * weights
        no = (1.0 if weights is None else weights) - yes
        # Where a chance above a half predicts yes, the yeses are right and not the noes.
        correct = float(no.sum() + (yes - no).dot(linear > 0))
        return cls((Tally(np.arcsinh(linear), yes.copy(), no),), _FINEST_STEP, correct)

    def __add__(self, other: "Ranking") -> "Ranking":
        tallies = self.tallies + other.tallies
        step = max(self.step, other.step)
        if sum(len(tally.values) for tally in tallies) > _MOST_ENTRIES:
            tally, step = _binned(_joined(tallies), step)
            tallies = (tally,)
        return Ranking(tallies, step, self.correct + other.correct)

    def by_value(self) -> Tally:
        """With distinct values, ascending."""
        values, yes, no = _joined(self.tallies)
        bins, places = np.unique(np.floor(values / self.step), return_inverse=True)
        return Tally(np.sinh(bins * self.step), _totals(places, yes), _totals(places, no))

    @property
    def auc(self) -> float:
        """The chance that a yes is ranked above a no, with ties as a half. NaN unless there are both."""
        _, yes, no = self.by_value()
        if not (yes.any() and no.any()):
            return math.nan
        return min(float((yes / yes.sum()) @ (np.cumsum(no) - no / 2) / no.sum()), 1.0)


def _totals(places: Integers, weights: Floats) -> Floats:
    return np.asarray(np.bincount(places, weights), dtype=np.float64)


def _joined(tallies: tuple[Tally, ...]) -> Tally:
    return Tally(*map(np.concatenate, zip(*tallies, strict=True)))


def _binned(tally: Tally, step: float) -> tuple[Tally, float]:
    """The bulk of the values in bins of this step or more. The few beyond it are kept, so as not to widen the bins."""
    values, yes, no = tally
    sample = np.sort(values[:: len(values) // 1000])
    least, greatest = np.nan_to_num(sample[[5, -6]])
    step = max(step, 2.0 ** math.frexp(max(abs(greatest - least) / _BINS, _FINEST_STEP / 2))[1])
    # The bins reach half as far again on both sides, and what lies beyond them is counted in a last one.
    first = np.floor(least / step) - _BINS // 2
    places = np.floor(values / step) - first
    beyond = np.flatnonzero(~((places >= 0) & (places <= 2 * _BINS)))
    places[beyond] = 2 * _BINS + 1
    numbers = places.astype(np.int64)
    yeses, noes = (_totals(numbers, weights)[: 2 * _BINS + 1] for weights in (yes, no))
    filled = np.flatnonzero(yeses + noes)
    bins = Tally((filled + first) * step, yeses[filled], noes[filled])
    return _joined((bins, Tally(values[beyond], yes[beyond], no[beyond]))), step
