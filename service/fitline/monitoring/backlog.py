"""The rows that predictions have left to be counted. Adding one costs a copy of its numbers, and no object stays."""

from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from fitline.limits import MIB
from fitline.store.served import ServedModel
from fitline.tables.batch import InputBatch

# What the models of one process may leave between two rounds. Past it, rows are sampled, which bounds the counting.
_ROUND_BYTES = 24 * MIB
# However much others have left, a model keeps this many rows, as long as all of them together stay under the bound.
_LEAST_ROWS = 64
_MOST_BYTES = 64 * MIB
# A text becomes a Python object, which costs about as much time and memory as this many bytes of numbers.
_TEXT_BYTES = 96
# Past this many single rows of one kind in a round, or bytes of its batches, one row in so many is kept: a prime, to
# avoid any cycle in them. Whenever those fill as many bytes, they are thinned again.
_FLOOD = 4_000
_FLOOD_BYTES = 2 * MIB
_THINNING = 17

# A model, the id or name by which it was called, and whether the request was refused.
RequestKind = tuple[ServedModel, str, bool]


class WaitingRows:
    """The rows of one kind of request. `n_kept` of its `n_rows` are here, and stand for them all."""

    __slots__ = (
        "is_refused",
        "key",
        "n_kept",
        "n_numbers",
        "n_offered",
        "n_rows",
        "n_singles",
        "numbers",
        "reference",
        "row_bytes",
        "served",
        "size",
        "texts",
    )

    def __init__(self, key: Hashable, kind: RequestKind) -> None:
        self.key = key
        self.served, self.reference, self.is_refused = kind
        inputs = self.served.model.inputs
        self.texts: list[list[str | None]] = [[] for column in inputs if column.type == "category"]
        self.numbers = bytearray()
        self.n_numbers = len(inputs) - len(self.texts)
        self.row_bytes = 8 * (self.n_numbers + 1) + _TEXT_BYTES * len(self.texts)
        self.n_rows = self.n_kept = self.n_singles = self.n_offered = self.size = 0

    def batch(self) -> InputBatch:
        return InputBatch(np.frombuffer(self.numbers).reshape(self.n_kept, self.n_numbers), self.texts, {})


class Backlog:
    """For the event loop alone."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, WaitingRows] = {}
        self._size = 0

    def add(self, kind: RequestKind, batch: InputBatch, n_rows: int, body_bytes: int) -> None:
        """`batch` has a request's `n_rows`, or a sample of them. `body_bytes` bounds what their texts take."""
        if n_rows == 1 and (rows := self._waiting.get(kind)):
            rows.n_singles = n_singles = rows.n_singles + 1
            if n_singles > _FLOOD:
                rows.n_rows += 1
                if (n_singles - _FLOOD) % _THINNING:
                    return
                # This row stands for those that were passed over.
                n_rows = _THINNING
                body_bytes *= n_rows
                rows.n_rows -= n_rows
        n_kept, width = batch.numbers.shape
        if not n_kept:
            return
        # A sampled row stands for more than one, so it waits only with rows that stand for as many.
        key: Hashable = kind if n_kept == n_rows else (kind, n_rows)
        rows = self._waiting.get(key) or self._waiting.setdefault(key, WaitingRows(key, kind))
        if rows.size > _FLOOD_BYTES:
            rows, batch = self._thinned(rows, kind, batch)
            n_kept = len(batch.numbers)
        rows.n_rows += n_rows
        numbers = batch.numbers
        row_bytes = rows.row_bytes + body_bytes // n_rows if rows.texts else rows.row_bytes
        size = n_kept * row_bytes
        if self._size + size > _ROUND_BYTES:
            least = _LEAST_ROWS - rows.n_kept if self._size + _LEAST_ROWS * row_bytes < _MOST_BYTES else 0
            n_kept = min(max((_ROUND_BYTES - self._size) // row_bytes, least), n_kept)
            if n_kept <= 0:
                return
            batch = batch.sampled(n_kept)
            numbers = batch.numbers
            size = n_kept * row_bytes
        # A weight may follow the inputs.
        rows.numbers += (numbers if width == rows.n_numbers else numbers[:, : rows.n_numbers]).tobytes()
        if rows.texts:
            for kept, texts in zip(rows.texts, batch.texts, strict=False):
                kept += texts.to_pylist() if isinstance(texts, pa.Array) else texts
        rows.n_kept += n_kept
        rows.size += size
        self._size += size

    def _thinned(self, rows: WaitingRows, kind: RequestKind, batch: InputBatch) -> tuple[WaitingRows, InputBatch]:
        """Where a flood's rows wait, and this batch's share of them. The stride runs on from one batch to the next."""
        full = rows.key
        step = 1
        while rows.size > _FLOOD_BYTES:
            step *= _THINNING
            key = full, "thinned", step
            rows = self._waiting.get(key) or self._waiting.setdefault(key, WaitingRows(key, kind))
        taken = slice(-rows.n_offered % step, None, step)
        rows.n_offered += len(batch.numbers)
        return rows, InputBatch(batch.numbers[taken], [column[taken] for column in batch.texts], {})

    def waiting(self) -> list[WaitingRows]:
        """Those that have waited longest come first."""
        return list(self._waiting.values())

    def remove(self, rows: WaitingRows) -> None:
        del self._waiting[rows.key]
        self._size -= rows.size
