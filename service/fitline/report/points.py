"""The rows that a model was trained and validated on, each beside its prediction."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.arrays import Flags, Floats, Integers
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

# One array per field, all of one length: `row`, `held_out`, `actual`, `predicted`, `residual`, `weight` (NaN in a
# table without weights) and, for a model of one input, `x`: its value, or its level's position.
Points = dict[str, NDArray[np.float64]]
Columns = Mapping[str, Floats | pa.Array]

_LENIENT = PredictOptions(invalid="null")


def read_points(predictor: Predictor, data: Source, validation: Source | None, limits: Limits) -> Iterator[Points]:
    """Batch by batch, exactly the rows that count in the model's scores."""
    spec = predictor.model.spec
    split = Split.of(spec, data.summary.n_rows)
    for batch, columns in _batches(predictor, data, list(roles(spec)), limits):
        held_out = np.isin(split.fold_ids(batch.first_row, len(batch.numbers)), split.held_out)
        yield _points(predictor, batch, columns, held_out)
    if validation:
        for batch, columns in _batches(predictor, validation, [spec.weights.column] if spec.weights else [], limits):
            yield _points(predictor, batch, columns, np.ones(len(batch.numbers), dtype=np.bool_))


def select(points: Points, rows: Flags | NDArray[np.intp]) -> Points:
    return {field: values[rows] for field, values in points.items()}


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


def _points(predictor: Predictor, batch: InputBatch, columns: Columns, held_out: Flags) -> Points:
    model = predictor.model
    linear = predictor.linear
    weights = model.spec.weights
    actual = linear.design.target.values(columns[linear.design.target.column])
    predicted = predictor.predict(batch, _LENIENT, scoring=True).columns["predictions"]
    points = {
        "row": np.arange(len(actual), dtype=np.float64) + batch.first_row,
        "held_out": held_out.astype(np.float64),
        "actual": actual,
        "predicted": predicted,
        "residual": actual - predicted,
        "weight": columns[weights.column] if weights and weights.column in columns else np.full(len(actual), np.nan),
    }
    if len(model.inputs) == 1:
        name = model.inputs[0].name
        levels = linear.design.levels.get(name)
        points["x"] = columns[name] if levels is None else _positions(levels.encode(columns[name]))

    gaps = {name: _missing(columns[name]) for name in roles(model.spec).keys() & columns.keys()}
    gaps[linear.design.target.column] = ~np.isfinite(points["residual"])
    counted, _ = counted_rows(len(actual), points["weight"], gaps)
    return select(points, counted)


def _positions(codes: Integers) -> Floats:
    """An unseen level has no place on the axis."""
    return np.where(codes < 0, np.nan, codes)


def _missing(column: Floats | pa.Array) -> Flags:
    return np.isnan(column) if isinstance(column, np.ndarray) else np.asarray(pa.array(column).is_null())
