"""From chunks of raw cells to the numbers and levels that a model takes."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.errors import quoted
from fitline.tables import compute as pc
from fitline.tables.batch import InputBatch, as_floats
from fitline.tables.formats.raw import Chunk
from fitline.tables.parsing.cells import (
    Missing,
    MixedColumn,
    ParsedColumn,
    RawColumn,
    UniformColumn,
    read_cells,
    read_labels,
)
from fitline.tables.parsing.parser import ColumnParser
from fitline.tables.sniffing.messages import why_unreadable
from fitline.tables.sniffing.sniffer import TypeSniffer

# Of a column's unreadable cells in one chunk, this many are explained one by one.
_MAX_CAUSES = 100


def input_batch(sniffer: TypeSniffer, chunks: Sequence[Chunk], parsers: Mapping[str, ColumnParser]) -> InputBatch:
    """Consecutive chunks that the sniffer has given. A column without a parser is absent, and so all missing."""
    table = sniffer.table
    columns = table.request.columns or {}
    numeric = [name for name, kind in columns.items() if kind != "category"]
    numbers = np.empty((sum(map(len, chunks)), len(numeric)), order="F" if table.request.by_column else "C")
    texts: dict[str, list[pa.Array]] = {name: [] for name, kind in columns.items() if kind == "category"}
    unreadable: dict[int, str] = {}
    for chunk, start in zip(chunks, accumulate(map(len, chunks), initial=0), strict=False):
        causes: dict[int, str] = {}
        for name, floats in zip(numeric, numbers[start : start + len(chunk)].T, strict=True):
            is_absent = name not in parsers
            floats[:] = (
                np.nan if is_absent else _numbers(sniffer.cells(chunk, name), parsers[name], name, chunk, causes)
            )
        for name, runs in texts.items():
            column = chunk.columns[name] if name in parsers else pa.nulls(len(chunk), pa.string())
            runs.append(_levels(column, sniffer.missing(name), name, chunk, causes))
        unreadable |= {start + row: causes[row] for row in sorted(causes)}
    batch = InputBatch(numbers, [_joined(runs) for runs in texts.values()], unreadable)
    batch.kept = {name: _joined([chunk.as_sent(name) for chunk in chunks]) for name in table.kept}
    if chunks and chunks[0].unit == "line":
        batch.lines = np.concatenate([_as_array(chunk.numbers) for chunk in chunks])
    elif chunks:
        batch.first_row = int(chunks[0].numbers[0])
    return batch


def _joined(runs: Sequence[RawColumn]) -> pa.Array | list[Any]:
    if not runs:
        return pa.nulls(0, pa.string())
    if isinstance(runs[0], pa.Array):
        return runs[0] if len(runs) == 1 else pa.concat_arrays(runs)
    return list(chain.from_iterable(runs))


def _numbers(
    cells: ParsedColumn, parser: ColumnParser, name: str, chunk: Chunk, causes: dict[int, str]
) -> NDArray[np.float64]:
    """A number, boolean or date column as floats, of shape (rows,). Adds to `causes` why some cannot be read."""
    if isinstance(cells, UniformColumn):
        if cells.way & parser.way and not parser.refuses(cells.form):
            return as_floats(parser.convert(cells))
        cells = cells.as_mixed(parser.kind)
    return np.where(_refused(cells, parser, name, chunk, causes), np.nan, as_floats(parser.convert(cells)))


def _levels(column: RawColumn, missing: Missing, name: str, chunk: Chunk, causes: dict[int, str]) -> pa.Array:
    is_nested = pa.types.is_nested(column.type) if isinstance(column, pa.Array) else {list, dict} & {*map(type, column)}
    if is_nested and isinstance(cells := read_cells(column, missing), MixedColumn):
        column = pc.if_else(_refused(cells, ColumnParser("category"), name, chunk, causes), None, cells.source)
    return read_labels(column, missing)


def _refused(
    cells: MixedColumn, parser: ColumnParser, name: str, chunk: Chunk, causes: dict[int, str]
) -> NDArray[np.bool_]:
    """Which rows cannot be read. Adds why to `causes`, for those that have no cause yet."""
    form_of = cells.form_of[cells.codes]
    refused: NDArray[np.bool_] = np.array([parser.refuses(form) for form in cells.forms])[form_of]
    as_before = f"Column {quoted(name)} has a value that cannot be read, as in earlier rows."
    for count, row in enumerate(np.flatnonzero(refused).tolist()):
        if count < _MAX_CAUSES:
            example = f"{chunk.place(row)} has {quoted(cells.text(row))}"
            why = why_unreadable(name, parser, cells.forms[form_of[row]], example)
            causes.setdefault(row, why.cause or why.message)
        else:
            causes.setdefault(row, as_before)
    return refused


def _as_array(numbers: range | NDArray[np.int64]) -> NDArray[np.int64]:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
