"""The client's methods for datasets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, Unpack

from fitline.client import tables
from fitline.client.bodies import ARROW, body_of
from fitline.client.connection import Reference, segment
from fitline.client.deferred import pa
from fitline.client.methods.base import ClientBase
from fitline.client.options import (
    Read,
    SyntheticKeywords,
    read_query,
)
from fitline.client.tables import Table
from fitline.schemas.resources import Dataset, DatasetItem, Page


class DatasetMethods(ClientBase):
    def upload(
        self,
        table: Table,
        name: str | None = None,
        *,
        columns: Sequence[str] | None = None,
        read: Read = None,
        if_name_free: bool = False,
        idempotency_key: str | None = None,
    ) -> Dataset:
        """Store a table. `columns` names those of a NumPy array, which are otherwise `x1`, `x2` and so on.

        A `name` in use moves to the new dataset, unless `if_name_free` makes that a ConflictError.
        """
        if columns is not None:
            if not tables.lacks_names(table):
                raise TypeError("`columns` is for a NumPy array. This table has names of its own.")
            table = tables.to_arrow(table, list(columns))
        dataset = self._upload(table, name, read, idempotency_key, if_name_free)
        self._warn(dataset.warnings)
        return dataset

    def append(
        self, dataset: Reference, table: Table, *, read: Read = None, idempotency_key: str | None = None
    ) -> Dataset:
        """A new dataset of this one's rows and then the table's. If `dataset` is a name, that moves to the new one."""
        if tables.lacks_names(table):
            table = tables.to_arrow(table, [column.name for column in self.dataset(dataset).columns])
        path = f"/datasets/{segment(dataset)}/rows"
        response = self._service.store(path, read_query(read), *body_of(table), idempotency_key)
        self._warn((appended := self._service.read(Dataset, response)).warnings)
        return appended

    def synthetic(
        self, kind: Literal["linear", "polynomial"], name: str | None = None, **options: Unpack[SyntheticKeywords]
    ) -> Dataset:
        """Have the service draw a table from a known model, whose coefficients are its `truth`."""
        return self._service.read(Dataset, self._store("/datasets/synthetic", {"kind": kind, "name": name, **options}))

    def register(self, uri: str, name: str | None = None, *, read: Read = None, if_name_free: bool = False) -> Dataset:
        """Use Parquet files where they lie. `uri` is a path or URL as the service sees it, under its data roots."""
        response = self._store(
            "/datasets/external", {"uri": uri, "name": name, "if_name_free": if_name_free}, read_query(read)
        )
        self._warn((dataset := self._service.read(Dataset, response)).warnings)
        return dataset

    def dataset(self, dataset: Reference) -> Dataset:
        return self._service.get(Dataset, f"/datasets/{segment(dataset)}")

    def datasets(self, *, limit: int | None = None) -> Iterator[DatasetItem]:
        return self._list(Page[DatasetItem], "/datasets", limit)

    def rows(self, dataset: Reference, offset: int = 0, limit: int = 100) -> pa.Table:
        path = f"/datasets/{segment(dataset)}/rows"
        query = {"offset": offset, "limit": limit}
        return pa.ipc.open_stream(self._service.send("GET", path, query, headers={"Accept": ARROW}).content).read_all()

    def delete_dataset(self, dataset: Reference) -> None:
        self._delete_dataset(dataset)
