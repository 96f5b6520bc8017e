"""A model reads rows as its training data was written, whatever their format and whatever rows are beside them."""

import datetime
import random
from collections import Counter

import numpy as np
import pytest

from fitline.errors import InvalidError
from fitline.tables.options import ReadOptions
from fitline.tables.storage.reading import open_source
from tests.tables.helpers import as_parquet
from tests.tables.training import OR_NULL, WRITERS, Trained, as_csv, media_type_of


def days(*date):
    return (datetime.date(*date) - datetime.date(1970, 1, 1)).days


# Cells with their true values. A model trained on these predicts the value that it reads from a cell.
KILOS = {"50 kg": 50, "60.5 kg": 60.5, "70 kg": 70}
DOLLARS = {"$5.50": 5.5, "$1,200.00": 1200, "$7": 7}
PERCENTS = {"10%": 0.1, "25.5%": 0.255, "40%": 0.4}
COMMAS = {"1.234,5": 1234.5, "20,25": 20.25, "7": 7}
POINTS = {"1,234.5": 1234.5, "20.25": 20.25, "7": 7}
WHOLES = {"1": 1, "20": 20, "7": 7}
TIMES = {"10:00": 36000, "13:08": 47280, "9:15": 33300}
DAY_FIRST = {"31/01/2024": days(2024, 1, 31), "05/03/2024": days(2024, 3, 5), "13/06/2024": days(2024, 6, 13)}
MONTH_FIRST = {"01/31/2024": days(2024, 1, 31), "03/05/2024": days(2024, 3, 5), "06/13/2024": days(2024, 6, 13)}
MONTHLY = {"01/11/2001": days(2001, 11, 1), "01/12/2001": days(2001, 12, 1), "01/01/2002": days(2002, 1, 1)}
FORTIES = {"06/15/44": days(1944, 6, 15), "06/15/49": days(1949, 6, 15), "06/15/55": days(1955, 6, 15)}
ISO = {"2024-01-31": days(2024, 1, 31), "2024-03-05": days(2024, 3, 5), "2024-06-13": days(2024, 6, 13)}


@pytest.fixture
def echo(upload):
    """Trains y = v. The target is in exponents of whole numbers, so that it shows no decimal mark."""

    def train(cells, *, formats=True, **options):
        rows = [{"v": cell, "y": "" if value is None else f"{round(value * 1000)}e-3"} for cell, value in cells.items()]
        return Trained(upload(as_csv(rows, ";"), **options), formats=formats)

    return train


def bodies(*cells):
    return {name: write([{"v": cell, "n": 1} for cell in cells]) for name, write in WRITERS.items()}


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        (KILOS, {"10 kg": 10, "10KG": 10, "10": 10, "10 lb": None, "10 g": None, "10%": None, "13:08": None}),
        (DOLLARS, {"$10": 10, "10": 10, "$1,234": 1234, "€10": None, "10 €": None, "£10": None}),
        ({"2 lbs": 2, "1 lb": 1, "5 lbs": 5}, {"1 lb": 1, "3 LBS": 3, "3 kg": None}),
        ({"2 m²": 2, "1 m2": 1, "5 m²": 5}, {"3 sqm": 3, "3 m": None, "3 m³": None}),
        (PERCENTS, {"12%": 0.12, "0.12": 0.12, "$12": None}),
        (WHOLES, {"12": 12, "12%": None, "12 kg": None, "$12": None}),
        (COMMAS, {"5.234": 5234, "5,234": 5.234, "5,25": 5.25, "5.25": 5.25}),
        (POINTS, {"5.234": 5.234, "5,234": 5234, "5,25": 5.25}),
        (TIMES, {"13:08": 47280, "1:08 pm": 47280, "13:08:30": 47310, "60": 60, "60 min": None}),
        (DAY_FIRST, {"01/02/2024": days(2024, 2, 1), "2024-01-02": days(2024, 1, 2), "2024Q2": days(2024, 4, 1)}),
        (MONTH_FIRST, {"01/02/2024": days(2024, 1, 2), "13/02/2024": days(2024, 2, 13)}),
        (MONTHLY, {"01/02/2002": days(2002, 2, 1), "Mar-02": days(2002, 3, 1)}),
        (FORTIES, {"06/07/45": days(1945, 6, 7), "Jan-30": days(1930, 1, 1), "06/07/2045": days(2045, 6, 7)}),
    ],
)
def test_one_row_is_read_as_in_training_in_every_format(echo, training, expected):
    model = echo(training)
    for cell, value in expected.items():
        assert {name: model.predict(body) for name, body in bodies(cell).items()} == {
            name: [value] for name in WRITERS
        }, cell


def test_a_row_in_another_unit_is_invalid_alone_and_says_why(echo):
    answer = echo(KILOS).answer(as_csv([{"v": "10 lb"}, {"v": "20 lb"}, {"v": "30 kg"}]))
    assert answer.columns["predictions"][2] == pytest.approx(30)
    assert all(word in answer.warnings[0].message for word in ("2 of 3", "in 'kg'", "line 2", "'10 lb'"))


@pytest.mark.parametrize(
    ("training", "cells", "way_out", "expected"),
    [
        (COMMAS, ["5.234", "5.25"], {"decimal": "point"}, [5.234, 5.25]),
        (POINTS, ["5,234", "5,25"], {"decimal": "comma"}, [5.234, 5.25]),
        (WHOLES, ["5,234", "7"], {"decimal": "point"}, [5234, 7]),
        (DAY_FIRST, ["01/02/2024", "01/13/2024"], {"date_order": "mdy"}, [days(2024, 1, 2), days(2024, 1, 13)]),
        (ISO, ["01/02/2024"], {"date_order": "dmy"}, [days(2024, 2, 1)]),
        (ISO, list(MONTHLY), {"date_order": "dmy"}, list(MONTHLY.values())),
    ],
)
def test_what_training_cannot_settle_is_refused_until_an_option_does(echo, training, cells, way_out, expected):
    model = echo(training)
    for body in bodies(*cells).values():
        with pytest.raises(InvalidError, match=f"{cells[0]}.*two ways.*{next(iter(way_out))}="):
            model.predict(body)
        assert model.predict(body, **way_out) == expected


def test_a_column_that_the_model_ignores_raises_a_doubt_but_settles_none(echo):
    model = echo(WHOLES)
    assert model.predict(b"v,other\n1.234,2\n") == [1.234]
    for body in (b'v,other\n1.234,"2,5"\n', b"v;other\n1.234;2,5\n"):
        with pytest.raises(InvalidError, match="two ways"):
            model.predict(body)


def test_numbers_stay_numbers_and_take_the_fast_path(echo):
    model = echo(COMMAS)
    for name in ("json rows", "json columns", "arrow"):
        body = WRITERS[name]([{"v": 5.234}])
        assert (model.reads_quickly(body), model.predict(body)) == (True, [5.234])
    for name in ("json rows", "json lines", "xlsx"):
        assert model.predict(WRITERS[name]([{"v": 5.234}, {"v": "5.234"}])) == [5.234, 5234]
    assert not model.reads_quickly(bodies("5.234")["commas"])
    assert echo(KILOS).reads_quickly(bodies("5.234")["commas"])


@pytest.mark.parametrize(
    ("training", "marker", "spellings", "usual"),
    [
        (POINTS, "-999", [-999, -999.0, "-999", "-999.0"], 5.5),
        (KILOS, "-999", [-999, "-999 kg"], 5.5),
        (POINTS, "unknown", ["unknown", "Unknown"], 5.5),
        (COMMAS, "-99,9", ["-99,9", "-99,90", -99.9], 5.5),
        (POINTS, "9,999", ["9,999", "9999", 9999], 5.5),
        (PERCENTS, "999%", ["999 %", 9.99], 5.5),
        (ISO, "1900-01-01", ["1900-01-01", "1900-01-01T00:00:00", "1 Jan 1900"], "2024-01-31"),
        (DAY_FIRST, "31/12/9999", ["31/12/9999", "9999-12-31"], "2024-01-31"),
    ],
)
def test_a_marker_of_missing_values_is_remembered(echo, training, marker, spellings, usual):
    model = echo(training | {marker: None}, missing=[marker])
    for cell in spellings:
        for name, body in bodies(cell).items():
            answer = model.answer(body)
            assert "has no value" in answer.warnings[0].message, (cell, name)
            assert model.predict(body) == [None]
    for name in ("json rows", "json columns", "arrow", *["commas"] * (training is not COMMAS)):
        assert model.reads_quickly(bodies(usual)[name]), name


def test_a_marker_counts_by_its_value_but_only_in_its_own_unit(upload):
    table = {"share": ["5%", "999 %"], "price": [5, 9.99], "day": [datetime.date(year, 1, 1) for year in (2024, 1900)]}
    values = upload(as_parquet(table), missing=["999%", "1900-01-01"]).values
    assert values == {"share": [0.05, None], "price": [5, 9.99], "day": ["2024-01-01", None]}
    assert upload("n;v\n1;2,5\n2;-99,90\n", missing=["-99,9"]).values["v"] == [2.5, None]


def test_a_categorys_marker_is_its_missing_level(upload):
    table = "v,y\n" + "Oslo,1\nRome,2\n-999,3\n" * 2
    model = Trained(upload(table, missing=["-999"]), missing="impute")
    for cell in ("-999", -999, "N/A", "NA"):
        assert [model.predict(body) for body in bodies(cell).values()] == [[3]] * len(WRITERS)


def test_a_short_csv_with_single_quotes_is_left_to_the_general_reader(upload):
    model = Trained(upload("v,x,y\n" + "Oslo,1,1\nRome,1,2\nRome,2,2\n" * 2))
    assert model.reads_quickly(b"v,x\nRome,1\n")
    assert not model.reads_quickly(b"v,x\n'Rome',1\n")


def test_a_model_of_typed_times_takes_written_ones(upload):
    table = {"v": [datetime.time(hour) for hour in (9, 10, 14)], "y": [9, 10, 14]}
    assert Trained(upload(as_parquet(table))).predict(b'[{"v": "13:30"}, {"v": 36000}]') == [13.5, 10]


def test_a_given_first_year_is_remembered_and_can_be_overruled(echo):
    model, body = echo(ISO, first_year=1930), b"v\n15 Jun 44\n"
    assert model.predict(body) == [days(1944, 6, 15)]
    assert model.predict(body, first_year=2000) == [days(2044, 6, 15)]
    assert echo(ISO).predict(body + b"15 Jun 55\n") == [days(2044, 6, 15), days(1955, 6, 15)]


def test_a_model_without_formats_reads_rows_as_it_always_did(echo):
    assert echo(KILOS, formats=False).predict(b"v\n10 lb\n") == [10]
    assert echo(WHOLES, formats=False).predict(b"v\n13:08\n5 kg\n") == [None, 5]
    assert echo(COMMAS, formats=False).predict(b"v\n5.234\n") == [5.234]
    assert echo(COMMAS, formats=False).predict(b"v;other\n5.234;2,5\n") == [5234]
    assert echo(FORTIES, formats=False).predict(b"v\n06/15/44\n06/15/55\n") == [days(2044, 6, 15), days(1955, 6, 15)]


@pytest.mark.parametrize(
    ("training", "cell", "words"), [(KILOS, "10 lb", "in 'lb'.*in 'kg'"), (FORTIES, "06/15/44", r"\?first_year=1900")]
)
def test_a_dataset_in_another_unit_or_century_is_not_scored(echo, upload, training, cell, words):
    reader = echo(training).predictor.scoring_reader

    def batches(cell):
        dataset = upload(f"v;y\n{cell};1\n")
        return list(reader.batches(open_source(dataset.path, dataset.result)))

    with pytest.raises(InvalidError, match=words):
        batches(cell)
    usual, value = list(training.items())[-1]
    assert batches(usual)[0].numbers[0, 0] == value


NUMBERS = [
    ["1.234", "5.678", "12", "2.5", "0.125", "1,234.5"],
    ["1.234", "5,678", "12", "2,5", "1.234,5"],
    ["5.234", "5,234", "7", "-999", "", "NA"],
    ["5 kg", "1.234 kg", "2,5 kg", "5 lb", "$1,234", "12%", "(5)", "13:08", "1. Rural", "n/a", "inf", "007"],
]
DATES = [
    ["2024-01-31", "2024-02-01", "5 Jan 2024", ""],
    ["01/02/2024", "13/02/2024", "05/06/24", "2024-01-31"],
    ["01/02/2024", "02/13/2024", "06/15/44", "06/15/55", "2024-01-31T10:00:00Z"],
    ["01/11/2001", "01/12/2001", "01/01/2002", "24-01-02", "2015Q1", "Jan-49", "Jan-50", "soon", ""],
]
LEVELS = ["Oslo", "Oslo", "Rome", "OSLO", " rome", "Ｒｏｍｅ", "Paris", "NA", "N/A", "", "-999"]


def messy_rows(draw, style, is_typed):
    """A few rows that mostly keep to one style. Only a format of typed cells can mix numbers and text."""

    def column(styles, natives=()):
        cells = styles[style % len(styles)] + (draw.choice(styles) if draw.random() < 0.25 else [])
        if natives and draw.random() < 0.25:
            cells = [*natives, *([] if is_typed else cells)]
        return lambda: draw.choice(cells)

    numbers = (NUMBERS, [1.234, 5.234, -999.0, 12.0])
    columns = {"a": column(*numbers), "b": column(*numbers), "day": column(DATES), "city": column([LEVELS])}
    columns |= {"other": column(NUMBERS + DATES)} if draw.random() < 0.5 else {}
    return [{name: cell() for name, cell in columns.items()} for _ in range(draw.randint(2, 4))]


def accepted(model, body):
    """For each row, the values read from it and its prediction. A refused table has no rows."""
    try:
        batch = model.reader.read(body, media_type_of(body), ReadOptions())
    except InvalidError:
        return []
    predictions = model.predictor.predict(batch, OR_NULL).columns["predictions"].round(7)
    return np.column_stack([batch.numbers, predictions])


@pytest.mark.parametrize(
    ("a", "b", "day"), [(COMMAS, WHOLES, DAY_FIRST), (POINTS, KILOS, FORTIES), (WHOLES, WHOLES, ISO)]
)
def test_a_tables_predictions_are_those_of_its_rows_sent_one_at_a_time(upload, a, b, day):
    draw = random.Random(12)
    columns = {"a": [*a, "-999"], "b": [*b, "-999"], "day": [*day, ""], "city": ["Oslo", "Rome", ""], "y": range(99)}
    training = [{name: draw.choice(cells) for name, cells in columns.items()} for _ in range(60)]
    model = Trained(upload(as_csv(training, ";"), missing=["-999"]), missing="impute")
    compared = Counter()
    for name, write in WRITERS.items():
        for style in range(12):
            rows = messy_rows(draw, style, is_typed=name in ("parquet", "arrow"))
            for row, together in zip(rows, accepted(model, write(rows)), strict=False):
                for alone in accepted(model, write([row])):
                    np.testing.assert_allclose(alone, together, rtol=1e-11, err_msg=f"{name}: {row} in {rows}")
                    compared[name] += np.isfinite(together).sum()
    assert min(compared[name] for name in WRITERS) >= 20, compared
    assert compared.total() >= 300
