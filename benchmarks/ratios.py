"""fitline against a peer: first that both give the same answer, then the ratio of their figures."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.harness import figure, print_table, spread

PER_SECOND = "/s"


@dataclass(frozen=True)
class Ratio:
    """Figures that were taken in pairs. More is better for a rate, and less for anything else.

    The median ratio must reach the target, or with `on_every_run` the least.
    """

    work: str
    peer: str
    unit: str
    ours: Sequence[float]
    theirs: Sequence[float]
    target: float | None = None
    on_every_run: bool = False

    def cells(self) -> list[str]:
        pairs = zip(self.ours, self.theirs, strict=True)
        ratios = [ours / theirs if self.unit == PER_SECOND else theirs / ours for ours, theirs in pairs]
        verdict = ""
        if self.target is not None:
            reached = min(ratios) if self.on_every_run else statistics.median(ratios)
            goal = f"{figure(self.target)}×{' on every run' if self.on_every_run else ''}"
            verdict = f"{goal}, {'met' if reached >= self.target else '**missed**'}"
        ours, theirs = spread(self.ours, self.unit), spread(self.theirs, self.unit)
        return [self.work, ours, self.peer, theirs, spread(ratios, "×"), verdict]


def print_ratios(title: str, ratios: Iterable[Ratio]) -> None:
    header = ["work", "fitline", "peer", "the peer's figure", "fitline is better by", "target"]
    print_table(f"{title}: median (least–greatest)", header, (ratio.cells() for ratio in ratios))


def check_same(work: str, ours: ArrayLike, theirs: ArrayLike, tolerance: float = 1e-8) -> None:
    """Stop unless two answers agree, to `tolerance` of the largest value. Timing a wrong answer would prove nothing."""
    ours, theirs = np.ravel(ours).astype(float), np.ravel(theirs).astype(float)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.nanmax(np.abs(theirs)), err_msg=work)
