"""From a request's body to the rows that a model predicts from."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.errors import InvalidError, quoted
from fitline.limits import Limits
from fitline.tables.frame import Frame, as_floats
from fitline.tables.ingest import STORED, decode
from fitline.tables.options import ReadOptions
from fitline.tables.schema import ColumnType
from fitline.tables.source import Source


class FrameReader:
    def __init__(self, columns: Mapping[str, ColumnType], limits: Limits, optional: Collection[str] = ()) -> None:
        self.columns = dict(columns)
        self._optional = optional

    def read(self, body: bytes | Path, media_type: str | None, options: ReadOptions) -> Frame:
        return self._frame(decode(body.read_bytes() if isinstance(body, Path) else body)[0])

    def frames(self, source: Source) -> Iterator[Frame]:
        names = [column.name for column in source.summary.columns if column.name in self.columns]
        for piece in source.pieces:
            for batch in piece.read(names):
                yield self._frame(pa.Table.from_batches([batch]))

    def from_columns(self, columns: Mapping[str, Any]) -> Frame:
        return self._frame(pa.table(columns))

    def _frame(self, table: pa.Table) -> Frame:
        numbers, texts = [], []
        for name, kind in self.columns.items():
            if name not in table.column_names and name not in self._optional:
                raise InvalidError("missing_column", f"The table lacks column {quoted(name)}.")
            column = table[name].combine_chunks() if name in table.column_names else pa.nulls(table.num_rows)
            if kind == "category":
                texts.append(column.cast(pa.string()))
            else:
                numbers.append(as_floats(column.cast(STORED[kind])))
        return Frame(np.ascontiguousarray(np.array(numbers).reshape(len(numbers), table.num_rows).T), texts, {})
