"""Which rows train, which validate, and which fold each is in."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from fitline.arrays import Flags, Floats, Integers
from fitline.schemas.fit import FitSpec, Validation

_ROUNDS = 6
_ALPHA_FOLDS = 5
FoldIds = tuple[int, ...]
Permutation = Callable[[Integers, int, int], Integers]


def permuted(rows: Integers, n: int, seed: int) -> Integers:
    """π(rows), for a seeded permutation π of 0..n-1 that needs no array of length n.

    It is a Feistel network on a grid of at least n places, with random tables as round functions, walked again
    wherever it lands past n (Black and Rogaway, 2002). SeedSequence's output is the same in every NumPy release.
    """
    tables = round_tables(n, seed)

    def step(places: Integers) -> Integers:
        left, right = np.array(np.divmod(places, tables.shape[1]), dtype=np.uint32)
        moved: Integers = feistel(left, right, tables)
        return moved

    places = step(rows)
    while len(outside := np.flatnonzero(places >= n)):
        places[outside] = step(places[outside])
    return places


@lru_cache(maxsize=4)
def round_tables(n: int, seed: int) -> Integers:
    """(rounds, the grid's side)."""
    side = math.isqrt(n - 1) + 1
    state = np.random.SeedSequence(seed).generate_state(_ROUNDS * side)
    return (state % side).reshape(_ROUNDS, side)


def feistel(left: Any, right: Any, tables: Integers) -> Any:
    """The place to which the network takes this row and column of the grid. They are uint32, or arrays of those."""
    side = np.uint32(tables.shape[1])
    for number in range(_ROUNDS):
        moved = left + tables[number][right]
        # Below 0 wraps around to a huge number, so this is `moved` modulo `side`.
        left, right = right, np.minimum(moved, moved - side)
    return np.int64(left) * tables.shape[1] + np.int64(right)


@dataclass(frozen=True)
class Split:
    """Gives each row a fold id. Moments are summed by fold id, so that those of any training part are a sum of them.

    parts: the request's own folds; or 2, for training and held-out rows; or 1 without validation.
    inner_folds: into how many each part is cut again, for choosing alpha. A fold id is part × inner_folds + inner fold.
    first_held_out: where the latest rows are held out, the least value of theirs in the column that orders them.
    """

    n_rows: int
    seed: int
    validation: Validation | None
    parts: int
    inner_folds: int
    first_held_out: float | None = None

    @classmethod
    def of(cls, spec: FitSpec, n_rows: int, named_folds: int = 0, first_held_out: float | None = None) -> "Split":
        validation = spec.validation
        parts = (validation.folds or named_folds or 2) if validation else 1
        chooses_alpha = spec.penalty is not None and spec.penalty.alpha == "cv"
        # With three folds or more, every training part holds at least two of them to choose alpha by.
        inner_folds = _ALPHA_FOLDS if chooses_alpha and parts < 3 else 1
        return cls(n_rows, spec.seed, validation, parts, inner_folds, first_held_out)

    @property
    def n_fold_ids(self) -> int:
        return self.parts * self.inner_folds

    @property
    def has_folds(self) -> bool:
        return self.validation is not None and bool(self.validation.folds or self.validation.fold_column)

    @property
    def n_held_out(self) -> int:
        return round(self.validation.fraction * self.n_rows) if self.validation and self.validation.fraction else 0

    @property
    def holds_out_rows(self) -> bool:
        """Whether some of the dataset's own rows only validate."""
        return bool(self.n_held_out) or self.first_held_out is not None

    def latest(self, order: Floats) -> Integers:
        """Each row's part, from its value in the column that orders the rows."""
        assert self.first_held_out is not None
        return (order >= self.first_held_out).astype(np.int16)

    def fold_ids(
        self, offset: int, count: int, named_folds: Integers | None = None, permute: Permutation = permuted
    ) -> Integers:
        """The fold ids (count,) of the rows from `offset` on. `named_folds` has their parts, where a column says."""
        drawn = _random_fold_ids(self, offset, count, permute)
        return drawn.copy() if named_folds is None else drawn + (named_folds * self.inner_folds).astype(np.int16)

    def part(self, number: int) -> FoldIds:
        return tuple(range(number * self.inner_folds, (number + 1) * self.inner_folds))

    @property
    def training(self) -> FoldIds:
        return tuple(range(self.n_fold_ids)) if self.has_folds else self.part(0)

    def trains(self, fold_ids: Integers) -> Flags:
        """Which of these ids are of training rows. Those have the lowest, and rows that do not count a negative one."""
        return (fold_ids >= 0) & (fold_ids < len(self.training))

    @property
    def held_out(self) -> FoldIds:
        return self.part(1) if self.parts > 1 and not self.has_folds else ()

    def folds(self, fold_ids: FoldIds) -> list[tuple[FoldIds, FoldIds]]:
        """(training, held out) for each fold among these ids: the request's own, where they span two or more."""
        parts = sorted({fold_id // self.inner_folds for fold_id in fold_ids})
        held_out = [self.part(part) for part in parts] if len(parts) > 1 else [(fold_id,) for fold_id in fold_ids]
        return [(tuple(fold_id for fold_id in fold_ids if fold_id not in fold), fold) for fold in held_out]


@lru_cache(maxsize=64)
def _random_fold_ids(split: Split, offset: int, count: int, permute: Permutation) -> Integers:
    """Assigns rows to folds at random. Cached, since each pass asks again and drawing costs as much as a pass."""
    fold_ids = np.zeros(count, dtype=np.int16)
    random_folds = split.validation and split.validation.folds
    if split.n_held_out or random_folds or split.inner_folds > 1:
        places = permute(np.arange(offset, offset + count), split.n_rows, split.seed)
        if random_folds:
            places, fold_ids[:] = np.divmod(places, split.parts)
        else:
            fold_ids += places < split.n_held_out
        if split.inner_folds > 1:
            fold_ids[:] = fold_ids * split.inner_folds + places % split.inner_folds
    return fold_ids
