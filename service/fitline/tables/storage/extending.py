"""A stored column's summary once further rows follow it, found without reading all of its rows."""

from collections.abc import Sequence

import pyarrow as pa

from fitline.tables import compute as pc
from fitline.tables.schema import Column
from fitline.tables.storage.distinct import DistinctCounter
from fitline.tables.storage.reading import STORED_TYPES

# Of a column that has no dictionary, only the latest rows are searched for a value, which bounds an append's time.
_SEARCHED_ROWS = 1 << 18


def known_values(files: Sequence[Sequence[pa.RecordBatch]], column: Column) -> pa.Array:
    """The distinct values of a category or an id: those in its dictionaries, and those of its latest other rows."""
    runs = []
    n_searched = 0
    for batches in reversed(files):
        if pa.types.is_dictionary(batches[-1][column.name].type):
            runs.append(batches[-1][column.name].dictionary)
            continue
        for batch in reversed(batches):
            if n_searched < _SEARCHED_ROWS and batch[column.name].null_count < batch.num_rows:
                runs.append(batch[column.name])
                n_searched += batch.num_rows
    return pa.chunked_array(runs[::-1], STORED_TYPES[column.type]).unique().drop_null()


def count_new_values(batches: Sequence[pa.RecordBatch], name: str, known: pa.Array) -> int:
    counter = DistinctCounter()
    # Each look-up hashes all known values anew, so it takes at least twice as many rows.
    step = 1 + 2 * len(known) // max(batch.num_rows for batch in batches)
    for start in range(0, len(batches), step):
        runs = [batch[name].cast(known.type) for batch in batches[start : start + step]]
        values = pa.chunked_array(runs).unique().drop_null()
        new = values.filter(pc.invert(pc.is_in(values, known)))
        counter.add(new, len(new))
    return counter.count()


def extended(column: Column, n_rows: int, later: Column, n_later: int, n_new_values: int) -> Column:
    """The summary of a column of `n_rows`, and then of the `later` rows, which have values that it has not."""
    missing = column.missing + later.missing
    if later.missing == n_later:
        return column.model_copy(update={"missing": missing})
    if column.missing == n_rows:
        return later.model_copy(update={"missing": missing})
    changes: dict[str, object] = {
        "missing": missing,
        "distinct": None if column.distinct is None or later.distinct is None else column.distinct + n_new_values,
        "rounded": column.rounded or later.rounded,
        "problem": column.problem or later.problem,
        "cause": column.cause if column.problem else later.cause,
        "remedies": column.remedies or later.remedies,
    }
    if column.min is not None and column.max is not None and column.mean is not None:
        assert later.min is not None
        assert later.max is not None
        assert later.mean is not None
        least = min(column.min, later.min)
        greatest = max(column.max, later.max)
        share = (n_later - later.missing) / (n_rows + n_later - missing)
        mean = (1 - share) * column.mean + share * later.mean
        changes |= {"min": least, "max": greatest, "mean": min(max(mean, least), greatest)}
    return column.model_copy(update=changes)
