"""The answer for a batch of rows, and its forms as JSON and as a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.arrays import Floats
from fitline.errors import Notice
from fitline.tables import keeping
from fitline.tables.batch import as_arrow


@dataclass(slots=True)
class PredictedBatch:
    """One value per input row, NaN for a bad one. `columns` holds `predictions`, and `lower` and `upper` if asked."""

    target: str
    columns: dict[str, Floats]
    warnings: list[Notice]
    baseline: float | None = None
    contributions: Mapping[str, Floats] = field(default_factory=dict)
    kept: Mapping[str, pa.Array | list[Any]] | None = None

    def as_json(self) -> dict[str, Any]:
        """For orjson, which writes NumPy arrays, and NaN as null."""
        warnings = list(map(Notice.as_json, self.warnings))
        answer: dict[str, Any] = {"target": self.target, **self.columns, "warnings": warnings}
        if self.baseline is not None:
            answer |= {"baseline": self.baseline, "contributions": self.contributions}
        return answer

    def as_table(self, metadata: Mapping[str, str | bytes] | None = None) -> pa.Table:
        columns = {"prediction" if name == "predictions" else name: values for name, values in self.columns.items()}
        if self.baseline is not None:
            columns["baseline"] = np.full(len(columns["prediction"]), self.baseline)
            columns |= {f"contribution:{feature}": values for feature, values in self.contributions.items()}
        arrays = [as_arrow(values) for values in columns.values()]
        names = list(columns)
        if self.kept:
            arrays[:0] = map(keeping.as_array, self.kept.values())
            names[:0] = keeping.names_beside(self.kept, columns)
        return pa.Table.from_arrays(arrays, names, metadata=metadata)
