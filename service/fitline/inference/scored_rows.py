"""A model's dataset read again, each row beside its prediction and its part in the fit."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats, Integers
from fitline.engine import Threads
from fitline.fitting.columns import ordered_by, roles
from fitline.fitting.latest import first_held_out
from fitline.fitting.split import Split
from fitline.fitting.where import select_rows
from fitline.limits import Limits
from fitline.prediction.groups.models import GroupRows
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch
from fitline.tables.reader import BatchReader
from fitline.tables.schema import ColumnType
from fitline.tables.selection import row_numbers
from fitline.tables.source import Partition, Source
from fitline.terms.weights import counted_rows

Columns = Mapping[str, Floats | pa.Array]

_LENIENT = PredictOptions(invalid="null")


@dataclass(frozen=True)
class ScoredRows:
    """One batch of rows. Arrays are (rows,).

    numbers: their numbers in the dataset, which skip those that the fit's `where` leaves out.
    columns: by name, all that was read. weights: None in a table without them.
    counted: exactly the rows that count in the model's scores. held_out: which of those it was not trained on.
    """

    batch: InputBatch
    numbers: Integers
    columns: Columns
    actual: Floats
    predicted: Floats
    weights: Floats | None
    counted: Flags
    held_out: Flags

    @property
    def trained(self) -> Flags:
        return self.counted & ~self.held_out

    def only(self, chosen: Flags) -> "ScoredRows":
        """The same batch, in which no other rows count."""
        return replace(self, counted=self.counted & chosen, held_out=self.held_out & chosen)


class DatasetRows:
    """The whole dataset that the model was fitted on, since which rows it took may depend on all of them.

    Where the model is one group's, only the rows `among` that group count. Threads may each read a partition.
    """

    def __init__(self, predictor: Predictor, data: Source, limits: Limits, among: GroupRows | None = None) -> None:
        spec = predictor.model.spec
        self._predictor = predictor
        self._limits = limits
        self._among = among
        self._by = ordered_by(spec)
        self._extra = [*roles(spec), *self._by, *([among.column] if among else [])]
        self._data = data = select_rows(predictor.model.terms().where, data, Threads(), self._by)
        first = first_held_out(spec.validation, data, Threads())
        self._split = Split.of(spec, data.summary.n_rows, first_held_out=first)
        self.partitions = data.partitions

    def of(self, partitions: Sequence[Partition]) -> Iterator[ScoredRows]:
        split = self._split
        for partition in partitions:
            source = Source(self._data.summary, [partition])
            for batch, columns in _batches(self._predictor, source, self._extra, self._limits):
                parts = split.latest(columns[self._by[0]]) if self._by else None
                held_out = np.isin(split.fold_ids(batch.first_row, len(batch.numbers), parts), split.held_out)
                rows = _scored(self._predictor, batch, columns, held_out, self._extra)
                if among := self._among:
                    rows = rows.only(among.levels.encode(columns[among.column]) == 0)
                yield replace(rows, numbers=row_numbers(partition, rows.numbers))

    def skipping(self, skip: int) -> Iterator[ScoredRows]:
        """The first `skip` rows that would count do not."""
        model = self._predictor.model
        partitions = self.partitions
        if skip and model.rows_dropped == 0 and not (model.spec.weights or self._among):
            # Every row counts, so those that are skipped need not be read.
            partitions = partitions_from(self._data, skip)
            skip -= partitions[0].offset
        for rows in self.of(partitions):
            yield rows.only(rows.counted.cumsum() > skip) if skip else rows
            skip = max(skip - int(np.count_nonzero(rows.counted)), 0)


def dataset_rows(predictor: Predictor, data: Source, limits: Limits) -> Iterator[ScoredRows]:
    """All of `DatasetRows`, of which nothing is read until the first are asked for."""
    yield from DatasetRows(predictor, data, limits).skipping(0)


def partitions_from(data: Source, row: int) -> Sequence[Partition]:
    """From the one that holds this row, or else the last."""
    return data.partitions[bisect_right(data.partitions, row, key=lambda partition: partition.offset) - 1 :]


def validation_rows(predictor: Predictor, validation: Source, limits: Limits) -> Iterator[ScoredRows]:
    """Of the fit's second dataset."""
    weights = predictor.model.spec.weights
    extra = [weights.column] if weights else []
    for batch, columns in _batches(predictor, validation, extra, limits):
        yield _scored(predictor, batch, columns, np.ones(len(batch.numbers), dtype=np.bool_), extra)


def _batches(
    predictor: Predictor, source: Source, extra: list[str], limits: Limits
) -> Iterator[tuple[InputBatch, Columns]]:
    """Batches of the inputs, the target and whichever `extra` columns the source has, with the columns by name."""
    model = predictor.model
    types: dict[str, ColumnType] = {column.name: column.type for column in (*model.inputs, *model.target_columns)}
    types |= {c.name: c.type for c in source.summary.columns if c.name in extra and c.name not in types}
    numeric = [name for name, kind in types.items() if kind != "category"]
    textual = [name for name, kind in types.items() if kind == "category"]
    for batch in BatchReader(types, limits, formats=model.formats()).batches(source):
        yield batch, dict(zip((*numeric, *textual), (*batch.numbers.T, *batch.texts), strict=True))


def _scored(
    predictor: Predictor, batch: InputBatch, columns: Columns, held_out: Flags, required: list[str]
) -> ScoredRows:
    spec = predictor.model.spec
    target = predictor.linear.design.target
    actual = target.from_sources(columns)
    predicted = predictor.predict(batch, _LENIENT, scoring=True).columns["predictions"]
    weights = columns.get(spec.weights.column) if spec.weights else None
    gaps = {name: _missing(columns[name]) for name in (*required, *target.sources) if name in columns}
    gaps[target.column] = ~np.isfinite(actual - predicted)
    counted, _ = counted_rows(len(actual), weights, gaps)
    numbers = np.arange(len(actual)) + batch.first_row
    return ScoredRows(batch, numbers, columns, actual, predicted, weights, counted, held_out & counted)


def _missing(column: Floats | pa.Array) -> Flags:
    return np.isnan(column) if isinstance(column, np.ndarray) else np.asarray(pa.array(column).is_null())
