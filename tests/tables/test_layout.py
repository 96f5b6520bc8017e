"""Where a table starts and ends, and what is refused on the way."""

import gzip
import re

import pyarrow as pa
import pytest

from fitline.errors import InvalidError
from tests.tables.helpers import as_arrow, xlsx

ROWS_AB = {"g": ["a", "b"], "x": [1, 3], "y": [2, 5]}
# Enough rows to show that a word over the numbers is the only one.
LONGER = "".join(f"town {n},{n}.5\n" for n in range(10))
TOWNS = {"g": [f"town {n}" for n in range(10)], "y": [n + 0.5 for n in range(10)]}
LAID_OUT = {
    "questions over one column of numbers": ("g,y\nWhere do you live?,How old are you?\n" + LONGER, TOWNS),
    "a ticker over one column of numbers": ("g,y\n,AB\n" + LONGER, TOWNS),
    "a rare level named Response": (
        "g,h\nNone,a\nResponse,b\nNone,c\n",
        {"g": ["None", "Response", "None"], "h": [*"abc"]},
    ),
    "a level that is worded as a note": (
        "g,y\nNote: a,1\nb,2\nNote: a,\n",
        {"g": ["Note: a", "b", "Note: a"], "y": [1, 2, None]},
    ),
    "a level named All": (
        "g,x,y\nSome,1,2\nNone,2,3\nAll,3,5\nSome,4,1\n",
        {"g": ["Some", "None", "All", "Some"], "x": [1, 2, 3, 4], "y": [2, 3, 5, 1]},
    ),
    "headings over names in lower case": (
        "Details,Values\ntown,price\n" + LONGER,
        {"town": TOWNS["g"], "price": TOWNS["y"]},
    ),
    "types under capitalised names": ("G,Y\nstring,float\n" + LONGER, {"G": TOWNS["g"], "Y": TOWNS["y"]}),
    "the names twice": ("g,x,y\ng,x,y\na,1,2\nb,3,5\n", ROWS_AB),
    "a title with a quarter": ("Sales,Q1 2024\ng,y\n" + LONGER, TOWNS),
    "a title with a bare date": ("Sales,31.01.2024\ng,y\n" + LONGER, TOWNS),
    "a title over periods": ("Yields,As of 31.01.2024\n1m,3m\n1,2\n3,5\n4,4\n", {"1m": [1, 3, 4], "3m": [2, 5, 4]}),
    "a title over years": (
        "People,As of 31.01.2024,Final\ng,2019,2020\na,1,2\nb,3,5\nc,4,4\n",
        {"g": ["a", "b", "c"], "2019": [1, 3, 4], "2020": [2, 5, 4]},
    ),
    "a survey's boxes to tick": (
        "Age?,Travel,\nOpen-Ended Response,Bus,Car\n31,Bus,\n45,Bus,Car\n",
        {"Age?": [31, 45], "Travel Bus": ["Bus", "Bus"], "Travel Car": [None, "Car"]},
    ),
    "pandas' pivot table": (",v,v\nkind,x,y\ng,,\na,1,2\nb,3,5\n", ROWS_AB),
    "a heading under the units": (
        "g,x,y\n,(kg),(m)\nEurope,,\na,1,2\nb,3,5\n",
        {"g": ["Europe", "a", "b"], "x": [None, 1, 3], "y": [None, 2, 5]},
    ),
    "right-aligned words, first": (
        "    city  y\nNew York  1\n    Oslo  2\nNew York  3\n",
        {"city": ["New York", "Oslo", "New York"], "y": [1, 2, 3]},
    ),
    "right-aligned words, after numbers": (
        "  y     city\n1.5 New York\n2.5     Oslo\n  3 New York\n",
        {"y": [1.5, 2.5, 3], "city": ["New York", "Oslo", "New York"]},
    ),
    "one rule under aligned names": (
        "g         y\n------------\nNew York  1\nOslo      2\nRome\n",
        {"g": ["New York", "Oslo", "Rome"], "y": [1, 2, None]},
    ),
    "spaced names over tabs": ("g x y\na\t1\t2\nb\t3\t5\n", ROWS_AB),
    "aligned words beside one number": (
        "a  b  c  d  y\n" + "p  q  r  s  1\n" * 5,
        {"a": ["p"] * 5, "b": ["q"] * 5, "c": ["r"] * 5, "d": ["s"] * 5, "y": [1] * 5},
    ),
    "single quotes around the names alone": ("'g','y'\n" + LONGER, TOWNS),
    "quotes as Python writes them": ("'g','y'\n\"L'Aquila\",1\n'Rome',2\n", {"g": ["L'Aquila", "Rome"], "y": [1, 2]}),
    "a count of records below": ("g,x,y\na,1,2\nb,3,5\n2 records\n", ROWS_AB),
    "a stamp below": ("g,x,y\na,1,2\nb,3,5\nExported:,2024-01-31,\n", ROWS_AB),
    "a source under one column": ("y\n1\n2\n\nSource: registry\n", {"y": [1, 2]}),
    "a chance sum after a cell of two lines": (
        'g,y\na,100\nb,22\n"c\nd",1\ne,123\n',
        {"g": ["a", "b", "c\nd", "e"], "y": [100, 22, 1, 123]},
    ),
    "a chance sum where an empty line follows each row": ("y\n\n100\n\n22\n\n1\n\n123\n", {"y": [100, 22, 1, 123]}),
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
    "one column named by two years": ("From 2023 2024\n1\n2\n", {"From 2023 2024": [1, 2]}),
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
    "a cell left blank among aligned ones": (
        "y    n  g\n1.5  1  New York\n2.5     Oslo\n4    2  Rome\n",
        {"y": [1.5, 2.5, 4], "n": [1, None, 2], "g": ["New York", "Oslo", "Rome"]},
    ),
    "as R prints": (
        "           mpg cyl\nMazda RX4 21.0   6\nFiat 128  32.4   4\nValiant   18.1   6\n",
        {"(index)": ["Mazda RX4", "Fiat 128", "Valiant"], "mpg": [21, 32.4, 18.1], "cyl": [6, 4, 6]},
    ),
    "aligned names of two words, under a title": (
        "Sales by town\n\nhome town    net price\nNew York           1.5\nSan Jose          12.5\n",
        {"home town": ["New York", "San Jose"], "net price": [1.5, 12.5]},
    ),
    "names that are not quite over their values": (
        "      x  y\nOslo     1  2\nBergen   3  5\nTromso   4  4\n",
        {"(index)": ["Oslo", "Bergen", "Tromso"], "x": [1, 3, 4], "y": [2, 5, 4]},
    ),
    "aligned thousands": ("g     y\nab    1,200.5\ncd   13,400.5\n", {"g": ["ab", "cd"], "y": [1200.5, 13400.5]}),
    "aligned by tabs": (
        "city\t\ty\nOslo\t\t1\nSan Francisco\t2\nRome\t\t3\n",
        {"city": ["Oslo", "San Francisco", "Rome"], "y": [1, 2, 3]},
    ),
    "tabs beside spaces": ('x  y\tg\n1.5   2\t"a b"\n3 4\tc\n', {"x": [1.5, 3], "y": [2, 4], "g": ["a b", "c"]}),
    "spaces within values between tabs": ("item no\ty\nA 1\t5\nB 2\t6\n", {"item no": ["A 1", "B 2"], "y": [5, 6]}),
    "a gap between tabs": ("a\tb\tc\n1\t\t3\n\t5\t6\n", {"a": [1, None], "b": [None, 5], "c": [3, 6]}),
    "single quotes": (
        "'g','y'\n'a, b',1\n'O''Neil',2\n'5\" d\\'or',3\n",
        {"g": ["a, b", "O'Neil", "5\" d'or"], "y": [1, 2, 3]},
    ),
    "single quotes where needed": ("g y\n'a b' 1\nc 2\nd 3\ne 4\n", {"g": ["a b", "c", "d", "e"], "y": [1, 2, 3, 4]}),
    "apostrophes": ("g,h\n's Gravendeel,boys'\n't Zand,x\n", {"g": ["'s Gravendeel", "'t Zand"], "h": ["boys'", "x"]}),
    "a rare value in single quotes": ("g,y\n'Q',1\nb,2\nc,3\n", {"g": ["'Q'", "b", "c"], "y": [1, 2, 3]}),
    "one backslash before a quote": ('g,y\n"2\\" pipe",1\n"3\\"",2\n', {"g": ['2" pipe', '3"'], "y": [1, 2]}),
    "a backslash that ends a value": ('g,y\n"C:\\",1\n"D:\\",2\n', {"g": ["C:\\", "D:\\"], "y": [1, 2]}),
    "repeated names": ("a,b, a,a_1\n1,2,3,4\n", {"a_1_": [1], "b": [2], "a_2": [3], "a_1": [4]}),
    "empty names": ("a,,,d\n1,2,3,4\n5,6,7,8\n", {"a": [1, 5], "column2": [2, 6], "column3": [3, 7], "d": [4, 8]}),
    "repeated names in JSON": ('[{"a": 1, "a ": 2}]', {"a_1": [1], "a_2": [2]}),
    "repeated names in Arrow": (as_arrow(pa.table([[1], [2]], names=["a", "a"])), {"a_1": [1], "a_2": [2]}),
    "names over two rows": (
        "y,Spring,,Fall,\n,rain,sun,rain,sun\n9,2,3,4,5\n6,7,8,9,1\n",
        {"y": [9, 6], "Spring rain": [2, 7], "Spring sun": [3, 8], "Fall rain": [4, 9], "Fall sun": [5, 1]},
    ),
    "years over names": (
        "Births\n,2019,,2020,\ng,m,f,m,f\na,2,3,4,5\nb,7,8,9,1\n",
        {"g": ["a", "b"], "2019 m": [2, 7], "2019 f": [3, 8], "2020 m": [4, 9], "2020 f": [5, 1]},
    ),
    "years under names": (
        "g,gdp,,pop,\n,2019,2020,2019,2020\na,2,3,4,5\nb,7,8,9,1\n",
        {"g": ["a", "b"], "gdp 2019": [2, 7], "gdp 2020": [3, 8], "pop 2019": [4, 9], "pop 2020": [5, 1]},
    ),
    "one group beside a plain name": (
        "y,Spring,\n,rain,sun\n9.5,2,3\n6,7,8\n",
        {"y": [9.5, 6], "Spring rain": [2, 7], "Spring sun": [3, 8]},
    ),
    "pandas' grouped names": (
        ",x,x,y\n,min,max,min\ng,,,\na,1,2,3\nb,4,5,6\n",
        {"g": ["a", "b"], "x min": [1, 4], "x max": [2, 5], "y min": [3, 6]},
    ),
    "a title over a row index": ("Sales,,\n,x,y\na,1,2\nb,3,5\n", {"(index)": ["a", "b"], "x": [1, 3], "y": [2, 5]}),
    "a price download": (
        "Price,Close,Open\nTicker,AB,AB\nDate,,\n2024-01-02,1.5,2\n2024-01-03,2.5,3\n",
        {"Date": ["2024-01-02", "2024-01-03"], "Close": [1.5, 2.5], "Open": [2, 3]},
    ),
    "a download of two prices": (
        "Price,Low,Low,Top\nTicker,A,B,A\nDate,,,\n2024-01-02,1.5,2,4\n2024-01-03,2.5,3,5\n",
        {"Date": ["2024-01-02", "2024-01-03"], "Low A": [1.5, 2.5], "Low B": [2, 3], "Top A": [4, 5]},
    ),
    "a survey's kinds of answer": ("y,Bus?\n,Response\n1,a\n2,b\n", {"y": [1, 2], "Bus?": ["a", "b"]}),
    "a survey's questions and ids": (
        'Q1,Q2\nHow old are you?,Your town\n"{""ImportId"":""1""}","{""ImportId"":""2""}"\n31,a\n45,b\n28,a\n',
        {"Q1": [31, 45, 28], "Q2": ["a", "b", "a"]},
    ),
    "types under the names": ("x,y\nfloat,float\n1,2\n3,5\n", {"x": [1, 3], "y": [2, 5]}),
    "a level named Response": (
        "g,y\nResponse,\nNone yet,1\nResponse,2\n",
        {"g": ["Response", "None yet", "Response"], "y": [None, 1, 2]},
    ),
    "a dated title": ("Sales;As of 31.01.2024\ncity;y\na;1\nb;2\n", {"city": ["a", "b"], "y": [1, 2]}),
    "a title of phrases": ("Sales by home town,Made by Ann\nx,y\n1,2\n3,5\n", {"x": [1, 3], "y": [2, 5]}),
    "a title with a year": ("Sales 2024;North\nx;y\n1;2\n3;5\n", {"x": [1, 3], "y": [2, 5]}),
    "periods as names": ("g,1m,12m\na,1.5,2\nb,3,4\n", {"g": ["a", "b"], "1m": [1.5, 3], "12m": [2, 4]}),
    "periods over percentages": ("1m,3m\n50%,25%\n75%,100%\n", {"1m": [0.5, 0.75], "3m": [0.25, 1]}),
    "row names without a name": (
        "x,y\nFiat,1.5,4\nKia,2.5,6\n",
        {"(index)": ["Fiat", "Kia"], "x": [1.5, 2.5], "y": [4, 6]},
    ),
    "row numbers without a name": ("g,y\n0,a,4\n1,b,6\n", {"(index)": [0, 1], "g": ["a", "b"], "y": [4, 6]}),
    "notes in any column": ("g,x,y\na,1,2\nb,3,5\nRemarks,,\n,checked twice,\n,,by hand\n", ROWS_AB),
    "a sentence right below": ("g,x,y\na,1,2\nb,3,5\nAll prices are in euros\n", ROWS_AB),
    "numbered footnotes": ('g,x,y\na,1,2\nb,3,5\n\nFootnotes:\n1,"Not final"\n2,"In euros"\n', ROWS_AB),
    "many notes": ("g,x,y\na,1,2\nb,3,5\nNotes:,,\n" + "See the web,,\n" * 20, ROWS_AB),
    "a footnote right below": ("g,x,y\na,1,2\nb,3,5\n1) Not final,,\n", ROWS_AB),
    "a note that mentions a total": ("g,x,y\na,1,2\nb,3,5\n\nTotal sales are estimated\n", ROWS_AB),
    "a note with commas": ("g,x,y\na,1,2\nb,3,5\nData from SSB, table B, with thanks, Ann\n", ROWS_AB),
    "years in names, over kinds": (
        "g,x 2023,x 2024\n,Real,Plan\na,1,2\nb,3,5\n",
        {"g": ["a", "b"], "x 2023": [1, 3], "x 2024": [2, 5]},
    ),
    "two unnamed columns first": (",,x\na,p,1\nb,q,2\n", {"(index)": ["a", "b"], "column2": ["p", "q"], "x": [1, 2]}),
    "details below": ("g,x,y\na,1,2\nb,3,5\n\nMade by,Ann\n", ROWS_AB),
    "a last row with only its name": (
        "g,y\nOslo,1\nRome,2\nNew York,\n",
        {"g": ["Oslo", "Rome", "New York"], "y": [1, 2, None]},
    ),
    "a firm named Total among others": (
        "g,y\nBP,2\nEni,3\nTotal,5\nOMV,4\nAker,7\nYPF,9\n",
        {"g": ["BP", "Eni", "Total", "OMV", "Aker", "YPF"], "y": [2, 3, 5, 4, 7, 9]},
    ),
    "NA as among the numbers": ("g,y\ntwo,NA\nNA,2\n", {"g": ["two", None], "y": [None, 2]}),
    "NA as among a sheet's numbers": (
        xlsx(S=[["g", "y"], ["two", "NA"], ["NA", 2]]),
        {"g": ["two", None], "y": [None, 2]},
    ),
    "NA among codes": ("g,y\nEU,NA\nNA,2\n", {"g": ["EU", "NA"], "y": [None, 2]}),
    "NA where no number is missing": ("g,y\ntwo,1\nNA,2\n", {"g": ["two", "NA"], "y": [1, 2]}),
    "totals in JSON": ('{"columns": {"g": ["a", "b", "Total"], "y": [1, 2, 3]}}', {"g": ["a", "b"], "y": [1, 2]}),
}
REFUSED = [
    (
        "g,v,x,y\nB,p,4,1\nA,p,52,300.5\nA,q,55,411\nA,,107,711.5\nC,p,9,2\n",
        ["ambiguous_totals", "nothing in column 'v'"],
    ),
    ("g,v,x\nB,p,4\nA,p,52\nA,q,55.5\nA,All,107.5\nC,p,9\n", ["ambiguous_totals", "'All'"]),
    ("g,x\nB,4\nA,52\nA,55.5\nA Ergebnis,107.5\nC,9\n", ["ambiguous_totals", "'A Ergebnis'"]),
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
    ('"a,b"\n"1,2"\n"3,4"\n', ["rows_quoted_whole"]),
    ("name,x\nSmith, Ann,1.5\nLee, Bo,2.5\n", ["ragged_row", "Line 2"]),
    ("city,price\nOslo,2,5\nRome,3,75\nBonn,1,5\nKiel,9,25\nBern,4,5\n", ["ragged_row", "Line 2"]),
    ("city,price\nOslo,2,500.5\nRome,3,750.25\n", ["ragged_row", "Line 2"]),
    ("id,price\n" + "".join(f"{n},{n * 7},5\n" for n in range(1, 9)), ["ragged_row", "Line 2"]),
    ("a b c\n1 2 3\n4 5\n6 7 8\n9 9 9\n", ["ragged_row", "Line 3"]),
    ("a\tb\tc\n1\t\t3\n4\t5\n6\t7\t8\n9\t9\t9\n", ["ragged_row"]),
    ("g,x\nA,52\nA,55\nA Total,107\nB,4\nB,6\nC,9\nC,1\n", ["ambiguous_totals", "'A Total'"]),
    ("g,x\nB,4\nB,6\nC,9\nA,52\nA,55\nA Total,107\nD,1\n", ["ambiguous_totals", "'A Total'"]),
    ("g,x\nB,4\nB,6\nC,9\nA,52\nA,55\nA Total,107\n", ["ambiguous_totals", "'A Total'"]),
    ("g,x\nB,4\nB,6\nSumme A,107\nA,52\nA,55\nC,9\n", ["ambiguous_totals", "'Summe A'"]),
    ("g,v,x\nB,p,4\nA,p,52\nA,q,55\nA,Subtotal,107\nC,p,9\nC,q,2\n", ["ambiguous_totals", "'v'"]),
    ("g,x,y\nB,4,1\nA,52,300.5\nA,55,411\n,107,711.5\nC,9,2\nC,2,3\n", ["ambiguous_totals", "nothing in"]),
    (
        "g,x\n" + "".join(f"item {n},{n}.25\n" for n in range(301)) + "Subtotal,45225.25\nlast,1\n",
        ["ambiguous_totals", "'Subtotal'"],
    ),
    ("1.5,2\n3,4\n", ["missing_header", "header_row=0"]),
    ("1 ? 83.6\n2 23.9 85.1\n3 39.5 62.8\n", ["missing_header", "header_row=0"]),
    ("a  1.5 2\nb  2.5 3\nc  3.5 4\n", ["missing_header"]),
    ("Oslo,2019\nBergen,2020\n", ["missing_header"]),
    ("g,y\na,1\nb,2\nSubtotal,3\nc,4\nSubtotal,4\nTotal,7\n", ["ambiguous_totals", "footer_rows="]),
    ("g,y\na,1\nb,2\nTotal,50\n", ["ambiguous_totals", "Line 4"]),
    ("g,y\nTotal,9\na,1\nb,2\nc,6\n", ["ambiguous_totals", "'Total'", "'g'", "footer_rows=0"]),
    ("g,y\na,1\na,2\na Total,3\nb,4\nb,6\nb Total,10\nc,0\n", ["ambiguous_totals", "'a Total'"]),
    ("0,1\n1,3\n2,5\n", ["missing_header"]),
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
        ("g,y\ntwo,NA\nNA,2\n", {"types": ["g:category"]}, {"g": ["two", "NA"], "y": [None, 2]}),
        ("g     y\na b   1\nc     2\n", {"separator": " "}, {"g": ["a b", "c"], "y": [1, 2]}),
    ],
    ids=range(11),
)
def test_an_option_overrides_what_would_be_found(upload, body, options, values):
    assert upload(body, **options).values == values


def test_a_second_row_of_names_is_left_out_unless_the_header_is_given(upload):
    body = "Report,Sales\nx,y\n1,2\n3,5\n4,4\n"
    dataset = upload(body)
    assert dataset.values == {"Report": [1, 3, 4], "Sales": [2, 5, 4]}
    assert "?header_row=2" in dataset.result.warnings[0].message
    assert upload(body, header_row=1).result.n_rows == 4


@pytest.mark.parametrize("first", ["A,ask,3", "A,<5,<5", "A,low,low"])
def test_a_first_row_with_stray_words_is_no_second_header(upload, first):
    assert upload(f"g,x,y\n{first}\nB,low,2\nC,3,4\nD,5,6\nE,7,9\nF,2,2\n").result.n_rows == 6


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("repeated names", "columns_renamed", "column 3 is 'a_2'"),
        ("empty names", "columns_renamed", "column 2 is 'column2'"),
        ("names over two rows", "names_joined", "lines 1 to 2"),
        ("row names without a name", "index_assumed", "Line 1"),
        ("notes in any column", "notes_skipped", "line 4"),
        ("NA as among the numbers", "read_as_missing", "?types=g:category"),
    ],
)
def test_what_was_assumed_is_told(upload, name, code, words):
    (warning,) = upload(LAID_OUT[name][0]).result.warnings
    assert warning.code == code
    assert words in warning.message


@pytest.mark.parametrize("names", ["g,y", "g,Price as of Jan 2024"])
def test_a_stray_word_in_the_first_row_of_a_known_level_is_data(upload, names):
    assert upload(f"{names}\ntown 3,ask\n" + LONGER).result.n_rows == 11


@pytest.mark.parametrize(
    "body",
    ["a,b\n1,2\n3\n4,5\n", "1.5,2\n3,4\n", "g,y\na,1\nb,2\nTotal,50\n", "a,a\nNA,NA\nx,1\nNote: y\n", b"g\nK\xf6ln\n"],
)
def test_each_option_that_a_message_suggests_is_a_remedy(upload, body):
    try:
        told = [(warning.message, warning.remedies) for warning in upload(body).result.warnings]
    except InvalidError as error:
        told = [(error.detail, error.remedies)]
    assert told
    for text, remedies in told:
        suggested = re.findall(r"\?(\w+)=", text)
        assert set(suggested) == {remedy.parameter for remedy in remedies}


def test_a_label_like_a_subtotals_is_pointed_out(upload):
    assert upload("g,y\nA,1\nA,2\nA Total,9\nB,4\n").warnings == ["totals_among_rows"]


@pytest.mark.parametrize(
    ("cells", "is_index"),
    [("abcdef", True), ("012012", True), ("730391", True), ("ababab", False), ("555777", False), ("567567", False)],
)
def test_an_unnamed_first_column_is_no_row_index_if_it_labels_groups(upload, cells, is_index):
    dataset = upload(",y\n" + "".join(f"{cell},1.5\n" for cell in cells))
    assert dataset["(index)"].row_index is is_index


def test_a_row_of_words_amid_the_data_is_never_the_header(upload):
    dataset = upload("name,price\nA,1\nB,2\n\nC,ask\nD,3\nE,4\nF,5\n")
    assert dataset.result.n_rows == 6
    assert "line 5" in dataset["price"].problem
