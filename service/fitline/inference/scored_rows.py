"""A model's dataset read again, each row beside its prediction and its part in the fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fitline.arrays import Flags, Floats
from fitline.fitting.columns import roles
from fitline.fitting.split import Split
from fitline.limits import Limits
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch
from fitline.tables.reader import BatchReader
from fitline.tables.schema import ColumnType
from fitline.tables.source import Source
from fitline.terms.weights import counted_rows

Columns = Mapping[str, Floats | pa.Array]

_LENIENT = PredictOptions(invalid="null")


@dataclass(frozen=True)
class ScoredRows:
    """One batch of consecutive rows. Arrays are (rows,).

    columns: by name, all that was read. weights: None in a table without them.
    counted: exactly the rows that count in the model's scores. held_out: which of those it was not trained on.
    """

    batch: InputBatch
    columns: Columns
    actual: Floats
    predicted: Floats
    weights: Floats | None
    counted: Flags
    held_out: Flags

    @property
    def trained(self) -> Flags:
        return self.counted & ~self.held_out


def dataset_rows(predictor: Predictor, data: Source, limits: Limits) -> Iterator[ScoredRows]:
    """Of the dataset that the model was fitted on, or of some of its partitions."""
    spec = predictor.model.spec
    split = Split.of(spec, data.summary.n_rows)
    for batch, columns in _batches(predictor, data, list(roles(spec)), limits):
        held_out = np.isin(split.fold_ids(batch.first_row, len(batch.numbers)), split.held_out)
        yield _scored(predictor, batch, columns, held_out)


def validation_rows(predictor: Predictor, validation: Source, limits: Limits) -> Iterator[ScoredRows]:
    """Of the fit's second dataset."""
    weights = predictor.model.spec.weights
    for batch, columns in _batches(predictor, validation, [weights.column] if weights else [], limits):
        yield _scored(predictor, batch, columns, np.ones(len(batch.numbers), dtype=np.bool_))


def _batches(
    predictor: Predictor, source: Source, extra: list[str], limits: Limits
) -> Iterator[tuple[InputBatch, Columns]]:
    """Batches of the inputs, the target and whichever `extra` columns the source has, with the columns by name."""
    model = predictor.model
    types: dict[str, ColumnType] = {column.name: column.type for column in (*model.inputs, model.internals.target)}
    types |= {c.name: c.type for c in source.summary.columns if c.name in extra and c.name not in types}
    numeric = [name for name, kind in types.items() if kind != "category"]
    textual = [name for name, kind in types.items() if kind == "category"]
    for batch in BatchReader(types, limits, formats=model.formats()).batches(source):
        yield batch, dict(zip((*numeric, *textual), (*batch.numbers.T, *batch.texts), strict=True))


def _scored(predictor: Predictor, batch: InputBatch, columns: Columns, held_out: Flags) -> ScoredRows:
    spec = predictor.model.spec
    target = predictor.linear.design.target
    actual = target.from_sources(columns)
    predicted = predictor.predict(batch, _LENIENT, scoring=True).columns["predictions"]
    weights = columns.get(spec.weights.column) if spec.weights else None
    gaps = {name: _missing(columns[name]) for name in roles(spec).keys() & columns.keys()}
    gaps[target.column] = ~np.isfinite(actual - predicted)
    counted, _ = counted_rows(len(actual), weights, gaps)
    return ScoredRows(batch, columns, actual, predicted, weights, counted, held_out & counted)


def _missing(column: Floats | pa.Array) -> Flags:
    return np.isnan(column) if isinstance(column, np.ndarray) else np.asarray(pa.array(column).is_null())
