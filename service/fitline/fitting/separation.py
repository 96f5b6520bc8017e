"""Proof that no finite estimate exists, and the refusal that names the terms (Albert and Anderson, 1984).

Some targets are limits that a mean only approaches: a count of 0, a no, a yes. The likelihood has no maximum just where
some combination of the columns moves such rows towards their limits, and leaves every other row where it is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from fitline.arrays import Flags, Floats
from fitline.errors import InvalidError, listed, quoted
from fitline.fitting.deviance import Deviance, Rows, WeightedTile
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import ONES, TARGET, Tile
from fitline.schemas.fit import PENALTY_ADVICE
from fitline.terms.design import DesignColumn

# A row is left where it is if its terms cancel to this share of their size.
_ROUNDING = 1e-10
# Ill-conditioned columns cancel as well in every row, so such moves must also be this small beside the others.
_NEGLIGIBLE = 1e-6
# Newton's step nears a separating direction as its other parts fade. It is tried without those below these shares.
_FAINT = np.array([1e-1, 1e-3, 1e-6, 1e-9, 0.0])


@dataclass
class _Extents:
    """By slot, over the rows whose target could be higher and then those whose target could be lower.

    least, greatest: (2, width), of the dense columns. counts: (2, width), the rows that fill each of the other slots.
    """

    least: Floats
    greatest: Floats
    counts: Floats

    def __iadd__(self, other: Self) -> Self:
        np.minimum(self.least, other.least, out=self.least)
        np.maximum(self.greatest, other.greatest, out=self.greatest)
        self.counts += other.counts
        return self


class SeparationSearch:
    """Looks for separation by one column or level, once, and then along each of Newton's steps that it is shown."""

    def __init__(self, deviance: Deviance, regressors: Sequence[DesignColumn]) -> None:
        self._deviance = deviance
        self._regressors = regressors
        self._sizes: Floats | None = None

    def check(self, step: Floats) -> None:
        """Raises InvalidError if it finds any."""
        deviance = self._deviance
        if self._sizes is None:
            self._sizes = self._check_single_columns()
        direction = deviance.by_slot(DoubleDouble.of(step)).high
        parts = np.abs(direction) * self._sizes
        directions = np.where(parts[:, None] > _FAINT * parts.max(), direction[:, None], 0.0)
        towards, against, n_moved = deviance.rows.sum(partial(_sum_moves, deviance.family.limits, directions))
        for found in directions.T[(against < _NEGLIGIBLE * towards) & (n_moved == 0)]:
            involved = sorted(
                (each for each in self._regressors if found[each.slot]), key=lambda each: -parts[each.slot]
            )
            names = [each.name for each in involved if each.slot != ONES] or [involved[0].name]
            raise separation(deviance.rows, f"{combination(names)} predicts the target perfectly in some or all rows")

    def _check_single_columns(self) -> Floats:
        """Returns each slot's greatest size."""
        rows = self._deviance.rows
        data = rows.passes.data
        design = data.design
        low, high = self._deviance.family.limits
        extents = rows.sum(partial(_measure_extents, (low, high), design.width))
        least, greatest = extents.least.min(axis=0), extents.greatest.max(axis=0)
        # An intercept lets the threshold lie anywhere. Without one, the search along the steps finds what there is.
        splits = (extents.greatest[0] <= extents.least[1]) | (extents.greatest[1] <= extents.least[0])
        splits &= (least < greatest) & design.intercept
        causes = []
        if names := [each.name for each in self._regressors if splits[each.slot]]:
            each_of = "each of " * (len(names) > 1)
            causes.append(f"{each_of}{listed(names, 5)} predicts the target perfectly in some or all rows")
        for limit, is_stuck in ((high, extents.counts[0] == 0), (low, extents.counts[1] == 0)):
            if names := self._levels(is_stuck & extents.counts.any(axis=0)):
                causes.append(f"the target is {limit:g} in every row of {listed(names, 5)}")
        if causes:
            raise separation(rows, ", and ".join(causes))
        return np.where(least <= greatest, np.maximum(-least, greatest), 1.0)

    def _levels(self, chosen: Flags) -> list[str]:
        """The names of these slots, where they are levels or cells of levels. Reference levels have slots too."""
        design = self._deviance.rows.passes.data.design
        return [
            ":".join(
                f"{name}[{design.levels[name].labels[code]}]"
                for name, code in zip(product.categories, codes, strict=True)
            )
            for product in design.derived
            if not product.columns
            for codes in np.argwhere(chosen[design.slots_of(product)])
        ]


def combination(names: list[str]) -> str:
    return quoted(names[0]) if len(names) == 1 else f"a combination of {listed(names, 8)}"


def separation(rows: Rows, cause: str, way_out: str = "") -> InvalidError:
    data = rows.passes.data
    where = "" if rows.fold_ids == data.split.training else " for the rows outside one fold"
    found = f"No finite estimate exists{where}, because of separation: {cause}."
    if way_out:
        return InvalidError("separation", f"{found} {way_out}")
    return InvalidError(
        "separation",
        f"{found} Leave such a feature out (does it give the answer away?), merge rare levels, as with "
        "C(column, min=10), or add a penalty.",
        advice=PENALTY_ADVICE,
    )


def _measure_extents(limits: tuple[float, float], width: int, tiles: Iterable[WeightedTile]) -> _Extents:
    extents = _Extents(np.full((2, width), np.inf), np.full((2, width), -np.inf), np.zeros((2, width)))
    for tile, _ in tiles:
        target = tile.values[TARGET]
        d = tile.n_dense
        for side, chosen in enumerate((target < limits[1], target > limits[0])):
            dense = tile.values[:d].compress(chosen, axis=1)
            np.minimum(extents.least[side, :d], dense.min(axis=1, initial=np.inf), out=extents.least[side, :d])
            np.maximum(extents.greatest[side, :d], dense.max(axis=1, initial=-np.inf), out=extents.greatest[side, :d])
            extents.counts[side] += np.bincount(tile.slots[:, chosen].ravel(), minlength=width)
    return extents


def _sum_moves(limits: tuple[float, float], directions: Floats, tiles: Iterable[WeightedTile]) -> Floats:
    """(3, directions): all moves towards rows' limits, all other moves, and how many of those are beyond rounding."""
    sums = np.zeros((3, directions.shape[1]))
    for tile, _ in tiles:
        target = tile.values[TARGET, :, None]
        moves = tile.times(directions)
        sizes = Tile(np.abs(tile.values), tile.slots).times(np.abs(directions))
        towards = np.where(target == limits[0], -moves, np.where(target == limits[1], moves, -np.abs(moves)))
        against = np.maximum(-towards, 0)
        sums += (towards + against).sum(axis=0), against.sum(axis=0), (against > _ROUNDING * sizes).sum(axis=0)
    return sums
