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


def decile_edges(ordered: Floats) -> tuple[float, ...]:
    """From sorted values. One that a tenth of them share has a bin to itself, or a rare 0 would hide among 1s."""
    if not len(ordered):
        return ()
    deciles = ordered[np.arange(1, 10) * len(ordered) // 10]
    n_equal = ordered.searchsorted(deciles, "right") - ordered.searchsorted(deciles)
    shared = deciles[(n_equal > 1) & (10 * n_equal >= len(ordered)) & (deciles < np.finfo(float).max)]
    return tuple(sorted({*deciles.tolist(), *np.nextafter(shared, np.inf).tolist()}))
