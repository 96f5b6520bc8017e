"""Where the latest rows begin, for `validation.last`: an exact order statistic, in passes of bounded memory."""

from functools import partial

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.engine import Engine
from fitline.errors import InvalidError, quoted
from fitline.schemas.fit import Validation
from fitline.tables.batch import as_floats
from fitline.tables.schema import Column
from fitline.tables.source import Partition, Source
from fitline.terms.levels import label

_BINS = 4096


def n_latest(share: float, by: Column, n_rows: int) -> int:
    """How many rows are held out, ties aside. Rows without a value have no place in the order."""
    n_ordered = n_rows - by.missing
    count = round(share * n_ordered)
    if count in (0, n_ordered):
        detail = f"The last {share} holds out {count} of {n_ordered} rows. Both parts need some."
        raise InvalidError("invalid_validation", detail)
    return count


def first_held_out(validation: Validation | None, data: Source, engine: Engine) -> float | None:
    """The least value of `by` that is held out, if the latest rows are."""
    if validation is None or validation.last is None:
        return None
    by = next(column for column in data.summary.columns if column.name == validation.by)
    rank = n_latest(validation.last, by, data.summary.n_rows)
    # Each pass keeps the one bin that holds the value of that rank, counted from the top.
    low, high = by.min or 0.0, by.max or 0.0
    while low < high:
        shares = np.linspace(0, 1, _BINS)
        edges = np.maximum.accumulate(low * (1 - shares) + high * shares).clip(low, high)
        bins = _Bins(edges)
        for found in engine.map(partial(_count, by.name, edges), data.partitions):
            bins.merge(found.counts, found.least, found.greatest)
        from_top = bins.counts[::-1].cumsum()[::-1]
        at = np.flatnonzero(from_top >= rank)[-1]
        rank -= from_top[at] - bins.counts[at]
        low, high = float(bins.least[at]), float(bins.greatest[at])
    if low == by.min:
        cause = f"The last {validation.last} of the rows by {quoted(by.name)} reach back to its first value"
        raise InvalidError("invalid_validation", f"{cause}, {label(by.type, low)}, so none is left to train on.")
    return low


class _Bins:
    """Of the values from each edge up to the next: their number, least and greatest. The last edge has only itself."""

    def __init__(self, edges: Floats) -> None:
        self.counts = np.zeros(len(edges), np.int64)
        self.least = np.full(len(edges), np.inf)
        self.greatest = np.full(len(edges), -np.inf)

    def merge(self, counts: Integers, least: Floats, greatest: Floats) -> None:
        self.counts += counts
        np.minimum(self.least, least, out=self.least, where=counts > 0)
        np.maximum(self.greatest, greatest, out=self.greatest, where=counts > 0)


def _count(name: str, edges: Floats, partition: Partition) -> _Bins:
    bins = _Bins(edges)
    for batch in partition.read([name]):
        values = as_floats(batch[name])
        values = np.sort(values[(values >= edges[0]) & (values <= edges[-1])])
        if len(values):
            starts = values.searchsorted(edges)
            ends = np.append(starts[1:], len(values))
            bins.merge(ends - starts, values.take(starts, mode="clip"), values[ends - 1])
    return bins
