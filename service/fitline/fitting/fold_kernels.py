"""Compiled loops over a block's fold ids. Each stands for many short NumPy calls, between which threads would queue."""

from itertools import pairwise

import numpy as np

from fitline.arrays import Integers
from fitline.fitting.split import feistel, round_tables
from fitline.regression.compiling import compiled
from fitline.regression.linalg.kernels import helper

# Up to this many, looking for each one's rows beats counting all at once.
_FEW_FOLDS = 16

helper(feistel)


def permuted_quickly(rows: Integers, n: int, seed: int) -> Integers:
    """As `split.permuted`, for consecutive rows. That one cannot be compiled, since the server uses it too."""
    places = np.empty(len(rows), np.int64)
    _walk(rows[0], n, round_tables(n, seed), places)
    return places


@compiled
def _walk(first: int, n: int, tables: Integers, places: Integers) -> None:
    side = tables.shape[1]
    left, right = divmod(first, side)
    for at in range(len(places)):
        place = feistel(np.uint32(left), np.uint32(right), tables)
        while place >= n:
            place = feistel(np.uint32(place // side), np.uint32(place % side), tables)
        places[at] = place
        left, right = (left, right + 1) if right + 1 < side else (left + 1, 0)


def fold_sizes(fold_ids: Integers, n_fold_ids: int) -> Integers:
    """How many rows have each id. Those of -1 are left out."""
    if n_fold_ids > _FEW_FOLDS:
        return np.bincount(fold_ids + 1, minlength=n_fold_ids + 1)[1:]
    return np.array([np.count_nonzero(fold_ids == fold_id) for fold_id in range(n_fold_ids)])


def rows_by_group(fold_ids: Integers, groups: Integers, first: int) -> list[Integers]:
    """Each group's ascending rows, counted from `first`. `groups` maps fold ids, and last -1, to groups or -1."""
    ends = np.zeros(groups.max() + 2, np.int64)
    rows = np.empty(len(fold_ids), np.int64)
    _counting_sort(fold_ids, groups, first, ends, rows)
    return [rows[start:end] for start, end in pairwise(ends.tolist())]


@compiled
def _counting_sort(fold_ids: Integers, groups: Integers, first: int, ends: Integers, rows: Integers) -> None:
    for fold_id in fold_ids:
        ends[groups[fold_id] + 1] += 1
    start = 0
    for group in range(len(ends)):
        ends[group], start = start, start + ends[group]
    for row in range(len(fold_ids)):
        group = groups[fold_ids[row]] + 1
        rows[ends[group]] = first + row
        ends[group] += 1
