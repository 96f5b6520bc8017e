"""A small table, the means to write it in many forms, and to see what was made of it."""

import csv
import datetime
import io
from dataclasses import dataclass
from pathlib import Path

import openpyxl
import pyarrow as pa
from pyarrow import parquet

from fitline.tables.ingest import Ingested

NAMES = ["price", "area", "rooms", "lot", "city", "sold", "garage"]
ROWS = [
    [312450.5, 131.25, 4, 8120, "Tromsø", datetime.date(2024, 1, 19), True],
    [198300.75, 77.5, 2, 1450, "Málaga", datetime.date(2023, 11, 3), False],
    [1254000.25, None, 7, 12600, "São Paulo", datetime.date(2024, 6, 28), True],
    [405120.0, 168.75, 5, -2310, "Tromsø", datetime.date(2022, 2, 7), False],
    [267890.1, 102.0, 3, 5075, "Málaga", datetime.date(2023, 8, 14), False],
    [356700.4, 149.5, 4, 3990, "Köln", datetime.date(2024, 3, 5), True],
]
COLUMNS = {name: [row[at] for row in ROWS] for at, name in enumerate(NAMES)}
EXPECTED = COLUMNS | {"sold": [day.isoformat() for day in COLUMNS["sold"]]}
TYPES = dict(zip(NAMES, ["number"] * 4 + ["category", "date", "boolean"], strict=True))


@dataclass
class Upload:
    result: Ingested
    values: dict[str, list]
    path: Path

    def __getitem__(self, name):
        return next(column for column in self.result.columns if column.name == name)

    @property
    def warnings(self):
        return [warning.code for warning in self.result.warnings]


def text(*, number=str, date=str, boolean=lambda truth: str(truth).lower(), blank="", **dialect):
    """The table as CSV, with each type of cell spelt as asked."""

    def spell(cell):
        spelling = {bool: boolean, datetime.date: date, str: str}.get(type(cell), number)
        return blank if cell is None else spelling(cell)

    sink = io.StringIO()
    csv.writer(sink, **{"lineterminator": "\n", **dialect}).writerows([NAMES, *(map(spell, row) for row in ROWS)])
    return sink.getvalue()


def each_line(change, source=None):
    """The CSV with `change(number, line)` applied to each line; the header's number is 0."""
    return "".join(change(number, line) + "\n" for number, line in enumerate((source or text()).splitlines()))


def column(*cells, separator=";"):
    """A table whose column `v` holds these cells."""
    return f"n{separator}v\n" + "".join(f"{number}{separator}{cell}\n" for number, cell in enumerate(cells))


def xlsx(edit=lambda workbook: None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(workbook)
    sink = io.BytesIO()
    workbook.save(sink)
    return sink.getvalue()


def as_parquet(table, **options):
    sink = io.BytesIO()
    parquet.write_table(pa.table(table), sink, **options)
    return sink.getvalue()


def as_arrow(table, new=pa.ipc.new_stream, max_chunksize=None, **options):
    table, sink = pa.table(table), io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize)
    return sink.getvalue()
