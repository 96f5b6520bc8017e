"""A model's coefficients, as rows that data frames take."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from fitline.schemas.results import Coefficient

_SCHEMA = pa.schema((name, pa.string() if name == "term" else pa.float64()) for name in Coefficient.model_fields)


class CoefficientRow(Coefficient, Mapping[str, Any]):
    """A `Coefficient` that is also a mapping, which is how pandas learns the names of its fields."""

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]

    def __eq__(self, other: object) -> bool:
        return vars(self) == (vars(other) if isinstance(other, Coefficient) else other)


class CoefficientTable(list[CoefficientRow]):
    """One row for each term. `pandas.DataFrame` and `polars.DataFrame` convert it."""

    def to_pandas(self) -> Any:
        """A DataFrame with the terms as its index."""
        return pa.Table.from_pylist(list(map(vars, self)), _SCHEMA).to_pandas().set_index("term")
