"""The middle of a sandwich covariance for clusters one way, or two ways as in Cameron, Gelbach and Miller (2011)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Threads
from fitline.errors import InvalidError, Notice, quoted
from fitline.fitting.blocks import RowBlock, Tiler
from fitline.fitting.estimators import TrainingPart
from fitline.fitting.passes import PassRunner
from fitline.inference.sandwich import Sandwich
from fitline.regression.linalg import kernels
from fitline.regression.linalg.tile import Tile
from fitline.regression.solvers.effects.level_table import LevelTable

# Gives each row of a block the number of its cluster, or ALONE for a row that is a cluster by itself.
Numbering = Callable[[RowBlock], Integers]
ALONE = -1
# As a share of the greatest variance. A negative one that is smaller is the rounding of a variance of 0.
_ROUNDING = 1e-10
# From this many clusters on, rows of up to so many values are added straight to the clusters' sums.
_MANY_CLUSTERS = 5_000
_NARROW = 64


def cluster_meat(
    passes: PassRunner, part: TrainingPart, sandwich: Sandwich, columns: Sequence[str]
) -> tuple[Floats, int]:
    """The whitened sum (k, k) before any correction, and the number of clusters: of two ways, the smaller.

    Two ways, it is the sum of each way's, less that of the cells where they cross, which both have counted.
    """
    sizes = [passes.data.n_codes(column) for column in columns]
    meats = []
    counts = []
    for column, size in zip(columns, sizes, strict=True):
        meat, count = _meat(passes, part, sandwich, partial(_codes, column), size)
        if count < 2:
            raise InvalidError(
                "one_cluster",
                f"Column {quoted(column)} puts every training row in one cluster, and clustered errors need two or "
                "more. Use another column, or HC1.",
            )
        meats.append(meat)
        counts.append(count)
    if len(columns) == 2:
        cells = _Cells(columns[0], columns[1], sizes[1])
        numbering, n_cells = _cell_numbering(passes, part, cells, sizes[0] * sizes[1], sandwich.width)
        meats.append(-_meat(passes, part, sandwich, numbering, n_cells)[0])
    return np.sum(meats, axis=0), min(counts)


def without_negative_variances(meat: Floats, whitener: Floats) -> tuple[Floats, list[Notice]]:
    """A two-way sum is a difference, and may give some combination of coefficients a negative variance.

    As in fixest, the negative eigenvalues of the coefficients' covariance Wᵀ·meat·W are then set to 0. `whitener` is
    that W, (k, k), in the data's units.
    """
    variances = np.linalg.eigvalsh(meat)
    if variances[0] >= -_ROUNDING * abs(variances[-1]):
        return meat, []
    whitener = whitener / np.abs(whitener).max()
    variances, directions = np.linalg.eigh(whitener.T @ meat @ whitener)
    lacking = np.linalg.solve(whitener.T, directions * np.sqrt(np.maximum(-variances, 0)))
    message = (
        "Clustering two ways gave some combinations of the coefficients a negative variance, which was set to 0. "
        "The usual causes are few clusters, and a feature with a level for each cluster."
    )
    return meat + lacking @ lacking.T, [Notice(code="covariance_adjusted", message=message)]


@dataclass(frozen=True)
class _Cells:
    """The crossings of two columns' clusters. The second column has `n_second` levels."""

    first: str
    second: str
    n_second: int

    def keys(self, block: RowBlock) -> Integers:
        return block.codes[self.first].astype(np.int64) * self.n_second + block.codes[self.second]

    def training_keys(self, tiler: Tiler, blocks: Iterable[RowBlock]) -> list[Integers]:
        return [self.keys(block)[tiler.groups.take(block.fold_ids) == 0] for block in blocks]

    def numbers_among(self, shared: Integers, block: RowBlock) -> Integers:
        """A `Numbering`, given the sorted keys of the cells that hold several rows."""
        if not len(shared):
            return np.full(len(block), ALONE)
        keys = self.keys(block)
        places = np.searchsorted(shared, keys)
        return np.where(shared.take(places, mode="clip") == keys, places, ALONE)


def _cell_numbering(
    passes: PassRunner, part: TrainingPart, cells: _Cells, n_cells: int, width: int
) -> tuple[Numbering, int]:
    """A numbering of the cells, and how many it numbers.

    In a panel of one row a cell, sums for all would be as large as the design. So unless the rows far outnumber the
    cells, only those that hold several rows get a number.
    """
    n_rows = passes.data.stats.n_rows(part.fold_ids)
    if n_cells * width <= 2 * n_rows:
        return cells.keys, n_cells
    passes.data.plan.check_memory(16 * n_rows, "Crossing the two ways of clustering", "Cluster by one column.")
    keys = np.concatenate(passes.run(cells.training_keys, [part.fold_ids], part.fills))
    keys.sort()
    shared = np.unique(keys[1:][keys[1:] == keys[:-1]])
    return partial(cells.numbers_among, shared), len(shared)


def _codes(column: str, block: RowBlock) -> Integers:
    return block.codes[column]


def _meat(
    passes: PassRunner, part: TrainingPart, sandwich: Sandwich, numbering: Numbering, n_clusters: int
) -> tuple[Floats, int]:
    """The whitened products of each cluster's sum of w·r·x with itself, and how many numbered clusters had rows."""
    passes.data.plan.check_memory(
        16 * n_clusters * sandwich.width, "The clusters' sums", "Use fewer features or clusters."
    )
    by_rows = n_clusters >= _MANY_CLUSTERS and sandwich.width <= _NARROW and isinstance(passes.engine, Threads)
    sums, alone = (_sums_by_rows if by_rows else _sums_by_blocks)(passes, part, sandwich, numbering, n_clusters)
    sums = sandwich.whitened(sums)
    return sums.T @ sums + alone, len(sums)


def _sums_by_blocks(
    passes: PassRunner, part: TrainingPart, sandwich: Sandwich, numbering: Numbering, n_clusters: int
) -> tuple[Floats, Floats | float]:
    """The sums of the clusters that have rows, and the whitened products of the rows that are alone."""
    sums = np.zeros((n_clusters, sandwich.width))
    is_present = np.zeros(n_clusters, dtype=np.bool_)
    alone: Floats | float = 0.0
    task = partial(_sum_by_cluster, sandwich, numbering)
    for parts, products in passes.results(task, [part.fold_ids], part.fills, passes.engine):
        alone += products
        for clusters, added in parts:
            sums[clusters] += added
            is_present[clusters] = True
    return sums[is_present], alone


def _sums_by_rows(
    passes: PassRunner, part: TrainingPart, sandwich: Sandwich, numbering: Numbering, n_clusters: int
) -> tuple[Floats, Floats | float]:
    """The same, where a block has about as many clusters as rows, so that summing it first would save nothing."""
    # Place 0 takes the rows that are alone, and is thrown away.
    sums = LevelTable(n_clusters + 1, sandwich.width)
    is_present = np.zeros(n_clusters + 1, dtype=np.bool_)
    alone: Floats | float = 0.0
    for tiles in passes.results(
        partial(_scored_tiles, sandwich, numbering), [part.fold_ids], part.fills, passes.engine
    ):
        for places, values, scores, products in tiles:
            sums.add_rows(values, scores, places[None])
            is_present[places] = True
            alone += products
    is_present[0] = False
    return sums.rows(is_present), alone


def _scored_tiles(
    sandwich: Sandwich, numbering: Numbering, tiler: Tiler, blocks: Iterable[RowBlock]
) -> Sequence[tuple[Integers, Floats, Floats, Floats | float]]:
    """For each tile: its rows' places, values (width, rows) and scores, and the products of those that are alone."""
    tiles = []
    for block in blocks:
        places = (numbering(block) - ALONE).astype(np.int32, copy=False)
        for _, rows, tile in tiler.tiles(block):
            scores = sandwich.working(tiler, block, rows, tile).scores
            own = places.take(rows)
            tiles.append((own, sandwich.rows(tile).dense(sandwich.width), scores, _alone(sandwich, tile, scores, own)))
    return tiles


def _alone(sandwich: Sandwich, tile: Tile, scores: Floats, places: Integers) -> Floats | float:
    """The whitened products of the rows whose place is 0."""
    if places.all():
        return 0.0
    rows = sandwich.whitened_rows(tile) * (scores * (places == 0))[:, None]
    products: Floats = rows.T.dot(rows)
    return products


def _sum_by_cluster(
    sandwich: Sandwich, numbering: Numbering, tiler: Tiler, blocks: Iterable[RowBlock]
) -> tuple[list[tuple[Integers, Floats]], Floats | float]:
    """Each block's clusters with their sums, and the whitened products of the rows that are alone."""
    parts: list[tuple[Integers, Floats]] = []
    products: Floats | float = 0.0
    for block in blocks:
        # Place 0 takes the rows that are alone, and is thrown away.
        numbers = numbering(block) - ALONE
        clusters = np.flatnonzero(np.bincount(numbers[tiler.groups.take(block.fold_ids) == 0])[1:])
        places = np.zeros(numbers.max(initial=0) + 1, dtype=np.int64)
        places[clusters + 1] = np.arange(1, len(clusters) + 1)
        sums = np.zeros((len(clusters) + 1, sandwich.width))
        for _, rows, tile in tiler.tiles(block):
            scores = sandwich.working(tiler, block, rows, tile).scores
            own = places[numbers[rows]]
            if own.any():
                basis = sandwich.rows(tile)
                kernels.add_by_group(basis.values, basis.slots, scores, own, sums)
            products += _alone(sandwich, tile, scores, own)
        parts.append((clusters, sums[1:]))
    return parts, products
