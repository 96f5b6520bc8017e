"""Rows to predict from, where the model decides each column's type."""

import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from fitline.errors import InvalidError
from fitline.limits import Limits
from fitline.tables.options import ReadOptions
from fitline.tables.quick.columns import float_matrix
from fitline.tables.reader import BatchReader
from fitline.tables.storage.reading import open_source
from tests.tables.helpers import as_arrow, as_parquet, xlsx
from tests.tables.training import as_csv

NAN = float("nan")
# Any option turns the fast path off, and this one changes nothing else.
GENERAL = {"sheet": "1"}


def encoded(body):
    body = body if isinstance(body, str | bytes) else json.dumps(body)
    return body.encode() if isinstance(body, str) else body


def read(columns, body, optional=(), **options):
    return BatchReader(columns, Limits(), optional).read(encoded(body), None, ReadOptions(**options))


def read_quickly(columns, body, optional=()):
    return BatchReader(columns, Limits(), optional).read_quickly(encoded(body), None, ReadOptions())


def contents(batch):
    numbers = [[None if number != number else number for number in row] for row in batch.numbers.tolist()]
    texts = [levels.to_pylist() if isinstance(levels, pa.Array) else list(levels) for levels in batch.texts]
    return numbers, texts, dict(batch.unreadable)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("number", 3, 3),
        ("number", "2.5", 2.5),
        ("number", "1.234", 1.234),
        ("number", "01234", 1234),
        ("number", "", None),
        ("number", None, None),
        ("number", 10**30, 1e30),
        ("boolean", True, 1),
        ("boolean", 0, 0),
        ("boolean", 1.0, 1),
        ("boolean", "No", 0),
        ("date", "1970-01-03", 2),
        ("date", "1970-01-03T18:00:00+06:00", 2.5),
        ("date", "Jan 3, 1970", 2),
        ("category", 6, "6"),
        ("category", 6.0, "6"),
        ("category", 6.5, "6.5"),
        ("category", 10**30, str(10**30)),
        ("category", True, "true"),
        ("category", " Oslo", "Oslo"),
        ("category", "01234", "01234"),
        ("category", "", None),
    ],
)
def test_a_json_value_is_read_as_its_columns_type(kind, value, expected):
    for body in ({"rows": [{"v": value}]}, {"columns": {"v": [value]}}, [{"v": value, "other": [1]}]):
        numbers, texts, unreadable = contents(read({"v": kind}, body))
        assert ((texts if kind == "category" else numbers), unreadable) == ([[expected]], {})


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("number", "1", "true"),
        ("number", "1", '"many"'),
        ("number", "1", "1e999"),
        ("number", "1", "9" * 5000),
        ("number", "1", "[1]"),
        ("boolean", "true", "2"),
        ("date", '"2024-01-01"', "19000"),
        ("date", '"2024-01-01"', '"2024-02-30"'),
        ("category", '"a"', '{"b": 1}'),
    ],
    ids=range(9),
)
def test_a_value_of_another_type_is_unreadable_in_its_row_alone(kind, good, bad):
    for body in (f'[{{"v": {good}}}, {{"v": {bad}}}]', f'{{"columns": {{"v": [{good}, {bad}]}}}}'):
        numbers, texts, unreadable = contents(read({"v": kind}, body))
        first, second = texts[0] if kind == "category" else (row[0] for row in numbers)
        assert (first is not None, second, list(unreadable)) == (True, None, [1])
        assert "'v'" in unreadable[1]
        assert "row 1" in unreadable[1]


KINDS = {"x": "number", "on": "boolean", "day": "date", "g": "category"}
ROW = {"x": 1.5, "on": True, "day": "1970-01-03", "g": "a"}
FLOATS = {"x": 1.5, "on": True, "day": 2}
BODIES = {
    "rows": lambda rows: {"rows": rows},
    "bare rows": lambda rows: rows,
    "rows with other keys": lambda rows: [row | {"other": 1} for row in rows],
    "columns": lambda rows: {"columns": pa.Table.from_pylist(rows).to_pydict()},
    "arrow": lambda rows: as_arrow(pa.Table.from_pylist(rows), max_chunksize=30),
    "csv": lambda rows: as_csv([row | {"other": 1} for row in rows]),
}


@pytest.mark.parametrize("names", [["x"], ["x", "g"], ["x", "on"], list(KINDS)], ids=" ".join)
@pytest.mark.parametrize("shape", BODIES)
def test_what_applications_send_takes_the_fast_path(shape, names, monkeypatch):
    monkeypatch.delattr(BatchReader, "read_table")
    for n_rows in (1, 2 if shape == "csv" else 40):
        batch = read(
            {name: KINDS[name] for name in names}, BODIES[shape]([{name: ROW[name] for name in names}] * n_rows)
        )
        numbers = [FLOATS[name] for name in names if name != "g"]
        assert contents(batch) == ([numbers] * n_rows, [["a"] * n_rows] * ("g" in names), {})


def test_decoded_columns_and_stored_datasets_take_the_fast_path(upload, monkeypatch):
    monkeypatch.delattr(BatchReader, "read_table")
    reader = BatchReader(KINDS, Limits())
    dataset = upload(as_csv([ROW]))
    (stored,) = reader.batches(open_source(dataset.path, dataset.result))
    decoded = reader.from_columns({name: [value] for name, value in ROW.items()} | {"x": np.array([1.5])})
    assert contents(stored) == contents(decoded) == ([list(FLOATS.values())], [["a"]], {})


@pytest.mark.parametrize(
    "body",
    [
        *[b"", b" null", b"[1]", b"[{", b'{"a": 1}', b'{"columns": 1}', b'{"columns": [1]}', b'{"rows": 1}'],
        *[b'[{"x": 1, "g": "\xff"}]', b'[{"x": 1, "g": {}}]', b'[{"x": "a", "g": "a"}]', b"[" * 5000],
        *[b"x,g\n1,\xff\n", b"x,g\n1\n", b"x,h\n1,a\n", b"x,g\none,a\n", b"x,g\n1,null\n"],
        *[as_arrow({"x": [1.5], "g": ["a"]})[:-20], as_arrow({"x": [1.5]}), as_arrow({"x": [1.5], "g": [[1]]})],
    ],
    ids=range(20),
)
def test_the_fast_path_declines_what_is_not_plain(body):
    assert read_quickly({"x": "number", "g": "category"}, body) is None
    assert read_quickly({"x": "number", "g": "category", 'q"': "date"}, body, ['q"']) is None


def test_a_stored_date_is_a_level_to_a_model_that_takes_a_category(upload):
    dataset = upload("x,g\n1.5,2024-01-31\n")
    reader = BatchReader({"x": "number", "g": "category", "h": "category"}, Limits(), ["h"])
    (batch,) = reader.batches(open_source(dataset.path, dataset.result))
    assert contents(batch) == ([[1.5]], [["2024-01-31"], [None]], {})


def test_the_fast_path_agrees_with_the_general_reader():
    draw = random.Random(0)
    n_taken = Counter()
    usual = {"number": [1, -2.5, 1e300, 2**53 + 1], "boolean": [True, False], "category": ["a", "é", "x:y"],
             "date": ["2024-01-05", "2024-01-05T10:00:00.000001"]}  # fmt: skip
    odd = [None, "", " a", "e\u0301", "6.0", 6.0, 1, True, "1", [], {}, "2024-01-05T10:00:00Z", NAN, "NA"]
    for _ in range(400):
        kinds = {name: draw.choice(list(usual)) for name in draw.sample(["a", "b", 'q"', "rows"], draw.randint(0, 3))}
        oddness, n_rows = draw.choice([0, 0, 0.1]), draw.choice([0, 1, 2, 12])
        sent = kinds | draw.choice([{}, {}, {"extra": "number"}, {" a": "number"}])
        columns = {name: [draw.choice(odd if draw.random() < oddness else usual[kind]) for _ in range(n_rows)]
                   for name, kind in sent.items()}  # fmt: skip
        rows = [{name: columns[name][at] for name in sent if draw.random() >= oddness} for at in range(n_rows)]
        bodies = [rows, {"rows": rows}, {"columns": columns}]
        if sent and all(len({*map(type, values)}) == 1 and {} not in values for values in columns.values()):
            bodies.append(as_arrow(columns, max_chunksize=5))
        if sent and n_rows:
            bodies.append("\n".join(",".join(map(str, row)) for row in [sent, *zip(*columns.values(), strict=True)]))
        for body in bodies:
            if (batch := read_quickly(kinds, body, ["b"])) is not None:
                assert contents(batch) == contents(read(kinds, body, ["b"], **GENERAL)), body
                n_taken[type(body)] += 1
    assert min(n_taken[shape] for shape in (list, dict, bytes, str)) >= 20, n_taken


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"rows": [{"x": 1, "z": 2, "x": 3}]}', ["'x'", "twice"]),
        ('{"columns": {"x": [1], "z": [2], "x": [3]}}', ["'x'", "twice"]),
        ('{"rows": [{"x": 1, "z": Infinity}]}', ["Infinity", "row 0", "'z'"]),
        ('{"rows": [{"x": 1, "z": 2}], "explain": true}', ["'explain'"]),
        ('{"x": 1, "z": 2}', ["'x'", '{"rows"']),
        ('{"rows": [{"x": 1}]}', ["lacks", "'z'"]),
        ('{"columns": {"x": [1], "z": [2], "y": []}}', ["'y'"]),
        ("x,Z\n1,2\n", ["lacks", "'z'", "'Z'"]),
        ("x,z,x\n1,2,3\n", ["'x'", "both named"]),
        ("x;z\n1,234;2\n", ["'x'", "line 2", "decimal="]),
        ('{"rows": [{"x": "1,234", "z": 2}]}', ["'x'", "row 0", "decimal="]),
    ],
)
def test_a_table_that_cannot_be_predicted_from_is_refused(body, words):
    with pytest.raises(InvalidError) as caught:
        read({"x": "number", "z": "number"}, body)
    assert all(word in caught.value.detail for word in words), caught.value.detail


def test_an_ambiguous_date_is_refused_until_the_order_is_given():
    with pytest.raises(InvalidError, match="date_order"):
        read({"d": "date"}, "d\n01/02/1970\n")
    assert read({"d": "date"}, "d\n01/02/1970\n", date_order="dmy").numbers.tolist() == [[31]]


@pytest.mark.parametrize("body", ["x;other\n1.234;2,5\n", 'x,other\n1.234,"2,5"\n'])
def test_an_ignored_column_can_settle_the_decimal_mark(body):
    assert read({"x": "number"}, body).numbers.tolist() == [[1234]]


def test_a_csv_cell_keeps_the_type_that_it_had_in_training():
    batch = read({"zip": "category", "x": "number", "on": "boolean"}, "on,zip,x,,x2,x2\nF,10115,007,a,b,c\n")
    assert contents(batch) == ([[7, 0]], [["10115"]], {})


def test_csv_rows_are_named_by_their_lines():
    batch = read({"x": "number"}, 'Title\nx,note\n1,"a\nb"\n\noops,c\n3,d\n')
    assert [batch.place(row) for row in range(3)] == ["line 3", "line 6", "line 7"]
    assert "line 6 has 'oops'" in batch.unreadable[1]


@pytest.mark.parametrize(
    ("body", "names", "expected"),
    [
        ("x\n1\n\n3\n\n", "x", [[1], [None], [3]]),
        ('x\n1.5\n""\n', "x", [[1.5], [None]]),
        ("x\n\n2\n", "x", [[None], [2]]),
        ("x,z,id\n1,2,a\n,,b\nNA,NA,\n", "xz", [[1, 2], [None, None], [None, None]]),
    ],
)
def test_a_row_whose_inputs_are_all_missing_keeps_its_place(body, names, expected):
    assert contents(read(dict.fromkeys(names, "number"), body))[0] == expected


@pytest.mark.parametrize(
    "body", [b"x,z\n1,2\n,\n3,4\n,\n", xlsx(Sheet=[["x", "z"], [1, 2], [], [3, 4]])], ids=["csv", "xlsx"]
)
def test_a_row_of_bare_separators_is_a_row_of_missing_values(body):
    columns = {"x": "number", "z": "number"}
    batch = read(columns, body)
    assert (contents(batch)[0], batch.warnings) == ([[1, 2], [None, None], [3, 4]], [])


@pytest.mark.parametrize("body", ["[]", '{"rows": []}', '{"columns": {"x": [], "g": []}}', "x,g\n"])
def test_no_rows_give_an_empty_batch(body):
    batch = read({"x": "number", "g": "category"}, body)
    assert (batch.numbers.shape, len(batch.texts[0])) == ((0, 1), 0)


@pytest.mark.parametrize(
    "body",
    ["[{}, {}]", '{"columns": {"a": [1, 2]}}', "a\n1\n2\n", as_arrow({"a": [1, 2]}), as_parquet({"a": [1, 2]})],
    ids=range(5),
)
def test_rows_are_counted_for_a_model_without_inputs(body):
    assert read({}, body).numbers.shape == (2, 0)


@pytest.mark.parametrize("body", ['[{"x": 1}]', "x\n1\n", as_arrow({"x": [1.0]})], ids=range(3))
def test_an_optional_column_may_be_absent(body):
    batch = read({"x": "number", "w": "number", "g": "category"}, body, ["w", "g"])
    assert contents(batch) == ([[1, None]], [[None]], {})


def test_decoded_columns_are_read_like_any_others():
    reader = BatchReader({"x": "number", "on": "boolean", "g": "category"}, Limits())
    columns = {"x": np.array([1, NAN], np.float32), "on": [True, False], "g": pa.array(["a", None])}
    assert contents(reader.from_columns(columns)) == ([[1, 1], [None, 0]], [["a", None]], {})
    columns = {"x": np.array([1, np.inf]), "on": np.array([1.0, 0.0]), "g": np.array([6.0, 8.0])}
    numbers, texts, unreadable = contents(reader.from_columns(columns))
    assert (numbers, texts, list(unreadable)) == ([[1, 1], [None, 0]], [["6", "8"]], [1])


def test_a_stored_dataset_gives_batches_of_the_models_types(upload):
    dataset = upload("x,cyl,bad\n" + "1.5,6,1\n" * 70_000 + "2.5,8,oops\n")
    source = open_source(dataset.path, dataset.result)
    _, last = BatchReader({"x": "number", "cyl": "category"}, Limits()).batches(source)
    assert (last.numbers[-1, 0], last.texts[0][-1].as_py(), last.place(len(last.numbers) - 1)) == (
        2.5,
        "8",
        "row 70000",
    )
    with pytest.raises(InvalidError, match="oops"):
        list(BatchReader({"bad": "number"}, Limits()).batches(source))


@pytest.mark.parametrize("length", [40, 70_000])
@pytest.mark.parametrize("odd", [0.5, 7, None, True, "8 bytes!", [1.5]])
def test_a_long_column_of_floats_is_checked_to_its_end(length, odd):
    values = [*np.linspace(0.1, 9, length).tolist(), odd]
    batch = BatchReader({"x": "number"}, Limits()).from_columns({"x": values})
    is_number = type(odd) in (int, float)
    np.testing.assert_array_equal(batch.numbers[:, 0], [*values[:-1], odd if is_number else np.nan])
    assert list(batch.unreadable) == ([] if is_number or odd is None else [length])


@pytest.mark.parametrize("shape", [(9, 4), (20, 17), (3, 20)])
@pytest.mark.parametrize("odd", [0.5, 7, None])
def test_a_matrix_of_floats_is_converted_at_once_only_if_all_are_floats(shape, odd):
    expected = np.random.default_rng(0).normal(size=shape)
    lists = expected.tolist()
    lists[-1][-2] = expected[-1, -2] = odd
    assert (float_matrix(lists) is not None) == (odd == 0.5)
    kinds = {f"x{at}": "number" for at in range(shape[1])}
    rows = [dict(zip(kinds, row, strict=True)) for row in lists]
    for body in (rows, {"columns": {name: [row[name] for row in rows] for name in kinds}}):
        np.testing.assert_array_equal(read_quickly(kinds, body).numbers, expected)
