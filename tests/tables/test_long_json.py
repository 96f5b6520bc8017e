"""Long JSON is parsed by Arrow where its rows are flat. Whatever it holds, the outcome is the general decoder's."""

import json
import random

import numpy as np
import pytest

from fitline.errors import FitlineError
from fitline.limits import Limits
from fitline.tables.formats import documents, flat_rows, open_table
from fitline.tables.formats.raw import Request
from fitline.tables.options import ReadOptions
from fitline.tables.reader import BatchReader
from fitline.tables.storage.reading import read_rows

VALUES = {
    "x": lambda draw: draw.choice([repr(draw.gauss(0, 10.0 ** draw.randint(-20, 9))), "-0.0", "1E2", "7"]),
    "n": lambda draw: str(draw.randrange(-(10**15), 10**15)),
    "ok": lambda draw: draw.choice(["true", "false"]),
    "g": lambda draw: json.dumps(draw.choice(["Köln", 'a "b": [c]', "d\\", "😀", "null", ""]), ensure_ascii=False),
    "zip": lambda draw: f'"{draw.randrange(2000):05}"',
    "day": lambda draw: f'"2024-01-{draw.randint(10, 28)}"',
    "cost": lambda draw: f'"${draw.uniform(0, 9000):,.2f}"',
}
ODD_VALUES = [
    *("9007199254740993", "-9007199254740992", "1" + "0" * 30, "9" * 500, "1e400", "1e-400", "-0", "1e20", "01", "1."),
    *("NaN", "Infinity", "-Infinity", "Inf", "true", "5", '"5"', '"n/a"', "[1]", "[]", "{}", '{"x": 1}', "nul", "'a'"),
    *(r'"\ud800"', r'"\udc00"', r'"\ud83d\ude00"', r'"\u0000"', r'"\q"', '"\t"', '"},{"', '"2024-01-31T10:00:00Z"'),
]
ODD_ROWS = [
    *("{}", "null", "5", "[]", "", " ", '{"x": 1} {"x": 2}', '{"x": 1}, {"x": 2}', '{"x": 1}}', '{"x": 1}]', "{"),
    *('{"x": 1, "x": 1}', '{"x": null, "x": 1}', r'{"x": 1, "\u0078": 2}', r'{"\u0078": 2}', '{"x": 1,}', ' {"x": 1}'),
    *(
        '{"late": "a"}',
        '{"late": null}',
        '{" x": 1}',
        '{"": 1}',
        '{"x":\n1}',
        '{"x":\r1}',
        '{"x": 1}\0',
        '{"x": 1} null',
    ),
    *('\ufeff{"x": 1}', '{"x": 1}], "rows": [{"x": 2}', '{"x": 1}]} {"rows": [{"x": 2}'),
]
LAYOUTS = {
    "lines": "\n".join,
    "lines with returns and gaps": lambda rows: "\r\n\r\n".join(rows) + "\r\n",
    "array": lambda rows: f"[{','.join(rows)}]",
    "wrapped": lambda rows: '{ "rows": [\n  ' + ",\n  ".join(rows) + "\n] }\n",
}
INPUTS = {"x": "number", "n": "category", "ok": "boolean", "g": "category", "day": "date", "cost": "number"}


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    for module in (documents, flat_rows):
        monkeypatch.setattr(module, "MIN_BYTES", 200)
    monkeypatch.setattr(documents, "_BLOCK_BYTES", 1500)
    monkeypatch.setattr(flat_rows, "_PIECE_BYTES", 1500)


def random_rows(draw):
    """With nulls, keys in any order or left out, and one that is null or absent until late."""
    late = draw.choice(list(VALUES))
    share = draw.choice([0, 0.1])
    rows = []
    for number in range(60):
        pairs = {key: "null" if draw.random() < share else value(draw) for key, value in VALUES.items()}
        pairs[late] = pairs[late] if number > 20 or not share else "null"
        keys = [key for key in draw.sample(list(pairs), len(pairs)) if pairs[key] != "null" or draw.random() < 0.5]
        rows.append({key: pairs[key] for key in keys})
    return rows


def written(row):
    return row if isinstance(row, str) else "{" + ", ".join(f'"{key}": {value}' for key, value in row.items()) + "}"


@pytest.fixture
def check(upload, monkeypatch):
    """Asserts that a body is stored, and read for a model, alike with Arrow's parser and without it."""

    def stored(body, limits):
        dataset = upload(body, limits=limits)
        return dataset.result, repr(read_rows(dataset.path, 0, 100).to_pydict())

    def for_model(body, limits):
        reader = BatchReader(INPUTS, limits, optional=INPUTS)
        batch = reader.read_table(open_table(body, None, reader.request(ReadOptions())))
        places = list(map(batch.place, range(len(batch.numbers))))
        return repr(batch.numbers.tolist()), [each.to_pylist() for each in batch.texts], batch.unreadable, places

    def outcome(read, body, limits):
        try:
            return read(body, limits)
        except FitlineError as error:
            return error.code, error.detail

    def run(body, limits=None):
        limits = limits or Limits()
        quick = [outcome(read, body, limits) for read in (stored, for_model)]
        with monkeypatch.context() as patch:
            patch.setattr(documents, "_may_use_arrow", lambda request: False)
            assert quick == [outcome(read, body, limits) for read in (stored, for_model)]
        return quick

    return run


def share_by_arrow(body, **request):
    table = open_table(body, None, Request(ReadOptions(), Limits(), INPUTS, **request))
    runs = [chunk.columns["x"] for chunk in table.chunks(["x"], ())]
    return np.average([not isinstance(run, list) for run in runs], weights=list(map(len, runs)))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("seed", range(5))
def test_flat_rows_are_parsed_by_arrow(check, layout, seed):
    body = layout(list(map(written, random_rows(random.Random(seed))))).encode()
    assert check(body)[0][0].n_rows == 60
    assert share_by_arrow(body) > 0.5
    assert share_by_arrow(body, keep=["n"]) == 0


@pytest.mark.parametrize("odd", ODD_VALUES + ODD_ROWS, ids=lambda odd: odd[:20])
def test_an_odd_value_or_row_is_read_or_refused_as_ever(check, odd):
    draw = random.Random(odd)
    for layout in (draw.choice(list(LAYOUTS.values())[:2]), draw.choice(list(LAYOUTS.values())[2:])):
        rows = random_rows(draw)
        at = draw.choice([30, 45, 59])
        is_text = odd.startswith('"') and odd != '"5"'
        rows[at] = odd if odd in ODD_ROWS else rows[at] | {"g" if is_text else draw.choice(["x", "n"]): odd}
        check(layout(list(map(written, rows))).encode())


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_null_is_given_and_a_key_that_is_left_out_is_not(check, layout):
    full = [written({"x": "null", "g": r'"\"a\\"', "n": "1"})] * 90
    body = layout(full + ["{}"] * 9000).encode()
    code, detail = check(body, Limits(max_absent_cells=10))[1]
    assert code == "limit_exceeded"
    assert "give 270 values" in detail


def test_no_row_is_cut_within_its_text(check):
    body = json.dumps([{"x": number, "g": "},{" * 50} for number in range(60)]).encode()
    assert check(body)[0][0].n_rows == 60
