"""Cells are parsed by their shapes. Each still gets its own value, whatever stands beside it."""

import datetime
import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from fitline.tables.parsing import numerals
from fitline.tables.parsing import traits as t
from fitline.tables.parsing.cells import Missing, read_mixed
from tests.tables.helpers import column

EPOCH = datetime.datetime(1970, 1, 1)
EUROPEAN = str.maketrans(",.", ".,")
AMOUNTS = {
    "dollars": (t.POINT, "$", lambda number: f"${number:,f}"),
    "brackets": (t.POINT, "$", lambda number: f"(${-number:,f})" if number < 0 else f" ${number:,f} "),
    "euros": (t.COMMA, "€", lambda number: f"{number:,f}\u00a0€".translate(EUROPEAN)),
    "spaces": (t.COMMA, "", lambda number: f"{number:,f}".replace(",", "\u202f").replace(".", ",")),
    "francs": (t.POINT, "chf", lambda number: f"CHF{number:,f}".replace(",", "'")),
    "per cent": (t.POINT, "%", lambda number: f"{number.scaleb(2):f}%"),
    "areas": (t.POINT, "m²", lambda number: f"{number:f} M2"),
    "exponents": (t.POINT, "kg", lambda number: f"{number:E} kg"),
}
TIMES = {
    "{0.month}/{0.day}/{0.year} {0:%I:%M:%S %p}": t.MDY,
    "{0:%d.%m.%Y %H:%M:%S,%f}": t.DMY,
    "{0:%A, %B} {0.day}, {0:%Y at %H:%M:%S}": t.MDY,
    "{0:%d-%b-%Y:%H:%M:%S} +0000": t.DMY,
    "{0:%a %b %d %H:%M:%S} UTC {0:%Y}": t.DMY,
}


def readings(texts, way):
    cells = read_mixed(pa.array(texts), Missing(), None)
    return cells.values[way][cells.codes].tolist(), {form.tag for form in cells.forms}


@pytest.mark.parametrize(("way", "unit", "write"), AMOUNTS.values(), ids=AMOUNTS)
def test_distinct_amounts_are_correctly_rounded_and_each_shape_is_read_once(monkeypatch, way, unit, write):
    draw = random.Random(0)
    sizes = [(10 ** draw.choice([1, 4, 7, 20]), draw.choice([0, 2, 9])) for _ in range(20_000)]
    numbers = [Decimal(draw.randrange(-size, size)).scaleb(-places) for size, places in sizes]
    shapes = []
    numeral = numerals._numeral
    monkeypatch.setattr(numerals, "_numeral", lambda shape, *rest: shapes.append(shape) or numeral(shape, *rest))
    assert readings(list(map(write, numbers)), way) == (list(map(float, numbers)), {unit})
    assert 0 < len(shapes) < len(set(numbers)) / 10


@pytest.mark.parametrize(("layout", "way"), TIMES.items())
def test_distinct_instants(layout, way):
    draw = random.Random(1)
    step = datetime.timedelta(microseconds=1)
    counts = [
        draw.randrange(-(10**9), 4 * 10**9) * 10**6 + ("%f" in layout) * draw.randrange(10**6) for _ in range(3000)
    ]
    assert readings([layout.format(EPOCH + count * step) for count in counts], way)[0] == counts


def test_every_time_of_day():
    seconds = range(0, 86_400, 7)
    times = [(EPOCH + datetime.timedelta(seconds=count)).time() for count in seconds]
    for layout in ("{0:%H:%M:%S}", "{0.hour}:{0:%M:%S}.0", "{0:%I:%M:%S %p}"):
        assert readings(list(map(layout.format, times)), t.POINT) == (list(seconds), {"h:mm:ss"})


def test_a_cell_reads_among_others_as_it_does_alone():
    draw = random.Random(2)
    layouts = "#,### #.### ##,## #,# 0## ##.0 '### $#e# #m# kr.# kr# #.#inf ##:##:## #:## ##/##/## 2###q# #q2### #.2###"
    texts = [
        "".join(draw.choice("0012369") if character == "#" else character for character in layout)
        for layout in layouts.split() * 8
    ]

    def reading(cells, row):
        code = cells.codes[row]
        values = {way: each[code] for way, each in cells.values.items() if each[code] == each[code]}
        return cells.forms[cells.form_of[code]], values

    together = read_mixed(pa.array(texts), Missing(), None)
    for row, text in enumerate(texts):
        assert reading(together, row) == reading(read_mixed(pa.array([text]), Missing(), None), 0), text


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    ("layout", "months", "warnings"),
    [
        ("{1:02}.{0}", range(12), []),
        ("{1:02}.{0}", [3], []),
        ("{1:02}.{0}", range(9, 400), []),
        ("{1}.{0}", range(12), ["read_as_months"]),
        ("{1}.{0}", range(9, 12), ["read_as_months"]),
        ("{0}.{1:02}", range(2, 30, 3), ["read_as_months"]),
    ],
)
def test_months_with_a_point_are_dates(upload, separator, layout, months, warnings):
    pairs = [(2015 + month // 12, month % 12 + 1) for month in months]
    dataset = upload(column(*(layout.format(*pair) for pair in pairs), "", separator=separator))
    assert dataset.values["v"][: len(pairs)] == [f"{year}-{month:02}-01" for year, month in pairs][:100]
    assert dataset.warnings == warnings


@pytest.mark.parametrize(
    "cells",
    [
        ("1.2015", "1.2016", "1.2017", "1.1999"),
        ("1.2001", "2.1998", "3.2003"),
        ("2015.01", "2015.02", "2015.03", "2015.50"),
        ("2015.05", "1987.12", "2001.03"),
        ("01.2015", "02.2015", "03.7500"),
        (*(f"{month}.2015" for month in range(1, 13)),) * 40 + ("3.5",),
    ],
)
def test_numbers_that_resemble_months_stay_numbers(upload, cells):
    dataset = upload(column(*cells, separator=","), footer_rows=0)
    assert (dataset.values["v"], dataset.warnings) == (list(map(float, cells))[:100], [])


def test_typed_numbers_are_no_months_beside_a_marker_either(upload):
    numbers = [1.2015, 2.2015, 3.2015]
    assert upload(json.dumps({"columns": {"v": [*numbers, "NA"]}})).values["v"] == [*numbers, None]


def test_weeks_with_a_point_are_levels(upload):
    weeks = [f"{week:02}.2015" for week in range(1, 53)]
    assert upload(column(*weeks)).values["v"] == weeks


def test_months_show_no_decimal_mark_and_may_be_declared_numbers(upload):
    body = "month;price\n01.2015;1.250\n02.2015;980,5\n"
    assert upload(body).values == {"month": ["2015-01-01", "2015-02-01"], "price": [1250, 980.5]}
    assert upload(body, types=["month:number"]).values["month"] == [1.2015, 2.2015]


def test_a_stray_word_among_months_is_a_problem(upload):
    assert "soon" in upload(column("01.2015", "soon", "02.2015", "03.2015"))["v"].problem
