"""Parquet, Arrow, xlsx and JSON keep the meaning of their types."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from fitline.limits import Limits
from fitline.tables.batch import as_floats
from fitline.tables.formats.parquet_reader import ParquetReader
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader
from fitline.tables.storage.reading import read_rows
from tests.api.helpers import ok
from tests.tables.helpers import as_arrow, as_parquet, xlsx
from tests.tables.writers import DAYS, WRITTEN, by_polars, duckdb_parquet

NOON = datetime.datetime(2024, 1, 5, 12, 30, tzinfo=datetime.UTC)
TYPED = [
    (pa.array([1, None], pa.int8()), "number", [1, None]),
    (pa.array([2**63, 0], pa.uint64()), "number", [2.0**63, 0]),
    (pa.array([0.1, float("nan")], pa.float32()), "number", [float(np.float32(0.1)), None]),
    (pa.array(np.array([0.5, 2], np.float16)), "number", [0.5, 2]),
    (pa.array([Decimal("0.3"), Decimal("123456789.123456789")]), "number", [0.3, 123456789.123456789]),
    (pa.array([Decimal("1.234"), None]), "number", [1.234, None]),
    (pa.array([Decimal(12), None], pa.decimal128(38, 0)), "number", [12, None]),
    (pa.array([1500, None], pa.duration("ms")), "number", [1.5, None]),
    (pa.nulls(2), "number", [None, None]),
    (pa.array(["1.5", "2"]), "number", [1.5, 2]),
    (pa.array([True, None]), "boolean", [True, None]),
    (pa.array(["10115", "20095"]), "category", ["10115", "20095"]),
    (pa.array(["null", "NA", " a ", "", None], pa.large_string()), "category", ["null", "NA", "a", None, None]),
    (pa.array(["1.5", "2", None]).dictionary_encode(), "category", ["1.5", "2", None]),
    (pa.array([1500, None], pa.duration("ms")).dictionary_encode(), "category", ["1.5", None]),
    (pa.array([b"a", b"b"]), "category", ["a", "b"]),
    (pa.array([NOON.date(), None]), "date", ["2024-01-05", None]),
    *((pa.array([NOON], pa.timestamp(unit, zone)), "date", ["2024-01-05T12:30:00Z"])
      for unit in ("s", "ms", "us", "ns") for zone in (None, "Asia/Tokyo")),
]  # fmt: skip
UNUSABLE = [
    (pa.array([1.0, float("inf")]), "row 1"),
    (pa.array([2**60, 2**60 + 1]), "2^53"),
    (pa.array([Decimal(10**20), Decimal(10**20 + 1)]), "2^53"),
    (pa.array([None, [1]]), "row 1"),
    (pa.array([b"\xff", b"a"]), "single values"),
    (pa.array(["1", "2", "ask"]), "ask"),
    (pa.array([0, 2**50], pa.timestamp("ms")), "9999"),
]


@pytest.mark.parametrize("write", [as_parquet, as_arrow])
@pytest.mark.parametrize(("array", "kind", "values"), TYPED, ids=[str(case[0].type) for case in TYPED])
def test_a_typed_column_keeps_its_meaning(upload, write, array, kind, values):
    dataset = upload(write({"v": array}))
    assert (dataset["v"].type, dataset["v"].problem, dataset.values["v"]) == (kind, None, values)


@pytest.mark.parametrize("write", [as_parquet, as_arrow])
@pytest.mark.parametrize(("array", "word"), UNUSABLE, ids=range(len(UNUSABLE)))
def test_an_unusable_typed_column_is_named(upload, write, array, word):
    assert word in upload(write({"v": array}))["v"].problem


def test_a_dictionary_of_numbers_is_a_category(upload):
    assert upload(as_arrow({"v": pa.array([6.0, 8.5]).dictionary_encode()})).values["v"] == ["6", "8.5"]


@pytest.mark.parametrize("name", WRITTEN)
def test_a_writers_own_type_means_the_same_in_each_format_and_at_prediction(upload, name):
    bodies, kind, values = WRITTEN[name]()
    for format, body in bodies.items():
        dataset = upload(body)
        assert (dataset["v"].type, dataset["v"].problem, dataset.values["v"]) == (kind, None, values), format
        frame = BatchReader({"v": kind}, Limits(), formats={"v": dataset["v"].format}).read(body, None, ReadOptions())
        if kind == "category":
            assert pa.array(frame.texts[0]).to_pylist() == values, format
        else:
            stored = read_rows(dataset.path, 0, 10)["v"].combine_chunks()
            np.testing.assert_array_equal(frame.numbers[:, 0], as_floats(stored))


@pytest.mark.parametrize(
    ("table", "level"),
    [
        ({"v": pa.array([1500], pa.duration("ms")).dictionary_encode()}, "1.5"),
        ({"v": [Decimal("1.50")]}, "1.5"),
        ({"v": [datetime.time(13, 8)]}, "47280"),
        ({"v": pa.array([1], pa.int8()).cast(pa.bool8())}, "true"),
    ],
)
def test_a_typed_value_is_the_same_level_at_prediction_as_at_upload(upload, table, level):
    dataset = upload(as_arrow(table), types=["v:category"])
    reader = BatchReader({"v": "category"}, Limits(), formats={"v": dataset["v"].format})
    assert pa.array(reader.read(as_arrow(table), None, ReadOptions()).texts[0]).to_pylist() == [level]
    assert dataset.values["v"] == [level]


def test_a_period_is_not_taken_for_its_count_at_prediction(upload):
    reader = BatchReader({"v": "number"}, Limits(), formats={"v": upload("v\n1\n2\n")["v"].format})
    assert list(reader.read(as_arrow(counted("Y", [54])), None, ReadOptions()).unreadable) == [0]


def test_pandas_types_are_read_by_a_process_that_has_not_registered_them(client):
    months = DAYS.to_period("M")
    frame = pd.DataFrame({"month": months, "level": pd.Categorical(months), "bin": pd.cut([1, 5, np.nan], [0, 2, 9])})
    dataset = ok(client.post("/datasets", content=as_arrow(pa.Table.from_pandas(frame))), 201)
    assert [column["type"] for column in dataset["columns"]] == ["date", "category", "category"]
    assert ok(client.get(f"/datasets/{dataset['id']}/rows"))["rows"] == [
        {"month": "2024-01-01", "level": "2024-01-01", "bin": "(0, 2]"},
        {"month": "1969-07-01", "level": "1969-07-01", "bin": "(2, 9]"},
        {"month": None, "level": None, "bin": None},
    ]


def counted(frequency, counts):
    marks = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": json.dumps({"freq": frequency})}
    return pa.table([counts], pa.schema([pa.field("v", pa.int64(), metadata=marks)]))


@pytest.mark.filterwarnings("ignore:.*Period.*:FutureWarning")
def test_periods_of_business_days_pass_over_weekends(upload):
    days = np.busday_offset("1970-01-01", range(-7, 8)).astype(str).tolist()
    assert upload(as_arrow(counted("B", range(-7, 8)))).values["v"] == days


def test_a_period_beyond_the_calendar_does_not_wrap_around(upload):
    assert "9999" in upload(as_arrow(counted("Y", [1, 2, 2**62])))["v"].problem


def test_pandas_own_note_of_a_category_counts_only_where_there_is_no_arrow_schema(upload):
    table = pa.Table.from_pandas(pd.DataFrame({"v": pd.Categorical([6, 8])}))
    plain, sink = table.set_column(0, "v", pa.array([6, 8])), pa.BufferOutputStream()
    assert upload(as_parquet(plain))["v"].type == "number"
    with parquet.ParquetWriter(sink, plain.schema, store_schema=False) as writer:
        writer.write_table(plain)
        writer.add_key_value_metadata(table.schema.metadata)
    assert upload(sink.getvalue().to_pybytes())["v"].type == "category"


def test_a_type_that_pyarrow_cannot_open_is_not_called_damage(refusal):
    for body in by_polars([1], pl.Int128).values():
        detail = refusal(body)
        assert detail.startswith("unsupported_format")
        assert "64 bits" in detail


@pytest.mark.parametrize("others", [{}, {"n": range(5000)}])
def test_delta_encoded_text_that_is_read_in_steps_keeps_its_rows(upload, others):
    table = pa.table({"v": [f"{row % 977:020}x" if row % 13 else None for row in range(5000)], **others})
    body = as_parquet(table, use_dictionary=False, column_encoding={"v": "DELTA_BYTE_ARRAY"}, row_group_size=3001)
    stored = read_rows(upload(body, limits=Limits(max_batch_bytes=2_000_000)).path, 0, 5000)
    assert stored.to_pydict() == table.to_pydict()


def test_text_that_turns_to_delta_encoding_midway_gives_each_row_once():
    # DuckDB keeps a dictionary for each row group that has few values, and writes deltas in the others.
    query = "select 'row ' || if(n < 4096, n % 3, n) v, n from range(8192) rows(n)"
    source = pa.BufferReader(duckdb_parquet(query, "parquet_version v2, row_group_size 2048"))
    reader = ParquetReader(source)
    batches = list(reader.batches(source, [0, 1, 2, 3], ["v", "n"], 300, coded=["v"], use_threads=False))
    assert [pa.types.is_dictionary(batch["v"].type) for batch in (batches[0], batches[-1])] == [True, False]
    rows = [(row["v"], row["n"]) for batch in batches for row in batch.to_pylist()]
    assert rows == [(f"row {n % 3 if n < 4096 else n}", n) for n in range(8192)]


def test_delta_encoded_text_that_swells_is_refused_before_it_is_held(refusal):
    body = as_parquet({"v": ["x" * 20_000] * 2000}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    pool = pa.default_memory_pool()
    allocated = pool.total_bytes_allocated()
    assert "text in one batch" in refusal(body, limits=Limits(max_batch_bytes=2_000_000))
    assert pool.total_bytes_allocated() - allocated < 20_000 * 2000 / 4


def test_a_workbook_keeps_dates_and_mixed_cells(upload):
    rows = [["at", "v", "took"], [NOON.replace(tzinfo=None), 1.234, datetime.timedelta(hours=30)], [NOON.date(), "2,5"]]
    values = upload(xlsx(Sheet=rows)).values
    assert values == {"at": ["2024-01-05T12:30:00Z", "2024-01-05"], "v": [1.234, 2.5], "took": [108_000, None]}


def test_a_workbook_names_the_row_of_a_stray_word(upload):
    assert "line 6" in upload(xlsx(Sheet=[[], [], ["a", "v"], [1, 1], [2, 2], [3, "ask"]]))["v"].problem


def test_a_merged_cell_belongs_to_each_of_its_rows(upload):
    body = xlsx(lambda book: book["Sheet"].merge_cells("A2:A3"), Sheet=[["g", "y"], ["a", 1], [None, 2], ["b", 7]])
    assert upload(body).values["g"] == ["a", "a", "b"]


def test_other_sheets_and_uncalculated_formulas_are_said(upload, tmp_path):
    dataset = upload(xlsx(One=[["a", "b"], [1, "=A2*2"]], Two=[["c", "d"], [1, 2]]))
    assert (dataset.result.reading.sheet, dataset.warnings) == ("One", ["formulas_not_calculated", "sheets_skipped"])


def test_an_unknown_sheet_is_refused_with_the_known_ones(refusal):
    assert "'One'" in refusal(xlsx(One=[["a"], [1]]), sheet="Two")


@pytest.mark.parametrize(
    ("values", "word"),
    [("1, true, 2", "true"), ("1, 1e999", "row 1"), ("1, 2, [3]", "row 2"), (f"{10**30}, {10**30 + 1}", "2^53")],
)
def test_an_unusable_json_column_is_named(upload, values, word):
    assert word in upload(f'{{"columns": {{"v": [{values}]}}}}')["v"].problem


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"rows": [{"a": 1}', ["malformed_json", "line 1, column 19"]),
        ('{"rows": [{"a": 1}, {"a": NaN}]}', ["NaN", "row 1", "'a'"]),
        ('[{"a": 1, "b": "x:y", "a": 2}]', ["row 0", "'a'", "twice"]),
        ('{"columns": {"a": [1], "a" : [2]}}', ["'a'", "twice"]),
        ('{"rows": [{"a": 1}], "rows": [{"a": 2}]}', ["'rows'", "twice"]),
        ('{"rows": [{"a": 1}], "name": "x"}', ["unknown_field", "'name'"]),
        ('{"rows": [], "columns": {}}', ["both"]),
        ('{"rows": {"a": 1}}', ["`rows`"]),
        ('{"columns": {"a": 1}}', ["'a'", "array"]),
        ('{"columns": {"a": [1], "b": [1, 2]}}', ["'b'", "2 values"]),
        ('```json\n{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n```', ["malformed_json"]),
        ("[[1, 2]]", ["Row 0"]),
        ('{"rows": []}', ["empty_table"]),
        ("[{}]", ["empty_table"]),
        ('[{"a": "\\ud800"}]', ["surrogate"]),
        ('{"a": 1}\n{"a": 2}\n{"a": \n', ["Line 3"]),
        ('{"a": 1}\n{"a": 2}\n\n[1]\n', ["Line 4"]),
    ],
)
def test_unsound_json_is_refused_by_its_cause(refusal, body, words):
    detail = refusal(body)
    assert all(word in detail for word in words), detail


def test_a_key_that_first_comes_late_in_json_lines_is_kept(upload):
    rows = [{"a": number, "pad": "x" * 200} for number in range(12_000)] + [{"late": 5}]
    dataset = upload("\n".join(map(json.dumps, rows)))
    assert (dataset["late"].missing, dataset["late"].max) == (12_000, 5)


@pytest.mark.parametrize("encoding", [None, "DELTA_BYTE_ARRAY"])
def test_repeated_and_empty_names_in_parquet_keep_their_own_values(upload, encoding):
    nested = [{"a": 1, "b": [2]}] * 2
    columns = [nested, ["p", "q"], pa.array([7, 8]).dictionary_encode(), [1.5, 2.5], ["r", "s"], ["t", "u"]]
    table = pa.table(columns, names=["n", "x", "x", "x", "", ""])
    dataset = upload(as_parquet(table, use_dictionary=not encoding, column_encoding=encoding and {"": encoding}))
    del dataset.values["n"]
    assert dataset.values == {
        "x_1": ["p", "q"],
        "x_2": ["7", "8"],
        "x_3": [1.5, 2.5],
        "column5": ["r", "s"],
        "column6": ["t", "u"],
    }
    assert "columns_renamed" in dataset.warnings


def test_damage_to_a_pandas_type_is_refused(refusal):
    bins = pa.Table.from_pandas(pd.DataFrame({"v": pd.interval_range(0, 2)}))
    assert "malformed_table" in refusal(as_arrow(bins).replace(b'"closed": "right"', b'"closed": "rigid"'))
