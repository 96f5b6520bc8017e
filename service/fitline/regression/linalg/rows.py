"""A design matrix that is known by its products, for solvers that keep a few numbers for each row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import lapack

from fitline.arrays import Floats, Integers
from fitline.regression.linalg.moments import GramAccumulator
from fitline.regression.linalg.tile import Tile, runs_to_join

T = TypeVar("T")
# Consecutive tiles, each with the places of its rows among all the rows.
Run = Iterator[tuple[slice, Tile]]


class TileSource(Protocol):
    def __call__(self, task: Callable[[Run], T], /) -> Iterator[T]:
        """One pass: the task's result for each run of tiles, in order. Tasks may run at once, in this process."""


@dataclass(frozen=True)
class RowMatrix:
    """X, of n rows and k independent columns, with a target (n,) and positive weights (n,). Each product is one pass.

    columns: (k,), the slots of X among the `width` slots of its tiles. n_values: the numbers in a tile for each row.
    on_progress: is called between the runs of a pass, and may raise to stop it.
    """

    source: TileSource
    columns: Integers
    width: int
    n_values: int
    target: Floats
    weights: Floats
    on_progress: Callable[[], None]

    def __len__(self) -> int:
        return len(self.target)

    def by_row(self, compute: Callable[[Tile], Floats]) -> Floats:
        values = np.empty(len(self))

        def fill(run: Run) -> None:
            for rows, tile in run:
                values[rows] = compute(tile)

        for _ in self.source(fill):
            pass
        return values

    def by_slot(self, factor: Floats) -> Floats:
        """A factor for `Tile.times`, from one (k,) or (k, q) over the columns."""
        slotted = np.zeros((self.width, *factor.shape[1:]))
        slotted[self.columns] = factor
        return slotted

    def times(self, coefficients: Floats) -> Floats:
        """X·b: (n,)."""
        factor = self.by_slot(coefficients)
        return self.by_row(lambda tile: tile.times(factor))

    def residuals(self, coefficients: Floats) -> Floats:
        predictions = self.times(coefficients)
        return np.subtract(self.target, predictions, out=predictions)

    def sums(self, values: Floats) -> Floats:
        """Xᵀ·v: (k,)."""

        def add(run: Run) -> Floats:
            return sum((tile.weighted_sums(values[rows], self.width) for rows, tile in run), np.zeros(self.width))

        return sum(self.source(add), np.zeros(self.width))[self.columns]

    def normal_equations(self, weights: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Xᵀ·diag(w)·X (k, k) and Xᵀ·v (k,)."""

        def add(run: Run) -> tuple[GramAccumulator, Floats]:
            products = GramAccumulator(1, self.width)
            sums = np.zeros(self.width)
            for rows, tile in run:
                products.add(0, tile, weights[rows])
                sums += tile.weighted_sums(values[rows], self.width)
            return products, sums

        results = self.source(add)
        products, sums = next(results)
        for more_products, more_sums in results:
            products += more_products
            sums += more_sums
        return products.total([0], self.columns).high, sums[self.columns]

    def subset(self, chosen: Integers, weights: Floats, most_values: int) -> Self:
        """Some ascending rows, with new weights. They are `held` if they are few enough."""

        def among(run: Run) -> Run:
            for rows, tile in run:
                first, last = np.searchsorted(chosen, [rows.start, rows.stop])
                if last > first:
                    yield slice(first, last), tile.take(chosen[first:last] - rows.start)

        def source(task: Callable[[Run], T]) -> Iterator[T]:
            return self.source(lambda run: task(among(run)))

        rows = replace(self, source=source, target=self.target[chosen], weights=weights)
        return rows.held(most_values)

    def dense(self, chosen: Integers) -> Floats:
        """A few ascending rows, written out: (rows, k)."""
        some = self.subset(chosen, self.weights[chosen], most_values=0)
        return np.vstack([tile.expanded(self.width)[:, self.columns] for run in some.source(list) for _, tile in run])

    def held(self, most_values: int) -> Self:
        """The same rows, read once and then kept in memory, unless that would take over `most_values` numbers."""
        if len(self) * self.n_values > most_values:
            return self
        tiles = [tile for run in self.source(list) for _, tile in run]
        # In place and from the end, so that no row is held twice for long.
        for run in reversed(runs_to_join(tiles)):
            tiles[run] = [Tile.joined(tiles[run])]

        def reporting() -> Run:
            start = 0
            for number, tile in enumerate(tiles, 1):
                yield slice(start, start := start + tile.values.shape[1]), tile
                if not number % 8:
                    self.on_progress()

        return replace(self, source=lambda task: iter([task(reporting())]))

    def with_row(self, values: Floats, target: float, weight: float) -> Self:
        """With one more row (k,) at the end."""
        added = slice(len(self), len(self) + 1), Tile.of_rows(self.by_slot(values)[None])

        def source(task: Callable[[Run], T]) -> Iterator[T]:
            yield from self.source(task)
            yield task(iter([added]))

        return replace(
            self, source=source, target=np.append(self.target, target), weights=np.append(self.weights, weight)
        )


def cholesky_solver(products: Floats) -> Callable[[Floats], Floats]:
    """Solves systems of these cross-products. A direction that they leave open, but for rounding, hardly moves."""
    diagonal = products.diagonal()
    ridge = np.where(diagonal > 0, diagonal * 1e-15, 1.0)
    for _ in range(16):
        factor, failed = lapack.dpotrf(products + np.diag(ridge))
        if not failed:
            break
        ridge *= 10
    return lambda sums: lapack.dpotrs(factor, sums)[0]
