"""The few rows of the greatest leverage and of the greatest Cook's distance, which merge across blocks."""

import heapq
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fitline.arrays import Floats
from fitline.fitting.blocks import RowBlock
from fitline.schemas.results import Influence, finite

_ROWS_LISTED = 10


@dataclass(frozen=True)
class InfluentialRows:
    candidates: frozenset[Influence] = frozenset()

    @classmethod
    def of(cls, block: RowBlock, residuals: Floats, leverage: Floats, distances: Floats) -> Self:
        """Arrays are (the block's rows,), with NaN where a row has no such value."""
        return cls(
            frozenset(
                Influence(
                    row=block.dataset_row(row),
                    residual=finite(residuals[row]),
                    leverage=min(leverage[row], 1.0),
                    cooks_distance=finite(distances[row]),
                )
                for row in {*_largest(leverage), *_largest(distances)}
            )
        )

    def __add__(self, other: Self) -> "InfluentialRows":
        both = InfluentialRows(self.candidates | other.candidates)
        return InfluentialRows(frozenset([*both.greatest("leverage"), *both.greatest("cooks_distance")]))

    def greatest(self, measure: Literal["leverage", "cooks_distance"]) -> list[Influence]:
        measured = (row for row in self.candidates if getattr(row, measure) is not None)
        return heapq.nlargest(_ROWS_LISTED, measured, key=lambda row: (getattr(row, measure), -row.row))


def _largest(values: Floats) -> list[int]:
    rows = np.argpartition(-values, min(_ROWS_LISTED, len(values)) - 1)[:_ROWS_LISTED]
    return [int(row) for row in rows if not np.isnan(values[row])]
