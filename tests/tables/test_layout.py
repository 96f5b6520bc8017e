"""Where a table starts and ends, and what is refused on the way."""

import gzip

import pytest

from tests.tables.helpers import xlsx

LAID_OUT = {
    "years as names": (
        "country,2019,2020\nNO,1.5,2\nSE,3,4\n",
        {"country": ["NO", "SE"], "2019": [1.5, 3], "2020": [2, 4]},
    ),
    "only years as names": ("2019,2020\n1,2\n3,4\n", {"2019": [1, 3], "2020": [2, 4]}),
    "pandas' default names": ("0,1\n1.5,2\n3,4\n", {"0": [1.5, 3], "1": [2, 4]}),
    "wavelengths as names": ("y,400.5,402\n1,2,3\n", {"y": [1], "400.5": [2], "402": [3]}),
    "one column of decimal commas": ("price\n1,5\n2\n3,25\n", {"price": [1.5, 2, 3.25]}),
    "one column under a title": ("Prices\n\nprice\n1\n2\n3\n", {"price": [1, 2, 3]}),
    "one column with spaces": ("home town\nNew York\nSan Jose\n", {"home town": ["New York", "San Jose"]}),
    "two whole numbers": ("x,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
    "a title over two columns": ("Sales\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
    "details over two columns": ("By,Ann\nOn,2024-01-31\n\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
    "semicolons within values": ("name,tags\nA,x;y\nB,z;w\n", {"name": ["A", "B"], "tags": ["x;y", "z;w"]}),
    "commas within names": ("a, kg;b, m\n1,5;2,5\n", {"a, kg": [1.5], "b, m": [2.5]}),
    "NumPy's header": ("# x y\n1.0e+00 2.5e+00\n", {"x": [1], "y": [2.5]}),
    "text only": ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
    "a first row with gaps": ("a,b,c\n,x,\n1,y,2\n", {"a": [None, 1], "b": ["x", "y"], "c": [None, 2]}),
    "line ends within quotes": ('"a\nb",c\n"x\r\n\ny",1\nz,2\n', {"a\nb": ["x\r\n\ny", "z"], "c": [1, 2]}),
    "backslashes before quotes": ('a,b\n"x \\"y\\", z",1\n', {"a": ['x "y", z'], "b": [1]}),
    "names in brackets": ("[a],[b]\n1,2\n", {"[a]": [1], "[b]": [2]}),
    "a name that starts as Parquet does": ("PAR1,y\n1,2\n", {"PAR1": [1], "y": [2]}),
    "a row of markers": ("a,b\n1.5,2.5\nNA,NA\n", {"a": [1.5, None], "b": [2.5, None]}),
    "a last row that is a sum by chance": ("x,y\n0,0\n1,2\n2,4\n3,6\n", {"x": [0, 1, 2, 3], "y": [0, 2, 4, 6]}),
    "a level named Average": ("g,y\nGood,1\nPoor,3\nAverage,2\n", {"g": ["Good", "Poor", "Average"], "y": [1, 3, 2]}),
    "a firm named Total": (
        "g,y\nBP,5\nEni,6\nOMV,4\nTotal,5\n",
        {"g": ["BP", "Eni", "OMV", "Total"], "y": [5, 6, 4, 5]},
    ),
    "a name that is a statistic": ("g,y\nTom,1\nAnn,3\nMax,4\n", {"g": ["Tom", "Ann", "Max"], "y": [1, 3, 4]}),
    "a chance sum beside a gap": ("x,y\n1,5\n2,7\n3,8\n6,\n", {"x": [1, 2, 3, 6], "y": [5, 7, 8, None]}),
    "a series that doubles": ("x\n" + "".join(f"{2**n}\n" for n in range(30)), {"x": [2**n for n in range(30)]}),
    "a rare flag": ("x\n1\n" + "0\n" * 20 + "1\n", {"x": [1, *[0] * 20, 1]}),
    "a bare sum under one column": ("y\n10.5\n20.25\n31\n44\n105.75\n", {"y": [10.5, 20.25, 31, 44]}),
    "a bare sum and average": ("y,z\n101.5,3\n202,4\n603,8\n906.5,5\n", {"y": [101.5, 202, 603], "z": [3, 4, 8]}),
    "a bare sum with a decimal comma": (
        "y;z\n10,5;1\n20,25;1\n31;2\n61,75;\n",
        {"y": [10.5, 20.25, 31], "z": [1, 1, 2]},
    ),
    "a bare sum beside a rounded average": (
        "g,y,z\na,10.5,1\nb,20.25,1\nc,31,2\n,61.75,1\n",
        {"g": ["a", "b", "c"], "y": [10.5, 20.25, 31], "z": [1, 1, 2]},
    ),
    "NumPy's header between commas": ("# x,y\n1.0e+00,2.5e+00\n", {"x": [1], "y": [2.5]}),
    "a name that counts": ("# rooms,y\n1,2.5\n", {"# rooms": [1], "y": [2.5]}),
    "a bare sum set apart": ("y,z\n1,3\n2,4\n6,8\n\n9,15\n", {"y": [1, 2, 6], "z": [3, 4, 8]}),
    "a sum of all regions": ("g,y\na,1\nb,2\nAll regions,3\n", {"g": ["a", "b"], "y": [1, 2]}),
    "rounded averages": (
        "g,y,z\n" + "a,100,1\nb,300,2\n" * 3 + "Average,200,2\n",
        {"g": ["a", "b"] * 3, "y": [100, 300] * 3, "z": [1, 2] * 3},
    ),
    "psql's count under one column": ("  y\n-----\n 1.5\n 2.5\n(2 rows)\n", {"y": [1.5, 2.5]}),
    "a title over rows that start with a time": (
        "Sales\nat,y\n2024-01-05 10:00,1\n2024-01-06 10:00,2\n",
        {"at": ["2024-01-05T10:00:00Z", "2024-01-06T10:00:00Z"], "y": [1, 2]},
    ),
    "UTF-32": ("é,y\n1,2\n".encode("utf-32"), {"é": [1], "y": [2]}),
    "a title with a comma": ("Prices, Oslo\nx,y\n1,2\n3,5\n", {"x": [1, 3], "y": [2, 5]}),
    "details right above": ("Report,Sales\nYear,2024\nx,y\n1,2\n3,5\n4,4\n", {"x": [1, 3, 4], "y": [2, 5, 4]}),
    "dates as names": ("g,1/22/20\nNY,1\nCA,3\n", {"g": ["NY", "CA"], "1/22/20": [1, 3]}),
    "steps as names": ("5,10,15,20\n7,1,4,2\n", {"5": [7], "10": [1], "15": [4], "20": [2]}),
    "R's index out of order": ('"y"\t"z"\n"4"\t1\t5\n"2"\t3\t6\n', {"(index)": [4, 2], "y": [1, 3], "z": [5, 6]}),
    "several statistics": ("g,y\na,1\nb,5\nMin,1\nMax,5\nMedian,3\n", {"g": ["a", "b"], "y": [1, 5]}),
    "totals in JSON": ('{"columns": {"g": ["a", "b", "Total"], "y": [1, 2, 3]}}', {"g": ["a", "b"], "y": [1, 2]}),
}
REFUSED = [
    ("a,b\n1,2\n\n3\n4,5\n", ["ragged_row", "Line 4"]),
    ("a,b\n1,2\n3,4\n5", ["ragged_row", "Line 4"]),
    ("a,b\nx,2\ny,4\nz", ["ragged_row", "Line 4"]),
    ("a,b\r\n1,2\r\n3,4\r\n5,6,\r\n", ["ragged_row", "Line 4"]),
    ('Title\n\na,b\n"x\ny",2\nz,4\nw,5,6\n', ["ragged_row", "Line 7"]),
    ("a,b\n1,2,5\n2,3,5\n3,4,5\n", ["ragged_row", "Line 2"]),
    ("a,b,c\n1,2\n3,4\n5,6\n", ["ragged_row", "Line 2"]),
    ('a,b\n1,x\n2,"y\n3,z\n', ["unclosed_quote", "line 3"]),
    ('a,b\n1,x\n2,"y', ["unclosed_quote", "line 3"]),
    ('a,b\n1,"x\n2,"y"\n3,"z"\n', ["unclosed_quote", "line 2"]),
    ('a,"b\n1,2\n', ["unclosed_quote", "line 1"]),
    ("a,b\n1,2\n" + "3,4\n" * 300 + "x\n" * 5000, ["ragged_row", "Line 303"]),
    ("a,b, a\n1,2,3\n", ["duplicate_column", "'a'"]),
    ("a,,,d\n1,2,3,4\n5,6,7,8\n", ["unnamed_column", "Column 2"]),
    ('"a,b"\n"1,2"\n"3,4"\n', ["rows_quoted_whole"]),
    ("a,,c\n1,2,3\n", ["unnamed_column", "Column 2"]),
    ("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n", ["unnamed_column", "Column 3"]),
    ("1.5,2\n3,4\n", ["missing_header", "header_row=0"]),
    ("Oslo,2019\nBergen,2020\n", ["missing_header"]),
    ("g,y\na,1\nb,2\nSubtotal,3\nc,4\nSubtotal,4\nTotal,7\n", ["ambiguous_totals", "footer_rows="]),
    ("g,y\na,1\nb,2\nTotal,50\n", ["ambiguous_totals", "Line 4"]),
    ("g,y\nTotal,9\na,1\nb,2\nc,6\n", ["ambiguous_totals", "'Total'", "'g'", "footer_rows=0"]),
    ("g,y\na,1\na,2\na Total,3\nb,4\nb,6\nb Total,10\nc,0\n", ["ambiguous_totals", "'a Total'"]),
    ("0,1\n1,3\n2,5\n", ["missing_header"]),
    ("y    n  g\n1.5  1  New York\n2.5     Oslo\n4    2  Rome\n", ["ragged_row", "Line 2"]),
    ("a,b\n", ["empty_table"]),
    ("a,b1,23,4", ["empty_table", "--data-binary"]),
    ("", ["empty_table"]),
    (" \n\n,,\n", ["empty_table"]),
    (gzip.compress(b""), ["empty_table"]),
    ("a,b\né,1\n".encode("utf-16")[:-1], ["wrong_encoding", "encoding="]),
    ("<!DOCTYPE html><html>", ["unsupported_format", "HTML"]),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ["unsupported_format", "Excel"]),
]


@pytest.mark.parametrize("name", LAID_OUT)
def test_the_table_is_found(upload, name):
    body, values = LAID_OUT[name]
    assert upload(body).values == values


@pytest.mark.parametrize(("body", "words"), REFUSED, ids=range(len(REFUSED)))
def test_an_unsafe_file_is_refused_by_its_cause(refusal, body, words):
    detail = refusal(body)
    assert all(word in detail for word in words), detail


@pytest.mark.parametrize(
    ("body", "options", "values"),
    [
        ("1.5,2\n3,4\n", {"header_row": 0}, {"column1": [1.5, 3], "column2": [2, 4]}),
        ("1.5,2\n3,4\n", {"header_row": 1}, {"1.5": [3], "2": [4]}),
        ("p,q\n1,2\nx,y\n3,4\n", {"header_row": 3}, {"x": [3], "y": [4]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("a,b\n1,2\nend, of, file\n", {"footer_rows": 1}, {"a": [1], "b": [2]}),
        ("g,y\na,1\nb,2\nTotal,3\n", {"footer_rows": 0}, {"g": ["a", "b", "Total"], "y": [1, 2, 3]}),
        ("a,b\nŁódź,1\n".encode("cp1250"), {"encoding": "windows-1250"}, {"a": ["Łódź"], "b": [1]}),
        (xlsx(One=[["a"], [1]], Two=[["b"], [2]]), {"sheet": "two"}, {"b": [2]}),
        (xlsx(One=[["a"], [1]], Two=[["b"], [2]]), {"sheet": "2"}, {"b": [2]}),
    ],
    ids=range(9),
)
def test_an_option_overrides_what_would_be_found(upload, body, options, values):
    assert upload(body, **options).values == values


def test_a_second_row_of_names_is_pointed_out(upload):
    warnings = upload("Report,Sales\nx,y\n1,2\n3,5\n4,4\n").result.warnings
    assert "?header_row=2" in warnings[0].message


def test_a_row_of_words_amid_the_data_is_never_the_header(upload):
    dataset = upload("name,price\nA,1\nB,2\n\nC,ask\nD,3\nE,4\nF,5\n")
    assert dataset.result.n_rows == 6
    assert "line 5" in dataset["price"].problem
