"""Stored datasets, their summaries, synthetic tables, and tables as answers."""

import csv
import io
import math
import pickle

import numpy as np
import pyarrow as pa
import pytest
from pydantic import TypeAdapter, ValidationError

from fitline.errors import FitlineError
from fitline.limits import Limits
from fitline.tables.batch import as_floats
from fitline.tables.formats import open_table
from fitline.tables.formats.raw import Request
from fitline.tables.ingest import ingest_in_memory
from fitline.tables.options import ReadOptions
from fitline.tables.storage import writing
from fitline.tables.storage.reading import VERSION_KEY, open_source, read_rows
from fitline.tables.storage.summary import Summariser
from fitline.tables.synthetic import SyntheticSpec, generate
from fitline.tables.writer import to_arrow, to_csv
from tests.tables.helpers import as_arrow, text


def batches(dataset, columns):
    source = pickle.loads(pickle.dumps(open_source(dataset.path, dataset.result)))
    return [(partition.offset, batch) for partition in source.partitions for batch in partition.read(columns)]


def test_batches_have_one_size_whatever_the_source_had(upload):
    numbers = np.arange(150_000.0)
    dataset = upload(as_arrow({"a": numbers, "g": [f"level {n // 1000}" for n in range(150_000)]}, max_chunksize=7001))
    found = batches(dataset, ["g", "a"])
    assert [offset for offset, _ in found] == [0, 65_536, 131_072]
    np.testing.assert_array_equal(np.concatenate([as_floats(batch["a"]) for _, batch in found]), numbers)
    last = found[-1][1]
    assert (last["g"][-1].as_py(), dataset["g"].distinct) == ("level 149", 150)
    assert pa.types.is_dictionary(last["g"].type)
    assert as_floats(last["a"]).ctypes.data == last["a"].buffers()[1].address


def test_a_category_that_outgrows_its_dictionary_is_stored_as_text(upload, monkeypatch):
    monkeypatch.setattr(writing, "_MAX_LEVELS", 100)
    levels = ["a"] * 70_000 + [f"level {number}" for number in range(200)]
    dataset = upload(as_arrow({"g": levels}))
    assert [level for _, batch in batches(dataset, ["g"]) for level in batch["g"].to_pylist()] == levels


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: None])
def test_a_damaged_file_is_an_error_about_its_dataset(upload, damage):
    dataset = upload(text())
    data = damage(dataset.path.read_bytes())
    dataset.path.unlink()
    if data is not None:
        dataset.path.write_bytes(data)
    with pytest.raises(FitlineError, match="dataset stored is"):
        open_source(dataset.path, dataset.result)


def test_a_file_from_a_newer_version_is_refused(tmp_path):
    path = tmp_path / "new.arrow"
    path.write_bytes(as_arrow(pa.table({"a": [1.0]}, metadata={VERSION_KEY: "2"}), pa.ipc.new_file))
    with pytest.raises(FitlineError, match="newer"):
        read_rows(path, 0, 1)


def summarised(name, kind, *runs):
    merged = Summariser(name, kind)
    for run in runs:
        part = Summariser(name, kind)
        part.add(pa.array(run, pa.string() if kind == "category" else pa.float64()))
        merged.merge(pickle.loads(pickle.dumps(part)))
    return merged.column()


@pytest.mark.parametrize(
    ("runs", "mean"),
    [
        ([[1e308, 1e308], [1e308]], 1e308),
        ([[1e308, None], [-1e308]], 0),
        ([[1e16, 1, -1e16]], 1 / 3),
        ([[5e-324]], 5e-324),
    ],
)
def test_summaries_neither_overflow_nor_cancel(runs, mean):
    values = [value for run in runs for value in run]
    present = [value for value in values if value is not None]
    column = summarised("v", "number", *runs)
    assert (column.min, column.max, column.mean, column.missing) == (
        min(present),
        max(present),
        mean,
        values.count(None),
    )


def test_distinct_values_are_counted_for_text_and_for_whole_ids():
    assert summarised("g", "category", ["a", "a long level", None], ["a long level", "a long levem"]).distinct == 3
    assert summarised("user_ID", "number", [1, 2], [2, 0.0, -0.0]).distinct == 3
    assert summarised("id", "number", [1, 2], [2.5]).distinct is None
    assert summarised("x", "number", [1, 2]).distinct is None


def test_distinct_counts_stay_useful_beyond_what_is_remembered():
    ids = np.arange(400_000.0)
    assert summarised("id", "number", *np.split(ids, 4)).distinct == 400_000
    assert math.isclose(summarised("id", "number", ids, ids[:100_000]).distinct, 400_000, rel_tol=0.02)


def synthetic(tmp_path, limits=None, **fields):
    result = generate(TypeAdapter(SyntheticSpec).validate_python(fields), tmp_path / "made", limits or Limits())
    table = read_rows(tmp_path / "made", 0, result.n_rows)
    return result, np.column_stack(table.columns)


def test_a_polynomial_follows_its_coefficients(tmp_path):
    result, rows = synthetic(tmp_path, kind="polynomial", n_rows=5, coefficients=[1, 2, 4], noise=0)
    assert result.truth == {"(Intercept)": 1, "x": 2, "x^2": 4}
    assert rows.tolist() == [[-1, 3], [-0.5, 1], [0, 1], [0.5, 3], [1, 7]]


def test_a_plane_has_its_slopes_and_noise_and_follows_its_seed(tmp_path):
    result, rows = synthetic(tmp_path, kind="linear", n_rows=70_000, n_features=3, noise=2, seed=5)
    residuals = rows[:, 3] - rows[:, :3] @ [result.truth[f"x{number}"] for number in (1, 2, 3)]
    assert math.isclose(residuals.std(), 2, rel_tol=0.02)
    assert synthetic(tmp_path, kind="linear", n_rows=70_000, n_features=3, noise=2, seed=5)[0] == result


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"kind": "polynomial", "degree": 10**9}, "MAX_DEGREE"),
        ({"kind": "linear", "n_rows": 10**8, "n_features": 100}, "MAX_SYNTHETIC_CELLS"),
        ({"kind": "linear", "n_features": 10**9}, "MAX_COLUMNS"),
        ({"kind": "polynomial", "coefficients": [1e308, 1e308]}, "overflows"),
    ],
)
def test_a_synthetic_table_out_of_bounds_is_refused(tmp_path, fields, word):
    with pytest.raises(FitlineError, match=word):
        synthetic(tmp_path, **fields)
    assert not list(tmp_path.iterdir())


def test_csv_answers_round_trip_numbers_and_defuse_formulas():
    table = pa.table({"=name": ["=1+1", " @x", "-a", "a=b"], "v": [0.1 + 0.2, -1e-300, float("nan"), None]})
    header, *rows = csv.reader(io.StringIO(to_csv(table).decode()))
    assert header == ["'=name", "v"]
    assert rows == [["'=1+1", repr(0.1 + 0.2)], ["' @x", "-1e-300"], ["'-a", ""], ["a=b", ""]]


def test_a_missing_value_in_a_one_column_answer_is_no_empty_line():
    assert list(csv.reader(io.StringIO(to_csv(pa.table({"v": [1.5, None, 2.5]})).decode()))) == [
        ["v"],
        ["1.5"],
        [""],
        ["2.5"],
    ]


def test_arrow_answers_hold_the_table():
    table = pa.table({"v": [1.5, None]})
    assert pa.ipc.open_stream(to_arrow(table)).read_all() == table


@pytest.mark.parametrize(
    "option",
    [{"encoding": "zlib"}, {"encoding": "unicode_escape"}, {"encoding": "no"}, {"separator": ";;"}, {"types": ["a"]}],
)
def test_a_senseless_option_is_refused(option):
    with pytest.raises(ValidationError):
        ReadOptions(**option)


def test_a_table_kept_in_memory_has_the_rows_and_summary_of_its_upload(upload):
    rows = (f"{row},{'Oslo' if row % 3 else 'OSLO'},g{row // 30_000}\n" for row in range(70_000))
    body = "".join(["x,city,group\n", *rows]).encode()
    stored = upload(body)
    source = ingest_in_memory(open_table(body, None, Request(ReadOptions(), Limits())))
    assert source.summary == stored.result
    names = ["group", "city"]
    for ours, theirs in zip(source.partitions, open_source(stored.path, stored.result).partitions, strict=True):
        assert ours.offset == theirs.offset
        assert next(ours.read(names)).to_pydict() == next(theirs.read(names)).to_pydict()
