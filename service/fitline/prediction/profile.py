"""How a model's inputs and predictions were distributed in training: what drift is measured from."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fitline.arrays import Floats
from fitline.schemas.results import Result

# Beyond this many levels, they share bins by their codes, so that each bin has rows enough to compare.
MOST_BINS = 40
_Count = Annotated[int, Field(ge=0, le=10**9)]


class Bins(Result):
    """One column in a sample of the training rows."""

    edges: tuple[float, ...] = Field((), description="Where each bin but the first starts. Levels need none.")
    counts: tuple[_Count, ...] = Field(description="The rows without a value, and then those in each bin.")
    mean: float | None = None

    @property
    def n_bins(self) -> int:
        return len(self.counts) - 1

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if not len(self.edges) < self.n_bins <= MOST_BINS or list(self.edges) != sorted(self.edges):
            raise ValueError("its edges and counts do not make bins")
        return self


class Profile(Result):
    columns: tuple[Bins, ...] = Field(description="Each input, and then the prediction.")
    prediction_range: tuple[float, float] | None = Field(None, description="Within the sample.")


def decile_edges(ordered: Floats) -> list[tuple[float, ...]]:
    """For each row of sorted values, with any NaN last.

    A value that a tenth of them share has a bin to itself, or a rare 0 would hide among 1s.
    """
    n_present = np.count_nonzero(ordered == ordered, axis=1, keepdims=True)
    deciles = np.take_along_axis(ordered, np.arange(1, 10) * n_present // 10, axis=1)
    n_equal = (ordered[:, None] == deciles[:, :, None]).sum(axis=2, dtype=np.int32)
    is_shared = (n_equal > 1) & (10 * n_equal >= n_present) & (deciles < np.finfo(float).max)
    edges = np.hstack([deciles, np.nextafter(deciles, np.where(is_shared, np.inf, deciles))])
    return [tuple(sorted(set(row))) if count else () for row, count in zip(edges.tolist(), n_present, strict=True)]
