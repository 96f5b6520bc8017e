"""A single JSON row with a date is read without Arrow, and as it is among other rows."""

import numpy as np
import orjson
import pytest

from fitline.limits import Limits
from fitline.tables.options import ReadOptions
from fitline.tables.quick import columns as quick
from fitline.tables.reader import BatchReader


def read(date, copies):
    reader = BatchReader({"on": "date", "g": "category", "x": "number"}, Limits())
    body = orjson.dumps({"rows": [{"on": date, "g": "a", "x": 1.5}] * copies})
    return reader.read(body, "application/json", ReadOptions())


@pytest.mark.parametrize(
    "date",
    [
        "0001-01-01",
        "2024-03-31 02:30",
        "1969-12-31T23:59:59.999999",
        "2262-04-12T01:02:03.4Z",
        "2024-01-01T00:00-03:30",
    ],
)
def test_the_usual_forms_take_the_fast_path_and_give_the_same_days(date, monkeypatch):
    among_others = read(date, 20)
    monkeypatch.delattr(BatchReader, "read_table")
    monkeypatch.delattr(quick, "iso_timestamps")
    single = read(date, 1)
    np.testing.assert_array_equal(single.numbers, among_others.numbers[:1])
    assert single.texts == [["a"]]


@pytest.mark.parametrize("date", [None, "2024-02-30", "2024-01-01T25:00", "2024-01-01T10", "3 Jan 2024"])
def test_other_forms_are_read_as_among_other_rows(date):
    single, among_others = read(date, 1), read(date, 20)
    np.testing.assert_array_equal(single.numbers, among_others.numbers[:1])
    assert single.unreadable.get(0) == among_others.unreadable.get(0)
