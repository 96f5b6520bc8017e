"""Each row of a CSV file or a sheet gets exactly one answer, whatever stands around it."""

import random

import numpy as np
import pytest

from fitline.errors import InvalidError
from fitline.limits import Limits
from fitline.tables.formats import delimited
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader
from fitline.tables.schema import ColumnFormat
from tests.tables.helpers import xlsx


def read(body, columns=None, formats=None):
    reader = BatchReader(columns or {"x": "number"}, Limits(), formats=formats)
    return reader.read(body.encode() if isinstance(body, str) else body, None, ReadOptions())


def first_column(frame):
    return [None if np.isnan(number) else number for number in frame.numbers[:, 0]]


SERIES = [20, 40, 60, 80, 100, 120, 420]
GAP, KEPT = ["empty_rows_skipped"], ["totals_row_kept"]
BODIES = {
    "a sum": ("x\n" + "".join(f"{x}\n" for x in SERIES), SERIES, KEPT),
    "a sum in a sheet": (xlsx(S=[["x"], *([x] for x in SERIES)]), SERIES, KEPT),
    "a sum beside a name": ("id,x\na,1\nb,2\nAll Saints,3\n", [1, 2, 3], []),
    "a labelled total": ("id,x\na,1\nb,2\nTotal,3\n", [1, 2], ["totals_row_skipped"]),
    "bare separators first": ("id,x\n,\nb,2\n", [None, 2], []),
    "bare separators alone": ("id,x\n,\n", [None], []),
    "too few bare separators": ("id,x,z\na,1,1\n,\nc,3,3\n", [1, None, 3], []),
    "a spreadsheet's padding": ("id,x\na,1\n,\n,\n", [1], []),
    "dashes first": ("x,z\n-,-\n1,2\n3,4\n", [None, 1, 3], []),
    "words first": ("x,z\noops,bad\n1,2\n3,4\n", [None, 1, 3], []),
    "words last": ("x,z\n1,2\n3,4\nask me,\n", [1, 3, None], []),
    "only a name, set apart": ("id,x\na,1\nb,2\n\nAnn Lee,\n", [1, 2, None], GAP),
    "an empty line": ("id,x\na,1\n\nc,3\n", [1, 3], GAP),
    "a line of spaces": ("id,x\na,1\n  \nc,3\n", [1, 3], GAP),
    "empty lines around the data": ("id,x\n\na,1\nc,3\n\n", [1, 3], []),
    "an empty line within quotes": ('id,x\n"a\n\nb",1\nc,3\n', [1, 3], []),
    "an empty line in one column": ("x\n1\n\n3\n", [1, None, 3], []),
    "repeated names of other columns": ("x,z,z,\n1,2,3,4\n", [1], []),
}


@pytest.mark.parametrize("name", BODIES)
def test_no_row_is_lost(name):
    body, values, warnings = BODIES[name]
    frame = read(body)
    assert (first_column(frame), [warning.code for warning in frame.warnings]) == (values, warnings)


def test_a_level_named_as_a_statistic_is_a_row():
    frame = read("g,x,z\na,1,10\nb,3,30\nc,2,20\nAverage,2,20\n", {"x": "number", "z": "number", "g": "category"})
    assert first_column(frame) == [1, 3, 2, 2]


def test_rows_keep_their_lines_across_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_block_bytes", lambda width: 256)
    draw = random.Random(0)
    for _ in range(20):
        lines = ["a,1,2", *draw.choices(["b,3,4", ",,", "", ",", "c,,", "d,7,11"], k=300), "e,5,6"]
        frame = read("id,x,z\n" + "\n".join(lines))
        places = [f"line {number}" for number, line in enumerate(lines, 2) if line]
        assert [frame.place(row) for row in range(len(frame.numbers))] == places
        assert f"Line {lines.index('') + 2} " in frame.warnings[0].message


def test_names_are_made_distinct_as_in_training():
    frame = read("x,x,,y\n1,2,,4\n", {"x_2": "number", "column3": "number"})
    np.testing.assert_array_equal(frame.numbers, [[2, np.nan]])
    assert [warning.code for warning in frame.warnings] == ["columns_renamed"]
    with pytest.raises(InvalidError, match="both named 'x'"):
        read("x,x\n1,2\n")


def test_names_are_joined_as_in_training():
    frame = read("y,Spring,,Fall,\n,rain,sun,rain,sun\n9,2,3,4,5\n6,7,8,9,1\n", {"Fall rain": "number"})
    assert first_column(frame) == [4, 9]


@pytest.mark.parametrize("body", ['"g","x"\n"a",1\nNA,2\n', "g,x\na,NA\nNA,2\n"])
def test_a_model_with_formats_is_handed_na_as_text(body):
    frame = read(body, {"g": "category", "x": "number"}, {"g": ColumnFormat(), "x": ColumnFormat()})
    assert frame.texts[0].to_pylist() == ["a", "NA"]


@pytest.mark.parametrize(("formats", "level"), [({"g": ColumnFormat(), "x": ColumnFormat()}, "a"), (None, "'a'")])
def test_single_quotes_stay_for_a_model_that_learned_them(formats, level):
    frame = read("g;x\n" + "'a';1\n" * 3, {"g": "category", "x": "number"}, formats)
    assert frame.texts[0].to_pylist() == [level] * 3
