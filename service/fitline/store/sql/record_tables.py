"""The statements that records of every kind share. They are built once, since building costs more than running."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, bindparam, func, select

from fitline.store.names import Kind, is_reference, not_found
from fitline.store.paging import RecordPage, page_of, read_cursor
from fitline.store.records import NamedRecord, Record
from fitline.store.sql.schema import names

R = TypeVar("R", bound=Record)
N = TypeVar("N", bound=NamedRecord)
H = TypeVar("H", bound=NamedRecord)
T = TypeVar("T")

StoredRow = Row[*tuple[Any, ...]]

_BATCH = 500
# A document may have megabytes, and a driver holds all that a statement returns.
_DOCUMENTS_AT_ONCE = 26


def batches(references: Collection[str]) -> Iterator[list[str]]:
    """Databases bound the number of parameters in a statement."""
    listed = [sendable(reference) for reference in references]
    return (listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH))


def sendable(reference: str) -> str:
    """Drivers refuse some text, such as NUL. What cannot be an id or a name is sent as text that finds nothing."""
    return reference if is_reference(reference) else ""


class RecordTable(Generic[R]):
    def __init__(self, kind: Kind, table: Table, record_type: type[R]) -> None:
        self.kind = kind
        self.table = table
        self._record_type = record_type
        self.all = self._select()
        self._one = self.all.where(table.c.id == self.meant(bindparam("reference")))
        self._insert = table.insert()

    def _select(self) -> Select[*tuple[Any, ...]]:
        return select(self.table.c.position, self.table.c.document)

    def meant(self, reference: ColumnElement[str]) -> ColumnElement[str]:
        """The id that a reference means."""
        return reference

    def record(self, row: StoredRow) -> R:
        return self._record_type.model_validate_json(row.document)

    def add(self, connection: Connection, record: R, position: int, **columns: object) -> None:
        document = record.model_dump_json(exclude={"names"})
        connection.execute(self._insert, {"position": position, "id": record.id, "document": document, **columns})

    def row(self, connection: Connection, reference: str) -> StoredRow:
        row = connection.execute(self._one, {"reference": sendable(reference)}).first()
        if row is None:
            raise not_found(self.kind, reference)
        return row

    def find(self, connection: Connection, reference: str) -> tuple[int, R]:
        """The record and its position."""
        row = self.row(connection, reference)
        return row.position, self.record(row)

    def get(self, connection: Connection, reference: str) -> R:
        return self.find(connection, reference)[1]

    def page(
        self,
        connection: Connection,
        read: Callable[[StoredRow], T],
        limit: int,
        cursor: str | None,
        *wanted: ColumnElement[bool],
    ) -> RecordPage[T]:
        position = self.table.c.position
        older = self.all.where(position < bindparam("below", type_=position.type), *wanted).order_by(position.desc())
        below = read_cursor(self.kind, cursor)
        found: list[tuple[int, T]] = []
        while count := min(limit + 1 - len(found), _DOCUMENTS_AT_ONCE):
            items = [(row.position, read(row)) for row in connection.execute(older.limit(count), {"below": below})]
            found += items
            if len(items) < count:
                break
            below = items[-1][0]
        return page_of(self.kind, found, limit)


class NamedRecordTable(RecordTable[N], Generic[N, H]):
    """A record, its names and the name that led to it are read in one statement, so they always agree."""

    def __init__(self, kind: Kind, table: Table, record_type: type[N], read_header: Callable[[str], H]) -> None:
        super().__init__(kind, table, record_type)
        self._read_header = read_header
        self._take = names.delete().where(names.c.kind == kind, names.c.name == bindparam("taken"))

    def _select(self) -> Select[*tuple[Any, ...]]:
        held = select(func.aggregate_strings(names.c.name, " ")).where(names.c.holder == self.table.c.id)
        return super()._select().add_columns(held.scalar_subquery().label("names"))

    def meant(self, reference: ColumnElement[str]) -> ColumnElement[str]:
        holder = select(names.c.holder).where(names.c.kind == self.kind, names.c.name == reference)
        return func.coalesce(holder.scalar_subquery(), reference)

    def record(self, row: StoredRow) -> N:
        return _with_names(super().record(row), row)

    def header(self, row: StoredRow) -> H:
        return _with_names(self._read_header(row.document), row)

    def give(self, connection: Connection, name: str, holder: str, asked_at: int, given_at: int) -> None:
        self.take(connection, name)
        row = {"kind": self.kind, "name": name, "holder": holder, "asked_at": asked_at, "given_at": given_at}
        connection.execute(names.insert(), row)

    def take(self, connection: Connection, name: str) -> None:
        connection.execute(self._take, {"taken": name})

    def remove(self, connection: Connection, record_id: str) -> None:
        connection.execute(names.delete().where(names.c.holder == record_id))
        connection.execute(self.table.delete().where(self.table.c.id == record_id))


def _with_names(record: N, row: StoredRow) -> N:
    return record.named(row.names.split(" ")) if row.names else record
