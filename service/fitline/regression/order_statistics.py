"""Quantiles of values that may each stand for several observations."""

from collections.abc import Sequence

import numpy as np

from fitline.arrays import Floats


def quantiles(values: Floats, shares: Sequence[float], repeats: Floats | None) -> Floats:
    """As R's and NumPy's default quantiles, of each value repeated so many times. Reorders `values`."""
    n = len(values) if repeats is None else repeats.sum()
    places = np.multiply(shares, n - 1)
    ranks = np.floor(places)
    if repeats is None:
        # Selecting one rank at a time is several times as fast as asking NumPy for two at once.
        pairs = []
        for rank in ranks.astype(int):
            values.partition(rank)
            pairs.append([values[rank], values[min(rank + 1, len(values) - 1) :].min()])
        below, above = np.transpose(pairs)
    else:
        order = np.argsort(values)
        found = np.searchsorted(repeats[order].cumsum(), [ranks, ranks + 1], side="right")
        below, above = values[order.take(found, mode="clip")]
    result: Floats = below + (places - ranks) * (above - below)
    return result


def typical_size(values: Floats) -> float:
    """The median magnitude of some of the values that are not 0, which a few wild ones do not move. 1 if all are 0."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes[:: len(sizes) // 1000 + 1])) if len(sizes) else 1.0
