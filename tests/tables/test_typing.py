"""What a column's cells make of its type and values."""

import datetime
import random

import pytest

from tests.tables.helpers import column

READ = [
    (["1.234", "2.5"], "number", [1.234, 2.5]),
    (["1,234", "2.5"], "number", [1234, 2.5]),
    (["1.234", "2,5"], "number", [1234, 2.5]),
    (["1,234", "1,234,567"], "number", [1234, 1234567]),
    (["0,123", "1,234"], "number", [0.123, 1.234]),
    (["12,34,567", "5"], "number", [1234567, 5]),
    (["1,5E-3", ",5"], "number", [0.0015, 0.5]),
    (["12%", "0.7 %", "-57%"], "number", [0.12, 0.007, -0.57]),
    (["$5", "0", " $ - ", "($7)"], "number", [5, 0, 0, -7]),
    (["5,-", "6,50", "7-", "8,-"], "number", [5, 6.5, -7, 8]),
    (["7-", "5.-"], "number", [-7, 5]),
    (["5 €/m²", "6 €/m²"], "number", [5, 6]),
    (["'12.5", "'13.5"], "number", [12.5, 13.5]),
    (["9 haİ"], "number", [9]),
    (["5 ha", "NA", "1ha"], "number", [5, None, 1]),
    (["1 year", "36 years"], "number", [1, 36]),
    (["1.5", "#DIV/0!", "."], "number", [1.5, None, None]),
    (["007.5", "1"], "number", [7.5, 1]),
    (["0", "1", "1"], "number", [0, 1, 1]),
    (["", "NA", "null"], "number", [None] * 3),
    (["10115", "01234"], "category", ["10115", "01234"]),
    (['="01234"', '="10115"'], "category", ["01234", "10115"]),
    (["EU", "NA", "N/A", "None"], "category", ["EU", "NA", None, "None"]),
    (["M", "F", "F"], "category", ["M", "F", "F"]),
    (["N", "N"], "category", ["N", "N"]),
    (["yes", "no", "maybe"], "category", ["yes", "no", "maybe"]),
    (["1st", "2nd", "3rd"], "category", ["1st", "2nd", "3rd"]),
    (["1 low", "2 mid", "3 high"], "category", ["1 low", "2 mid", "3 high"]),
    (["18-24", "25-34", "65+"], "category", ["18-24", "25-34", "65+"]),
    (["2010-11", "2011-12", "2012-13"], "category", ["2010-11", "2011-12", "2012-13"]),
    (["1.2.10", "1.3.0"], "category", ["1.2.10", "1.3.0"]),
    (["a", "b", "c", "6.0"], "category", ["a", "b", "c", "6"]),
    (["5'10\"", "6'1\""], "category", ["5'10\"", "6'1\""]),
    (["True", "0", "NA", "yes"], "boolean", [True, False, None, True]),
    (["01/02/2024", "13/02/2024"], "date", ["2024-02-01", "2024-02-13"]),
    (["1/1/2024", "2/2/2024"], "date", ["2024-01-01", "2024-02-02"]),
    (["Jan 5th, 2024", "5. März 2024", "2024-1-5"], "date", ["2024-01-05", "2024-03-05", "2024-01-05"]),
    (
        ["Mon Jan 15 10:00:00 UTC 2024", "Fri Feb  2 09:30:00 2024"],
        "date",
        ["2024-01-15T10:00:00Z", "2024-02-02T09:30:00Z"],
    ),
    (["2024-01", "2024-02"], "date", ["2024-01-01", "2024-02-01"]),
    (
        ["13/1/2024 1:05 pm", "2024-01-05T23:30:00.25-02"],
        "date",
        ["2024-01-13T13:05:00Z", "2024-01-06T01:30:00.250000Z"],
    ),
    (["2024-02-29", "NaT", "0000-00-00"], "date", ["2024-02-29", None, None]),
    (["1. Rural"] * 9 + ["2. Urban"], "category", ["1. Rural"] * 9 + ["2. Urban"]),
    (["1 Rural"] * 9 + ["2 Urban"], "category", ["1 Rural"] * 9 + ["2 Urban"]),
    (["1 Rural", "1 Rural", "2 Semi-urban"], "category", ["1 Rural", "1 Rural", "2 Semi-urban"]),
    (["1) Yes", "2) No"], "category", ["1) Yes", "2) No"]),
    (["(1) Yes", "(1) Yes"], "category", ["(1) Yes", "(1) Yes"]),
    (["1. Klasse", "2. Klasse"], "category", ["1. Klasse", "2. Klasse"]),
    (["1. Min", "2. Max"], "category", ["1. Min", "2. Max"]),
    (["1 - Poor", "2", "3", "4", "5 - Good"], "category", ["1 - Poor", "2", "3", "4", "5 - Good"]),
    (["0. Never", "1", "2"], "category", ["0. Never", "1", "2"]),
    (["1 PM", "2 PM", "12 PM"], "category", ["1 PM", "2 PM", "12 PM"]),
    (["1974:01", "1974:02"], "category", ["1974:01", "1974:02"]),
    (["13:08 Uhr", "10:00Z", "1:30 h"], "number", [47280, 36000, 5400]),
    (["2 hrs", "1 hr"], "number", [2, 1]),
    (["5 €", "EUR 6"], "number", [5, 6]),
    (["2015 Qtr1", "2015 Qtr2"], "date", ["2015-01-01", "2015-04-01"]),
    (["74-Jan", "75-Feb"], "date", ["1974-01-01", "1975-02-01"]),
    (["10-Dec", "14-Oct", "15-Mar"], "category", ["10-Dec", "14-Oct", "15-Mar"]),
    (["6/15/44", "6/15/1950", "6/15/1955"], "date", ["1944-06-15", "1950-06-15", "1955-06-15"]),
    (["1:10", "1:20", "1:30", "2:00"], "number", [4200, 4800, 5400, 7200]),
    (["2015-1", "2015/2", "2015-12"], "date", ["2015-01-01", "2015-02-01", "2015-12-01"]),
    (["2015-1", "2015-2", "2016-1"], "category", ["2015-1", "2015-2", "2016-1"]),
    (["2015-1", "2015-12", "2015-52"], "category", ["2015-1", "2015-12", "2015-52"]),
    (["2015年1月", "2015年12月"], "date", ["2015-01-01", "2015-12-01"]),
    (["3 rooms", "3 rooms"], "number", [3, 3]),
    (["5,- EUR", "6,50 EUR"], "number", [5, 6.5]),
    (["1", "2,3", "1,2,4"], "category", ["1", "2,3", "1,2,4"]),
    (["1", "2", "3", "2, 13"], "category", ["1", "2", "3", "2, 13"]),
    (["1", "2,3", "4"], "number", [1, 2.3, 4]),
    (["13:08", "0:00", "9:05:30", "NA"], "number", [47280, 0, 32730, None]),
    (["1:08 PM", "12:00 a.m.", "12:30:15pm"], "number", [47280, 0, 45015]),
    (["37:30", "-0:45", "120:00"], "number", [135000, -2700, 432000]),
    (["3:08.5", "0:00:01,25", "1:02:03.1"], "number", [188.5, 1.25, 3723.1]),
    (["2 days 03:00:00", "1 day, 0:00:01", "-1 days +23:00:00"], "number", [183600, 86401, -3600]),
    (["30000 days 00:00:01", "-999999 days +00:00:00"], "number", [2_592_000_001, -86_399_913_600]),
    (["(5) EUR", "(12) EUR", "(7) EUR"], "number", [-5, -12, -7]),
    (["16:9", "16:10", "4:3"], "category", ["16:9", "16:10", "4:3"]),
    (["50:50", "60:40", "70:30"], "category", ["50:50", "60:40", "70:30"]),
    (["1:10", "1:20", "1:40"], "category", ["1:10", "1:20", "1:40"]),
    (["2015Q1", "2015-Q2", "2015 q3", "2015:Q4"], "date", ["2015-01-01", "2015-04-01", "2015-07-01", "2015-10-01"]),
    (["Q1 2015", "Q2-2015", "3Q2015", "Q4'15"], "date", ["2015-01-01", "2015-04-01", "2015-07-01", "2015-10-01"]),
    (["2015M01", "2015m2", "2015-Mar", "Apr2015"], "date", ["2015-01-01", "2015-02-01", "2015-03-01", "2015-04-01"]),
    (["2015 JAN", "2016 JAN"], "date", ["2015-01-01", "2016-01-01"]),
    (["Jan-74", "Feb 74", "MAR74", "Okt '74"], "date", ["1974-01-01", "1974-02-01", "1974-03-01", "1974-10-01"]),
    (["Nov-15", "Dec-15", "Jan-16"], "date", ["2015-11-01", "2015-12-01", "2016-01-01"]),
    (["Jan-14", "Jan-15", "Jan-16"], "category", ["Jan-14", "Jan-15", "Jan-16"]),
    (["Jan 15", "Mar 22", "Oct 30"], "category", ["Jan 15", "Mar 22", "Oct 30"]),
    (["SET-01", "SET-40"], "category", ["SET-01", "SET-40"]),
    (["Q1", "Q2", "Q1-15", "1q21", "2015Q5"], "category", ["Q1", "Q2", "Q1-15", "1q21", "2015Q5"]),
    (["2015m2", "1980m2"], "number", [2015, 1980]),
    (["1999 apples", "2015 apples"], "number", [1999, 2015]),
    (["01/11/2001", "01/12/2001", "01/01/2002"], "date", ["2001-11-01", "2001-12-01", "2002-01-01"]),
    (["9/1/03", "3/1/01", "4/1/01", "2/1/02"], "date", ["2003-09-01", "2001-03-01", "2001-04-01", "2002-02-01"]),
    (["7/1/01", "10/1/01", "1/1/02"], "date", ["2001-07-01", "2001-10-01", "2002-01-01"]),
    (["6/15/44", "6/15/49", "6/15/55"], "date", ["1944-06-15", "1949-06-15", "1955-06-15"]),
    (["Dec-49", "Jan-50"], "date", ["1949-12-01", "1950-01-01"]),
    (["6/15/55", "6/15/99", "6/15/24"], "date", ["1955-06-15", "1999-06-15", "2024-06-15"]),
    (["6/15/25", "6/15/45"], "date", ["2025-06-15", "2045-06-15"]),
]
PROBLEMS = [
    (["1.5", "2.5", "ask agent"], ["line 4", "ask agent", "missing=ask%20agent", "types=v:category"]),
    ([*map(str, range(20)), "3 - see note"], ["line 22", "see note"]),
    (["ask", "1", "2"], ["line 2", "ask"]),
    (["unknown"] * 9 + ["1.5", "2.5", "3.5", "4.5"], ["line 2", "unknown"]),
    (["1,234", "5,678", "12"], ["line 2", "1,234", "decimal="]),
    (["1.234", "5.678"], ["line 2", "1.234", "decimal="]),
    (["1.5", "2.5", "3,5"], ["line 4", "3,5"]),
    (["1.5", "1e999"], ["line 3", "overflows"]),
    (["1", "-Inf"], ["line 3", "-Inf"]),
    (["5 ha", "6 ha", "300 m²"], ["line 4", "300 m²"]),
    (["$5", "$6", "€7"], ["line 4", "€7"]),
    (["5%", "6%", "0.07"], ["line 4", "0.07"]),
    (["$5k", "$1.2M"], ["line 2", "$5k"]),
    (["1", "2", "<5"], ["line 4", "<5"]),
    (["1", "2", "true"], ["line 4", "true"]),
    (["9007199254740993", "9007199254740995"], ["2^53", "types=v:category"]),
    (["01/02/2024", "03/04/2024"], ["line 2", "01/02/2024", "date_order="]),
    (["24-01-31", "24-02-15"], ["date_order="]),
    (["13/01/2024", "14/01/2024", "01/15/2024"], ["line 4", "01/15/2024"]),
    (["2024-02-28", "2024-02-30"], ["line 3", "2024-02-30"]),
    (["2024-02-28", "2024-02-27", "soon"], ["line 4", "soon"]),
    (["2024-02-28 10:00 CST"], ["line 2", "CST"]),
    (["01/11/2001", "01/12/2001"], ["date_order="]),
    (["01/03/2001", "01/12/2001", "01/02/2002"], ["date_order="]),
    (["01/07/2001", "01/07/2002", "01/07/2003"], ["date_order="]),
    (["01/02/2001", "01/03/2001", "01/02/2002", "01/03/2002"], ["date_order="]),
    (["59:30", "1:00:10"], ["line 2", "59:30", "h:mm:ss"]),
    (["13:08", "14:00", "15"], ["line 4", "'15'"]),
    (["13:08", "14:00", "14:75"], ["line 4", "14:75"]),
    (["1,5", "12,25", "1,2,5"], ["line 4", "1,2,5"]),
]
WAYS_OUT = [
    (["1,234"], {"decimal": ","}, [1.234]),
    (["1,234"], {"decimal": "point"}, [1234]),
    (["1.234"], {"decimal": "comma"}, [1234]),
    (["01/02/2024"], {"date_order": "mdy"}, ["2024-01-02"]),
    (["24-01-31"], {"date_order": "ymd"}, ["2024-01-31"]),
    (["1.5", "Ask Agent"], {"missing": ["ask agent"]}, [1.5, None]),
    (["1.5", "-999.0", " -999"], {"missing": ["-999"]}, [1.5, None, None]),
    (["EU", "NA"], {"missing": ["NA"]}, ["EU", None]),
    (["1.50", "x", "2"], {"types": ["v:category"]}, ["1.50", "x", "2"]),
    (["01", "02"], {"types": ["v:number"]}, [1, 2]),
    (["1", "0"], {"types": ["v:boolean"]}, [True, False]),
    (["20240131"], {"types": ["v:date"]}, ["2024-01-31"]),
    (["9007199254740993"], {"types": ["v:category"]}, ["9007199254740993"]),
    (["6/15/24", "6/15/05", "6/15/2024"], {"first_year": 1910}, ["1924-06-15", "2005-06-15", "2024-06-15"]),
    (["6/15/44", "6/15/55"], {"first_year": 2000}, ["2044-06-15", "2055-06-15"]),
    (["Jan-14", "Jan-15"], {"types": ["v:date"]}, ["2014-01-01", "2015-01-01"]),
    (["13:08", "9:00"], {"types": ["v:category"]}, ["13:08", "9:00"]),
]


@pytest.mark.parametrize(("cells", "kind", "values"), READ)
def test_cells_are_read_as_they_were_meant(upload, cells, kind, values):
    dataset = upload(column(*cells))
    assert (dataset["v"].type, dataset["v"].problem, dataset.values["v"]) == (kind, None, values)
    assert dataset["v"].missing == values.count(None)


@pytest.mark.parametrize(("cells", "words"), PROBLEMS)
def test_an_unsafe_column_is_named_and_the_rest_is_kept(upload, cells, words):
    dataset = upload(column(*cells))
    assert all(word in dataset["v"].problem for word in ["'v'", *words]), dataset["v"].problem
    assert dataset["v"].type != "category"
    assert (dataset["n"].problem, dataset.values["n"]) == (None, list(range(len(cells))))


@pytest.mark.parametrize(("cells", "options", "values"), WAYS_OUT)
def test_an_option_settles_each_doubt(upload, cells, options, values):
    dataset = upload(column(*cells), **options)
    assert (dataset["v"].problem, dataset.values["v"]) == (None, values)


def test_other_columns_settle_marks_and_order(upload):
    dataset = upload("a;b;c;d\n1.234;2,5;01/02/2024;25/12/2023\n")
    assert (dataset.values["a"], dataset.values["c"]) == ([1234], ["2024-02-01"])


def test_codes_with_commas_are_lists_beside_decimal_points(upload):
    table = 'a,b,x\n1,"1,4",2.5\n"2,3","3,1",3.25\n"3,12",2,1.5\n'
    dataset = upload(table)
    assert dataset.values == {"a": ["1", "2,3", "3,12"], "b": ["1,4", "3,1", "2"], "x": [2.5, 3.25, 1.5]}
    assert dataset.warnings == ["codes_kept"] * 2
    assert upload(table, types=["a:number"]).values["a"] == [1, 2.3, 3.12]
    assert upload('a,x\n"2,3",1\n4,2\n', decimal="point").values["a"] == ["2,3", "4"]


@pytest.mark.parametrize(("cell", "value"), [("12,5", 12.5), ("3,0", 3), ("9,99", 9.99), ("4,4", 4.4)])
def test_fractions_with_commas_stay_numbers_beside_decimal_points(upload, cell, value):
    assert upload(f"a;x\n2,3;2.5\n{cell};3.25\n").values["a"] == [2.3, value]


def test_firsts_of_months_settle_the_order_unless_a_date_does(upload):
    rows = "a,b\n01/11/2001,03/04/2005\n01/12/2001,03/04/2005\n01/01/2002,"
    assert upload(rows + "03/04/2005\n").values["b"][0] == "2005-04-03"
    assert upload(rows + "03/14/2005\n").values["a"][0] == "2001-01-11"


def test_a_year_of_days_without_their_year_is_no_series_of_months(upload):
    days = [datetime.date(2023, 1, 1) + datetime.timedelta(day) for day in range(365)]
    assert upload(column(*(f"{day:%b-%d}" for day in days)))["v"].type == "category"
    months = [datetime.date(year, month, 1) for year in range(2001, 2025) for month in range(1, 13)]
    for style in ("%b-%y", "%b %y"):
        assert upload(column(*(f"{month:{style}}" for month in months))).values["v"] == list(map(str, months[:100]))


def test_years_that_tear_a_column_apart_late_move_its_first_rows_too(upload):
    dataset = upload(column(*["06/15/44"] * 400_000, "06/15/55"))
    assert (dataset.values["v"][0], dataset["v"].format.first_year) == ("1944-06-15", 1900)
    assert "1900 to 1999" in dataset.result.warnings[0].message


def test_a_bare_point_between_commas_is_a_decimal_point(upload):
    assert upload("a,b\n1.234,5.678\n").values == {"a": [1.234], "b": [5.678]}
    assert "decimal=" in upload('a,b\n1.234,"5,678"\n')["a"].problem


def test_a_currency_shows_whether_the_usual_marks_hold(upload):
    assert upload('a,b\n"$312,450",1\n').values["a"] == [312450]
    assert "decimal=" in upload("a,b\n312.450 €,1\n")["a"].problem


def test_bare_na_is_missing_only_where_text_is_quoted(upload):
    assert upload('"g","y"\n"EU",1\nNA,2\n"NA",NA\n').values == {"g": ["EU", None, "NA"], "y": [1, 2, None]}
    assert upload('"g","y"\nEU,1\nNA,2\n').values["g"] == ["EU", "NA"]


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["01", "02"], "codes_kept"),
        (["5%"], "unit_removed"),
        (["a", "Subtotal", "b"], "totals_among_rows"),
        (["Oslo", "OSLO"], "spellings_merged"),
        (["NY", "ny"], "similar_levels"),
        (["13:08"], "unit_removed"),
        (["1", "1,2,3"], "codes_kept"),
        (["1", "-"], "read_as_missing"),
        (["13/1/99"], "two_digit_years"),
    ],
)
def test_an_assumption_is_said(upload, cells, code):
    assert upload(column(*cells)).warnings == [code]


def test_large_integers_are_usable_where_rounding_is_harmless(upload):
    nanoseconds = upload(column("1700000000000000001", "1700086400000000003"))["v"]
    assert (nanoseconds.rounded, nanoseconds.problem) == (True, None)
    assert not upload(column("9007199254740991", "1"))["v"].rounded


@pytest.mark.parametrize("affixes", ["{}", "{} €", "{}%"])
@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_correctly_rounded(upload, affixes, mark):
    draw = random.Random(1)
    digits = [f"{draw.randrange(10**9)}.{draw.randrange(10**25):025}" for _ in range(99)] + [
        "9007199254740992.9999999999"
    ]
    expected = [float(text + "e-2" * ("%" in affixes)) for text in digits]
    assert upload(column(*(affixes.format(text.replace(".", mark)) for text in digits))).values["v"] == expected


def test_a_type_for_an_unknown_column_is_refused(refusal):
    assert "'zip'" in refusal(column("1"), types=["zip:category"])


def test_pairs_that_may_be_codes_get_a_warning_beside_decimal_points(upload):
    table = "x;v\n0.5;21,35\n1.25;7\n"
    dataset = upload(table)
    assert (dataset.values["v"], dataset.warnings) == ([21.35, 7], ["decimal_marks_differ"])
    assert upload(table.replace(".", ",")).warnings == upload(table, types=["v:number"]).warnings == []


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "k.A.", "2"],
        ["1", "no & 50%", "2"],
        ["1,234", "5,678"],
        ["01/02/2024", "03/04/2024"],
        ["9007199254740993", "9007199254740995"],
    ],
)
def test_each_remedy_of_a_problem_mends_the_column(upload, cells):
    table = column(*cells).replace("n;v", "n;a: b")
    dataset = upload(table)
    remedies = dataset["a: b"].remedies
    assert str(remedies[0]) in dataset["a: b"].problem
    assert dataset.result.warnings[0].remedies == remedies
    for remedy in remedies:
        value = [remedy.value] if remedy.parameter in ("missing", "types") else remedy.value
        mended = upload(table, **{remedy.parameter: value})["a: b"]
        assert (mended.problem, mended.remedies) == (None, ()), remedy
