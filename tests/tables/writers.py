"""Columns as pandas, polars, DuckDB and PyArrow write them, each with the type and the values that it means."""

import datetime
import io
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.tables.helpers import as_arrow, as_parquet

DAYS = pd.to_datetime(["2024-01-05 13:08:07", "1969-07-21 02:56:00", None])
KEY = "550e8400-e29b-41d4-a716-446655440000"
FAR = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1), None]


class Written(NamedTuple):
    """A table of the one column `v`, in each format that can hold it."""

    bodies: dict[str, bytes]
    kind: str
    values: list


def by_pandas(values):
    table = pa.Table.from_pandas(pd.DataFrame({"v": values}))
    return {"parquet": as_parquet(table), "arrow": as_arrow(table)}


def by_pyarrow(values):
    return {"parquet": as_parquet({"v": values}), "arrow": as_arrow({"v": values})}


def by_polars(values, dtype=None):
    frame, sink = pl.DataFrame({"v": pl.Series(values, dtype=dtype)}), io.BytesIO()
    frame.write_parquet(sink)
    return {"parquet": sink.getvalue(), "arrow": frame.write_ipc_stream(None).getvalue()}


def by_duckdb(*values):
    """Its second version of Parquet has delta encodings, and its lossless Arrow has extension types."""
    query = f"select unnest([{', '.join(values)}, null]) v"
    bodies = {f"parquet {version}": duckdb_parquet(query, f"parquet_version {version}") for version in ("v1", "v2")}
    for is_lossless in (False, True):
        with duckdb.connect(config={"arrow_lossless_conversion": is_lossless}) as database:
            bodies[f"arrow {is_lossless=}"] = as_arrow(database.sql(query))
    return bodies


def duckdb_parquet(query, options):
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"copy ({query}) to '{folder}/v' (format parquet, {options})")
        return Path(folder, "v").read_bytes()


def encoded(values, **options):
    return {"parquet": as_parquet({"v": values}, **options)}


def iso(moments):
    return [None if pd.isna(each) else f"{each.isoformat()}Z".removesuffix("T00:00:00Z") for each in moments]


def periods(frequency):
    values = DAYS.to_period(frequency)
    return Written(by_pandas(values), "date", iso(values.start_time))


def intervals():
    spans = [f"interval '{span}'" for span in ("3 days 2 hours", "14 months", "1500 milliseconds")]
    return Written(
        by_duckdb(*spans), "number", [*duckdb.sql(f"select epoch({'), epoch('.join(spans)})").fetchall()[0], None]
    )


def delta_text(encoding, values):
    return Written(encoded(values, use_dictionary=False, column_encoding=encoding), "category", ["ab", "ac", None])


TEXTS = pa.array(["ab", "ac", None])
# Each is made when a test asks for it.
WRITTEN = {
    **{
        f"period {frequency}": lambda frequency=frequency: periods(frequency)
        for frequency in ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ns"]
    },
    "category of integers": lambda: Written(by_pandas(pd.Categorical([6, 8, None])), "category", ["6", "8", None]),
    "category of floats": lambda: Written(by_pandas(pd.Categorical([6.0, 8.5])), "category", ["6", "8.5"]),
    "category of booleans": lambda: Written(by_pandas(pd.Categorical([True, False])), "category", ["true", "false"]),
    "category of dates": lambda: Written(by_pandas(pd.Categorical(DAYS)), "category", iso(DAYS)),
    "pandas interval": lambda: Written(
        by_pandas(pd.arrays.IntervalArray.from_tuples([(0, 1.5), None], closed="left")),
        "category",
        ["[0.0, 1.5)", None],
    ),
    "pandas time": lambda: Written(by_pandas([datetime.time(13, 8, 0, 500_000), None]), "number", [47_280.5, None]),
    "pandas uuid": lambda: Written(by_pandas([None, uuid.UUID(KEY)]), "category", [None, KEY]),
    "polars time": lambda: Written(by_polars([datetime.time(13, 8), None]), "number", [47_280, None]),
    "polars enum": lambda: Written(by_polars(["2", None], pl.Enum(["1", "2"])), "category", ["2", None]),
    "polars decimal": lambda: Written(by_polars([Decimal("1.234")]), "number", [1.234]),
    "duckdb uuid": lambda: Written(
        by_duckdb(f"uuid '{KEY}'", f"uuid '{uuid.UUID(int=0)}'"), "category", [KEY, str(uuid.UUID(int=0)), None]
    ),
    "duckdb interval": intervals,
    "duckdb hugeint": lambda: Written(by_duckdb("12::hugeint", "-5"), "number", [12, -5, None]),
    "duckdb boolean": lambda: Written(by_duckdb("true", "false"), "boolean", [True, False, None]),
    "duckdb text": lambda: Written(by_duckdb("'ab'", "'ac'"), "category", ["ab", "ac", None]),
    "time in seconds": lambda: Written(by_pyarrow(pa.array([5, None], pa.time32("s"))), "number", [5, None]),
    "digits as bytes": lambda: Written(by_pyarrow([b"10115", b"20095"]), "category", ["10115", "20095"]),
    "int96": lambda: Written(
        encoded(FAR, use_deprecated_int96_timestamps=True, store_schema=False),
        "date",
        ["9999-12-31", "0001-01-01", None],
    ),
    "delta text": lambda: delta_text("DELTA_BYTE_ARRAY", TEXTS),
    "delta length text": lambda: delta_text("DELTA_LENGTH_BYTE_ARRAY", TEXTS),
    "delta category": lambda: delta_text("DELTA_BYTE_ARRAY", TEXTS.dictionary_encode()),
}
