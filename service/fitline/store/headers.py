"""A record's header: the few fields that lists show and names depend on, without its coefficients or columns.

A stored document may have megabytes. Its header is read by skipping the rest, with no object built for any of that.
"""

from typing import Any, Self

import msgspec

from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Input, Metrics, Training
from fitline.store.records import DatasetRecord, ModelRecord, NamedRecord
from fitline.store.targets import Target
from fitline.terms.bases import Polynomial
from fitline.terms.format1 import terms_from_text


class _StoredRecord(msgspec.Struct):
    id: str
    created_at: str


class _Skipped(msgspec.Struct, gc=False):
    pass


class _StoredStamp(msgspec.Struct, gc=False):
    size: int


class _StoredSegment(msgspec.Struct, gc=False):
    stamp: _StoredStamp


class _StoredDataset(_StoredRecord):
    n_rows: int
    columns: list[_Skipped]
    stamp: _StoredStamp
    earlier: list[_StoredSegment] = []


class _StoredTerms(msgspec.Struct):
    target: Any


class _StoredInternals(msgspec.Struct):
    target: Any
    terms: _StoredTerms | None = None


class _StoredFit(msgspec.Struct):
    spec: Any
    n_rows: int | None
    training: Any
    metrics: Any
    internals: _StoredInternals


class _StoredModel(_StoredRecord):
    dataset_id: str | None
    model: _StoredFit
    tags: dict[str, str] = {}


class DatasetHeader(NamedRecord):
    n_rows: int
    n_columns: int
    bytes: int

    @classmethod
    def of(cls, record: DatasetRecord) -> Self:
        return cls(**vars(record), n_columns=len(record.columns), bytes=record.n_bytes)

    @classmethod
    def read(cls, document: str) -> Self:
        stored = msgspec.json.decode(document, type=_StoredDataset)
        size = stored.stamp.size + sum(segment.stamp.size for segment in stored.earlier)
        return cls(**msgspec.structs.asdict(stored), n_columns=len(stored.columns), bytes=size)


class ModelHeader(NamedRecord):
    dataset_id: str | None
    tags: dict[str, str]
    spec: FitSpec
    n_rows: int | None
    training: Training | None
    metrics: Metrics
    target_column: Input
    target_basis: Polynomial | None

    @classmethod
    def of(cls, record: ModelRecord) -> Self:
        internals = record.model.internals
        basis = internals.terms and internals.terms.target
        return cls(**vars(record), **vars(record.model), target_column=internals.target, target_basis=basis)

    @classmethod
    def read(cls, document: str) -> Self:
        stored = msgspec.json.decode(document, type=_StoredModel)
        fields = msgspec.structs.asdict(stored) | msgspec.structs.asdict(stored.model)
        internals = stored.model.internals
        return cls(**fields, target_column=internals.target, target_basis=internals.terms and internals.terms.target)

    @property
    def target(self) -> Target:
        column = self.target_column
        basis = self.target_basis or terms_from_text(self.spec.target, (), {column.name: column.type}).target
        return Target.of(basis.variable, column)
