"""Where a model's rows come from: a request's body or a stored dataset. Either is read piece by piece."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from fitline.execution import cost
from fitline.execution.cost import Budget, Cost
from fitline.limits import Limits
from fitline.store.files import DatasetFile
from fitline.tables.batch import InputBatch
from fitline.tables.formats import is_packed
from fitline.tables.formats.arriving import ArrivingFile
from fitline.tables.formats.body import Content
from fitline.tables.options import ReadOptions
from fitline.tables.pieces import Take, read_ahead
from fitline.tables.reader import BatchReader

T = TypeVar("T")


class BodyRows(msgspec.Struct, gc=False):
    body: Content
    content_type: str | None
    options: ReadOptions
    limits: Limits

    def cost(self, n_inputs: int) -> Cost:
        return cost.UNKNOWN if isinstance(self.body, ArrivingFile) else cost.of_body(self.body)

    def read(self, reader: BatchReader, budget: Budget, take: Take[T], keep: Sequence[str] = ()) -> T:
        if not keep and (batch := self._read_quickly(reader, budget)) is not None:
            return take(iter([batch]))
        self._claim_unpacking(budget)
        with budget.reading(self.limits) as lowered:
            return reader.within(lowered).read_pieces(self.body, self.content_type, self.options, take, keep)

    def read_whole(self, reader: BatchReader, budget: Budget) -> InputBatch:
        if (batch := self._read_quickly(reader, budget)) is not None:
            return batch
        self._claim_unpacking(budget)
        with budget.reading(self.limits) as lowered:
            return reader.within(lowered).read(self.body, self.content_type, self.options)

    def _read_quickly(self, reader: BatchReader, budget: Budget) -> InputBatch | None:
        """Only the quick reader's work is bounded by the body's size."""
        if isinstance(self.body, bytes):
            budget.claim(len(self.body) // cost.BYTES_PER_CELL, self.body[:1])
        return reader.read_quickly(self.body, self.content_type, self.options)

    def _claim_unpacking(self, budget: Budget) -> None:
        """The key for predicting is the lesser one, so what it sends is not unpacked in the server's own process."""
        if isinstance(self.body, bytes):
            budget.claim(len(self.body) // cost.BYTES_PER_CELL, isolated=is_packed(self.body))


class DatasetRows(msgspec.Struct, gc=False):
    file: DatasetFile

    def cost(self, n_inputs: int) -> Cost:
        return cost.of_table(self.file.record.n_rows, n_inputs, is_external=self.file.is_external)

    def read(self, reader: BatchReader, budget: Budget, take: Take[T], keep: Sequence[str] = ()) -> T:
        batches = reader.batches(self.file.source(), keep)
        return read_ahead(batches, take) if budget.is_isolated else take(batches)


Rows = BodyRows | DatasetRows
