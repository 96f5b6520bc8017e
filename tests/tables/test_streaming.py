"""Files of many blocks, in which the first rows do not tell the whole story."""

import multiprocessing
import random

import pytest

from fitline.tables.formats import delimited
from fitline.tables.storage.reading import read_rows

N_ROWS = 3_000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_block_bytes", lambda width: 4096)


def table(first, last, separator=","):
    rows = [f"{number}.5{separator}{first}\n" for number in range(N_ROWS)]
    return f"x{separator}v\n" + "".join(rows) + f"0.5{separator}{last}\n"


def last_value(dataset):
    return read_rows(dataset.path, N_ROWS, 1)["v"][0].as_py()


@pytest.mark.parametrize(("first", "last"), [("1.5", "oops"), ("1", "oops"), ("1.5", "1e999"), ("2024-01-01", "soon")])
def test_a_bad_value_in_the_last_row_is_caught(upload, first, last):
    dataset = upload(table(first, last))
    assert f"line {N_ROWS + 2}" in dataset["v"].problem
    assert last_value(dataset) is None


@pytest.mark.parametrize(
    ("first", "last", "read_first", "read_last"),
    [("10115", "01234", "10115", "01234"), ("", "Oslo", None, "Oslo"), ("NA", "EU", "NA", "EU"),
     ("1,234", "2,5", 1.234, 2.5), ("yes", "maybe", "yes", "maybe"), ("1.5", '"1,234.5"', 1.5, 1234.5)],
)  # fmt: skip
def test_the_last_row_can_change_how_the_first_is_read(upload, first, last, read_first, read_last):
    dataset = upload(table(first, last, ";"))
    assert (dataset["v"].problem, dataset.values["v"][0], last_value(dataset)) == (None, read_first, read_last)


def test_numbers_that_turn_out_to_be_a_few_among_words_keep_their_spelling(upload):
    dataset = upload("x,v\n" + "1,1.50\n" * 1000 + "1,a\n1,b\n" * 1000)
    assert (dataset["v"].type, dataset.values["v"][0]) == ("category", "1.50")


def test_lines_are_counted_across_short_blocks(upload, refusal):
    rows = [f"{number}.5,{'x' * 200}\n" + "\n" * (number % 7 == 0) for number in range(700)]
    body = "n,v\n" + "".join(rows)
    assert upload(body).result.n_rows == 700
    assert "line 802" in upload(body + "oops,x\n1.5,x\n")["n"].problem
    assert "Line 802" in refusal(body + "1,x,x\n" + "".join(rows))


def test_a_first_accent_far_down_decides_the_encoding(upload):
    dataset = upload(table("a" * 100, "Köln").encode("cp1252"))
    assert (dataset.result.reading.encoding, last_value(dataset)) == ("windows-1252", "Köln")
    assert dataset.warnings == ["encoding_guessed"]


def test_a_first_escaped_quote_far_down_is_read(upload):
    assert last_value(upload(table('"' + "a" * 100 + '"', '"2\\" pipe"'))) == '2" pipe'


def test_a_first_value_far_down_gives_its_column_a_name(upload):
    dataset = upload("x,y,\n" + "1,2,\n" * N_ROWS + "1,2,3\n")
    assert (dataset["column3"].missing, dataset.warnings) == (N_ROWS, ["columns_renamed"])


def test_a_first_missing_number_far_down_shows_what_na_means(upload):
    dataset = upload("v,x\nNA,1.5\n" + "two,2.5\n" * N_ROWS + "two,NA\n")
    assert (dataset.values["v"][:2], dataset["x"].missing) == ([None, "two"], 1)


def test_aligned_columns_hold_through_all_blocks(upload):
    dataset = upload("v             x\n" + "New York    1.5\nOslo           \n" * (N_ROWS // 2) + "Rio Grande 12.5\n")
    assert (last_value(dataset), dataset["x"].missing, dataset["x"].max) == ("Rio Grande", N_ROWS // 2, 12.5)


@pytest.mark.parametrize(("last", "code"), [("1,2", "ragged_row"), ('"open', "unclosed_quote")])
def test_a_broken_last_row_is_refused_by_its_line(refusal, last, code):
    detail = refusal(table("1", last))
    assert code in detail
    assert str(N_ROWS + 2) in detail


def test_totals_are_found_behind_many_empty_rows(upload):
    body = "g,y\n" + "a,1\n" * N_ROWS + f"Total,{N_ROWS}\n" + ",\n" * 10_000
    assert upload(body).result.n_rows == N_ROWS


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_blocks_may_end_anywhere_among_quotes_and_empty_lines(upload, end):
    draw = random.Random(0)
    notes = [
        "x" + "".join(draw.choices(["a", ",", '"', end, "é", "1"], k=draw.randrange(12))) + "x" for _ in range(N_ROWS)
    ]
    notes[1000] = f"x{end}" * 6000 + "x"
    rows = [f'{n}.5,"{note.replace(chr(34), chr(34) * 2)}"{end * draw.randint(1, 2)}' for n, note in enumerate(notes)]
    body = f"v,note{end}" + "".join(rows)
    dataset = upload(body + "oops,x")
    assert read_rows(dataset.path, 0, N_ROWS)["note"].to_pylist() == notes
    assert f"line {body.count(end) + 1} " in dataset["v"].problem


def test_five_thousand_columns(upload, monkeypatch):
    monkeypatch.undo()
    lines = [",".join(f"c{number}" for number in range(5000)), *(",".join([f"{row}.5"] * 5000) for row in range(3))]
    dataset = upload("\n".join(lines))
    assert [column.mean for column in dataset.result.columns] == [1.5] * 5000


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_a_table_after_its_parent_has(upload):
    body = table("1", "2")
    upload(body)
    child = multiprocessing.get_context("fork").Process(target=upload, args=(body,))
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
