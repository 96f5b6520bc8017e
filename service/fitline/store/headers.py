"""A record's header: the few fields that lists show and names depend on, without its coefficients or columns.

A stored document may have megabytes. Its header is read by skipping the rest, with no object built for any of that.
"""

from typing import Any, Self

import msgspec

from fitline.modeling.model import Input, Metrics, Training
from fitline.modeling.spec import FitSpec
from fitline.store.records import DatasetRecord, ModelRecord, NamedRecord
from fitline.store.targets import Target


class _StoredRecord(msgspec.Struct):
    id: str
    created_at: str


class _Skipped(msgspec.Struct, gc=False):
    pass


class _StoredDataset(_StoredRecord):
    n_rows: int
    columns: list[_Skipped]


class _StoredInternals(msgspec.Struct):
    target: Any


class _StoredFit(msgspec.Struct):
    spec: Any
    n_rows: int
    training: Any
    metrics: Any
    internals: _StoredInternals


class _StoredModel(_StoredRecord):
    dataset_id: str | None
    model: _StoredFit


class DatasetHeader(NamedRecord):
    n_rows: int
    n_columns: int

    @classmethod
    def of(cls, record: DatasetRecord) -> Self:
        return cls(**vars(record), n_columns=len(record.columns))

    @classmethod
    def read(cls, document: str) -> Self:
        stored = msgspec.json.decode(document, type=_StoredDataset)
        return cls(**msgspec.structs.asdict(stored), n_columns=len(stored.columns))


class ModelHeader(NamedRecord):
    dataset_id: str | None
    spec: FitSpec
    n_rows: int
    training: Training
    metrics: Metrics
    target_column: Input

    @classmethod
    def of(cls, record: ModelRecord) -> Self:
        return cls(**vars(record), **vars(record.model), target_column=record.model.internals.target)

    @classmethod
    def read(cls, document: str) -> Self:
        stored = msgspec.json.decode(document, type=_StoredModel)
        fields = msgspec.structs.asdict(stored) | msgspec.structs.asdict(stored.model)
        return cls(**fields, target_column=stored.model.internals.target)

    @property
    def target(self) -> Target:
        return Target.of(self.spec.target, self.target_column)
