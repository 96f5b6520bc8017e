"""Tables in memory: from each kind to Arrow, and back. Neither pandas nor Polars is imported here."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from fitline.client.deferred import batch, np, pa
from fitline.errors import InvalidError, quoted
from fitline.schemas.results import Input

Table = Any

_CACHED_VALUES = 1 << 15


def to_arrow(table: Any, columns: Sequence[str] | None = None) -> pa.Table:
    """A table in memory as Arrow. `columns` names a plain NumPy array's, which are otherwise `x1`, `x2` and so on."""
    if isinstance(table, Mapping):
        return _from_columns([(name, [value]) for name, value in table.items()] if _is_row(table) else table.items())
    if isinstance(table, list | tuple):
        return _from_rows(table)
    if isinstance(table, np.ndarray):
        return _from_numpy(table, columns)
    if _is(table, "pandas", "DataFrame"):
        return _from_pandas(table)
    if _is(table, "polars", "DataFrame"):
        return table.to_arrow()
    if hasattr(table, "__arrow_c_stream__") and getattr(table, "ndim", 2) == 2 and not _is(table, "polars", "Series"):
        return _from_stream(table)
    raise TypeError(
        f"A {type(table).__name__} is not a table. Give a data frame, an Arrow table, a NumPy array, "
        "a list of rows, a dict of columns or a path."
    )


def like(given: Any, answer: pa.Table) -> Any:
    """The answer as the kind of table that was given, or as Arrow where that was a file."""
    if isinstance(given, Mapping):
        return answer.to_pylist()[0] if _is_row(given) else answer.to_pydict()
    if isinstance(given, list | tuple):
        return answer.to_pylist()
    if isinstance(given, np.ndarray):
        values = [column.to_numpy() for column in answer.columns]
        if len(values) == 1:
            return values[0].copy()  # Arrow's own memory is read-only.
        return np.rec.fromarrays(
            values, [(name, each.dtype) for name, each in zip(answer.column_names, values, strict=True)]
        )
    if _is(given, "pandas", "DataFrame"):
        by_name = dict(zip(answer.column_names, map(_for_pandas, answer.columns), strict=True))
        return sys.modules["pandas"].DataFrame(by_name, index=given.index)
    if _is(given, "polars", "DataFrame"):
        return sys.modules["polars"].from_arrow(answer)
    return answer.combine_chunks().to_batches()[0] if isinstance(given, pa.RecordBatch) and len(answer) else answer


def _for_pandas(column: pa.ChunkedArray) -> Any:
    """Kept whole numbers stay whole beside a gap, so that long ids keep their digits."""
    if column.type == pa.float64():
        return column.to_numpy()
    return column.to_pandas(integer_object_nulls=True).array


def lacks_names(table: Any) -> bool:
    return table.dtype.names is None if _is(table, "numpy", "ndarray") else isinstance(table, list) and not table


def with_names(table: Table, inputs: Sequence[Input]) -> Table:
    """A table that lacks names gets a model's inputs in order, but `x3` is the third column, as it was in the fit."""
    if not lacks_names(table):
        return table
    names = [column.name for column in inputs]
    if isinstance(table, list):
        return _from_columns((name, []) for name in names)
    return _from_numpy(table, None if set(names) <= set(_numbered(table)) else names)


def with_named_target(table: Table, target: str | Iterable[Any]) -> tuple[Table, str]:
    """A table that holds its target, and the target as a fit takes it, from a target given as text or as values."""
    if isinstance(target, str):
        return table, target
    name = str(getattr(target, "name", None) or "y")
    return with_target(table, target, name), name


def with_target(features: Any, values: Any, name: str) -> pa.Table:
    """One table from scikit-learn's X and y. Values that were taken from a column stand in for it."""
    if (
        _is(features, "pandas", "DataFrame")
        and _is(values, "pandas", "Series")
        and not features.index.equals(values.index)
    ):
        raise InvalidError("invalid_table", "The target's index is not the table's, so their rows may not match.")
    table = to_arrow(features)
    target = _column(name, values)
    _check_length(name, target, table.num_rows)
    if str(getattr(values, "name", None)) == name and name in table.column_names:
        table = table.drop_columns(name)
    return table.append_column(name, target)


def _is(value: object, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0


def _is_row(table: Mapping[Any, Any]) -> bool:
    return bool(table) and not any(map(_is_column, table.values()))


def _from_rows(rows: Sequence[Any]) -> pa.Table:
    if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
        raise TypeError("Each row of a list must be a dict, which gives its values' column names.")
    # Arrow's own conversion would drop the columns that the first row lacks.
    names = dict.fromkeys(chain.from_iterable(rows))
    return _from_columns((name, [row.get(name) for row in rows]) for name in names)


def _from_numpy(array: Any, columns: Sequence[str] | None) -> pa.Table:
    if array.dtype.names:
        return _from_columns((name, array[name]) for name in array.dtype.names)
    matrix = array.reshape(-1, 1) if array.ndim == 1 else array
    if matrix.ndim != 2 or (columns is not None and matrix.shape[1] != len(columns)):
        wanted = "columns)" if columns is None else f"{len(columns)}), for {quoted(', '.join(columns), 200)}"
        raise InvalidError("invalid_table", f"The array has shape {array.shape}, and needs (rows, {wanted}.")
    return _from_columns(zip(columns or _numbered(matrix), _by_columns(matrix), strict=True))


def _by_columns(matrix: Any) -> Any:
    """Its transpose. Rows of numbers are turned a block at a time, since each column alone would read them all."""
    if type(matrix) is not np.ndarray or matrix.dtype.kind not in "biuf" or matrix.strides[0] == matrix.itemsize:
        return matrix.T
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    step = max(_CACHED_VALUES // max(len(columns), 1), 64)
    for start in range(0, len(matrix), step):
        columns[:, start : start + step] = matrix[start : start + step].T
    return columns


def _numbered(array: Any) -> list[str]:
    return [f"x{number}" for number in range(1, (array.shape[1] if array.ndim > 1 else 1) + 1)]


def _from_pandas(frame: Any) -> pa.Table:
    """An index that has a name goes too, marked as pandas marks it, so that it is no feature unless asked for."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = _from_columns(chain(frame.items(), ((name, frame.index.get_level_values(name)) for name in levels)))
    return table.replace_schema_metadata({"pandas": json.dumps({"index_columns": list(map(str, levels))})})


def _from_stream(source: Any) -> pa.Table:
    table = pa.table(source)
    # Every slice of a view would be sent with the whole column's text.
    fields = [each.with_type(pa.large_string()) if each.type == pa.string_view() else each for each in table.schema]
    return table.cast(pa.schema(fields, table.schema.metadata)) if pa.string_view() in table.schema.types else table


def _from_columns(columns: Iterable[tuple[Any, Any]]) -> pa.Table:
    names = []
    arrays = []
    for name, values in columns:
        names.append(str(name))
        arrays.append(_column(name, values))
        _check_length(name, arrays[-1], len(arrays[0]))
    return pa.Table.from_arrays(arrays, names)


def _check_length(name: object, column: pa.Array, n_rows: int) -> None:
    if len(column) != n_rows:
        raise InvalidError("invalid_table", f"Column {quoted(name)} has {len(column):,} values for {n_rows:,} rows.")


def _column(name: object, values: Any) -> pa.Array:
    """What Arrow has no plain type for goes as text, which the service reads as it reads a CSV file's."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if not _is_column(values) or getattr(values, "ndim", 1) != 1:
        raise InvalidError("invalid_table", f"Column {quoted(name)} needs one value for each row.")
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind in "biuf":
        values = values.to_numpy() if hasattr(values, "to_numpy") else values  # Arrow is slow to unwrap a Series.
        if dtype == np.float64 and type(values) is np.ndarray:
            return batch.as_arrow(values)  # It finds NaN in a third of the time.
    elif hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    try:
        column = pa.array(values, from_pandas=True)
        if _is_faithful(column.type, values):
            return column
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    if hasattr(values, "cat"):
        # Value by value, pandas would spell an interval otherwise in a column that has a gap.
        return pa.array(values.cat.rename_categories(str))
    return pa.array([None if _is_missing(value) else str(value) for value in values], pa.large_string())


def _is_faithful(kind: pa.DataType, values: Any) -> bool:
    if pa.types.is_temporal(kind) and getattr(values, "dtype", object) == object:  # noqa: E721
        # Arrow takes the first value's type for all: after a date, a time of day is cut off and 3 becomes a date.
        return len({type(value) for value in values if not _is_missing(value)}) == 1
    # Such as pandas' periods and intervals, whose storage says little.
    return not isinstance(kind.value_type if pa.types.is_dictionary(kind) else kind, pa.BaseExtensionType)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")
