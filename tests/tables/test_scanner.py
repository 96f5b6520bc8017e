"""The compiled parser of CSV gives what Arrow's does, or declines."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import fitline
from fitline.tables.formats import delimited
from fitline.tables.formats.records import count_lines
from fitline.tables.formats.scanner import BlockScanner
from fitline.tables.parsing import traits as t

FLOATS = BlockScanner(1, b",", {0: t.POINT}, reads_na=True)


def floats(texts):
    columns = FLOATS.columns("".join(f"{text}\n" for text in texts).encode() + b"0.000000\n", len(texts) + 1)
    return columns and columns[0].to_pylist()[:-1]


def test_numbers_are_rounded_correctly():
    generator = np.random.default_rng(0)
    values = generator.standard_normal(20_000) * 10.0 ** generator.integers(-220, 220, 20_000)
    values = values[(np.abs(values) < 1e12) | (np.abs(values) > 1e30)].tolist()  # In between, some are exact ties.
    halfway = [(Decimal(value) + Decimal(np.nextafter(value, 0))) / 2 for value in values]
    texts = [*map(repr, values), *(f"{each:.18e}" for each in halfway), "-0.0", "0.000012345678901234567", "1E+22"]
    assert np.array(floats(texts)).tobytes() == np.array(list(map(float, texts))).tobytes()


@pytest.mark.parametrize(
    "text", ["9007199254740993", "1" * 21, "1e999", "1e-320", "1e", "-", "1.5x", " 1", "1,2", "nan"]
)
def test_what_it_cannot_be_sure_of_is_declined(text):
    assert floats([text]) is None


def test_any_block_that_it_takes_is_read_as_arrow_reads_it():
    chance = random.Random(0)
    scanner = BlockScanner(3, b";", {0: t.COMMA, 2: t.NUMBER}, reads_na=True)
    cells = [["1,5", "-2", "", "NA", "3,0123456789e-5"], ["a", '"b;c"', "", '""', "é "], ["7", "-12", "0", "", "NA"]]
    types = {"a": pa.float64(), "b": pa.string(), "c": pa.int64()}
    conversion = csv.ConvertOptions(column_types=types, decimal_point=",", null_values=["", "NA"])
    n_taken = 0
    for _ in range(2_000):
        end = chance.choice(["\n", "\r\n"])
        text = "".join(";".join(map(chance.choice, cells)) + end for _ in range(4))
        at = chance.randrange(len(text))
        block = (text[:at] + chance.choice(["", *'";\n\r-+e,.0N ']) + text[at + chance.randrange(2) :]).encode()
        if columns := scanner.columns(block, count_lines(block)):
            n_taken += 1
            expected = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=list(types)),
                csv.ParseOptions(delimiter=";"),
                conversion,
            )
            assert pa.table(columns, names=list(types)).equals(expected), block
    assert 300 < n_taken < 1_500


def test_a_long_file_switches_to_it_with_the_same_answers(monkeypatch):
    model = fitline.fit({"y": [1, 3, 4, 9], "x": [0.5, 1.5, 2.5, 9.5], "n": [1, 9, 2, 4]}, "y", on_warning=id)
    rows = (f"{at:03},{at / 7 if at != 900 else '$5'},{at}\n" for at in range(1, 1000))
    body = ("id,x,n\n" + "".join(rows)).encode()
    monkeypatch.setattr(delimited, "_block_bytes", lambda _: 2_000)
    expected = model.predict(body, keep="id", invalid="null")
    taken = []
    columns = BlockScanner.columns
    monkeypatch.setattr(BlockScanner, "columns", lambda *given: taken.append(found := columns(*given)) or found)
    monkeypatch.setattr(delimited, "_compiling", delimited._Compiling(5_000, 0))
    assert model.predict(body, keep="id", invalid="null").equals(expected)
    assert sum(each is None for each in taken) == 1 < len(taken)
