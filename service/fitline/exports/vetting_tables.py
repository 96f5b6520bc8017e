"""Checks of the large tables that a model from elsewhere brings with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from fitline.errors import InvalidError, quoted
from fitline.schemas.results import Input
from fitline.tables import compute as pc
from fitline.tables.batch import MICROSECONDS_PER_DAY
from fitline.terms.label_index import LabelIndex

LAST_DAY = 2**63 // MICROSECONDS_PER_DAY


def unsound(cause: str) -> InvalidError:
    return InvalidError("invalid_model", f"The document is damaged or has been edited: {cause}. Export it again.")


def require(condition: object, cause: str) -> None:
    if not condition:
        raise unsound(cause)


class UnvettedTables:
    """A document's tables. Each is taken out as it is checked, so those that remain belong to nothing."""

    def __init__(self, tables: Mapping[str, NDArray[Any]]) -> None:
        self.remaining = dict(tables)

    def take(self, name: str, dtype: DTypeLike, *shape: int | None, finite: bool = True) -> NDArray[Any]:
        """The table of this name, type and shape, in which None stands for any length."""
        require(name in self.remaining, f"it lacks table {quoted(name)}")
        table = self.remaining.pop(name)
        suits = table.ndim == len(shape) and all(n in (None, has) for n, has in zip(shape, table.shape, strict=True))
        require(suits and table.dtype == dtype, f"table {quoted(name)} has the wrong shape or type")
        require(not finite or np.isfinite(table).all(), f"table {quoted(name)} is not finite")
        return table

    def take_labels(self, prefix: str, column: Input) -> LabelIndex:
        """The labels that `LabelIndex.stored_as` gave this prefix."""
        cause = f"the labels of {quoted(column.name)} are not distinct values of its type, in order"
        if column.type != "category":
            numbers = self.take(f"{prefix}.numbers", np.float64, None, finite=False)
            require(len(numbers), cause)
            known = numbers[:-1] if np.isnan(numbers[-1]) else numbers
            require(np.isfinite(known).all() and (known[1:] > known[:-1]).all(), cause)
            require(column.type != "boolean" or np.isin(known, (0, 1)).all(), cause)
            require(column.type != "date" or (np.abs(known) < LAST_DAY).all(), cause)
            return LabelIndex(column.type, {"numbers": numbers}, column.format)
        text = self.take(f"{prefix}.text", np.uint8, None)
        offsets = self.take(f"{prefix}.offsets", np.int64, None)
        require(len(offsets) > 1 and offsets[0] == 0 and offsets[-1] == len(text), cause)
        require((offsets[1:-1] > offsets[:-2]).all() and offsets[-1] >= offsets[-2], cause)
        n_known = len(offsets) - 1 - int(offsets[-1] == offsets[-2])
        texts = pa.Array.from_buffers(pa.large_string(), n_known, [None, pa.py_buffer(offsets), pa.py_buffer(text)])
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            raise unsound(cause) from None
        require(n_known < 2 or pc.all(pc.less(texts[:-1], texts[1:])).as_py(), cause)
        return LabelIndex(column.type, {"text": text, "offsets": offsets}, column.format)
