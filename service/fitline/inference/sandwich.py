"""What the passes behind every robust covariance share: each row's score, in the basis that whitens the design."""

from dataclasses import dataclass

from fitline.arrays import Floats, Integers
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.regression.families.base import Family, Working
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.linalg.tile import Tile


@dataclass(frozen=True)
class Sandwich:
    """What a pass needs to sum the middle of a sandwich covariance. Factors are by slot.

    whitens_rows: each row is whitened before it is summed, instead of the sum after. repeats: weights are frequencies.
    """

    family: Family
    residual: DoubleDouble
    whitener: DoubleDouble
    whitens_rows: bool
    repeats: bool

    @property
    def width(self) -> int:
        return len(self.whitener.high.T if self.whitens_rows else self.whitener.high)

    def rows(self, tile: Tile) -> Tile:
        return Tile.of_rows(tile.times(self.whitener)) if self.whitens_rows else Tile(tile.values, tile.slots)

    def working(self, tiler: Tiler, block: RowBlock, rows: Integers, tile: Tile) -> Working:
        return self.family.working(tiler.fitted_rows(block, rows, tile, self.residual))

    def whitened(self, sums: Floats) -> Floats:
        """Sums of `rows`, one to a row, in the whitened basis."""
        return sums if self.whitens_rows else sums @ self.whitener.high

    def whitened_rows(self, tile: Tile) -> Floats:
        """(rows, k), in double-double only where the design needs it."""
        return tile.times(self.whitener if self.whitens_rows else self.whitener.high)
