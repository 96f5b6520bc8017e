"""Every row's code in a column that may have millions of levels. No level becomes a Python object on the way."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats, Integers
from fitline.fitting.markers import Markers
from fitline.tables import compute as pc
from fitline.tables.batch import as_floats
from fitline.tables.schema import Column
from fitline.tables.source import Source
from fitline.terms.crossing import ranked
from fitline.terms.label_index import LabelIndex
from fitline.terms.levels import MISSING_LEVEL, numbers_as_arrow
from fitline.terms.variable import Variable


def label_rows(variable: Variable, column: Column, source: Source, imputes: bool) -> tuple[LabelIndex, Integers]:
    """A column's labels, the missing one among them, and its codes (rows,). In imputing, MISSING_LEVEL is that one."""
    runs = list(_runs(variable, column, source, Markers()))
    if column.type != "category":
        if found := _whole_numbers(runs):
            return LabelIndex(column.type, {"numbers": found[0]}, column.format), found[1]
        runs = list(map(numbers_as_arrow, runs))
    labels, places = _distinct(runs)
    if imputes and column.type == "category":
        labels, merged = _distinct([pc.if_else(pc.equal(labels, MISSING_LEVEL), None, labels)])
        places = merged.take(places)
    index, order = LabelIndex.sorting(
        column.type, labels if column.type == "category" else as_floats(labels), column.format
    )
    codes = np.empty(len(order), dtype=np.int32)
    codes[order] = np.arange(len(order))
    return index, codes.take(places)


def encode_rows(variable: Variable, column: Column, source: Source, index: LabelIndex, markers: Markers) -> Integers:
    """Another dataset's codes (rows,) in the same index, or MISSING or UNSEEN."""
    return np.concatenate([index.encode(run) for run in _runs(variable, column, source, markers)]).astype(np.int32)


def _runs(variable: Variable, column: Column, source: Source, markers: Markers) -> Iterator[pa.Array | Floats]:
    for partition in source.partitions:
        for batch in markers.read(partition, variable.sources):
            columns = {
                name: cells if _is_text(cells) else as_floats(cells)
                for name, cells in zip(variable.sources, batch.columns, strict=True)
            }
            values = variable.column_from(columns)
            # A validation dataset's empty column has no type of its own.
            is_untyped = isinstance(values, np.ndarray) == (column.type == "category")
            if is_untyped:
                values = pa.nulls(len(batch), pa.string()) if column.type == "category" else np.full(len(batch), np.nan)
            yield values


def _is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_dictionary(cells.type) or cells.type in (pa.string(), pa.large_string()))


def _whole_numbers(runs: list[Floats]) -> tuple[Floats, Integers] | None:
    """Ids that lie close together need no hashing, which takes several times as long."""
    least = np.min([run.min(initial=np.inf) for run in runs])
    span = np.max([run.max(initial=-np.inf) for run in runs]) - least + 1
    n_rows = sum(map(len, runs))
    if not (span < min(4 * n_rows, 2**31) and abs(least) < 2**52 and least.is_integer()):
        return None
    keys = np.empty(n_rows, dtype=np.intp)
    start = 0
    for run in runs:
        own = keys[start : start + len(run)]
        own[:] = run
        if not np.array_equal(own, run):
            return None
        own -= int(least)
        start += len(run)
    distinct, codes = ranked(keys, int(span))
    return distinct + least, codes


def _distinct(runs: list[pa.Array]) -> tuple[pa.Array, Integers]:
    """The distinct values, null among them, and each row's place in those."""
    whole = pa.chunked_array([run.cast(pa.large_string()) if run.type == pa.string() else run for run in runs])
    # Every chunk of the result has all values in its dictionary.
    coded = whole.unify_dictionaries() if pa.types.is_dictionary(whole.type) else whole.dictionary_encode()
    labels = coded.chunks[0].dictionary
    places = np.concatenate(
        [chunk.indices.cast(pa.int32()).fill_null(len(labels)).to_numpy() for chunk in coded.chunks]
    )
    return pa.concat_arrays([labels, pa.nulls(min(whole.null_count, 1), labels.type)]), places
