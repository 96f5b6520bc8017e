"""A model's coefficients, as rows that data frames take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fitline.schemas.results import Coefficient

_SCHEMA = pa.schema((name, pa.string() if name == "term" else pa.float64()) for name in Coefficient.model_fields)


@dataclass(frozen=True, eq=False)
class CoefficientTable:
    """One `Coefficient` for each term. `pandas.DataFrame`, `polars.DataFrame` and `pyarrow.table` convert it."""

    rows: list[Coefficient]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Coefficient]:
        return iter(self.rows)

    def __getitem__(self, index: int) -> Coefficient:
        return self.rows[index]

    def __eq__(self, other: object) -> bool:
        return self.rows == (other.rows if isinstance(other, CoefficientTable) else other)

    def __repr__(self) -> str:
        return repr(self.rows)

    def to_pandas(self) -> Any:
        """A DataFrame with the terms as its index."""
        return self._arrow().to_pandas().set_index("term")

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._arrow().__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[np.object_]:
        """The rows as dicts, which is how pandas' constructor learns the columns' names."""
        rows = [{name: np.nan if value is None else value for name, value in row} for row in self.rows]
        return np.array(rows, dtype=object)

    def _arrow(self) -> pa.Table:
        return pa.Table.from_pylist(list(map(vars, self.rows)), _SCHEMA)
