import numpy as np
import pyarrow as pa
import pytest

from fitline.errors import InvalidError
from fitline.exports.vetting_tables import UnvettedTables
from fitline.prediction.model import Details
from fitline.schemas.results import Input
from fitline.terms import label_index
from fitline.terms.label_index import LabelIndex
from fitline.terms.levels import MISSING, UNSEEN
from tests.fitting.helpers import read_back


def stored_and_vetted(index):
    tables = read_back(Details(tables=index.stored_as("ids"))).tables
    return UnvettedTables(tables).take_labels("ids", Input(name="id", type=index.type))


@pytest.mark.parametrize("most_hashed", [0, 1000])
@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("n_rows", [1, 3, 900])
def test_texts_are_found_as_a_dictionary_finds_them(monkeypatch, most_hashed, has_missing, n_rows):
    monkeypatch.setattr(label_index, "MAX_LEVELS", most_hashed)
    rng = np.random.default_rng(n_rows)
    words = sorted({"".join(rng.choice(list("abé語😀"), rng.integers(1, 6))) for _ in range(900)})
    known = [*rng.permutation(words[::2]).tolist(), *[None] * has_missing]
    index, order = LabelIndex.sorting("category", pa.array(known))
    codes = {None: MISSING} | {known[at]: code for code, at in enumerate(order)}
    asked = [None, *rng.choice(words, n_rows).tolist()]
    for column in (asked, pa.array(asked), pa.array(asked).dictionary_encode()):
        assert stored_and_vetted(index).encode(column).tolist() == [codes.get(text, UNSEEN) for text in asked]


def test_numbers_are_found_alone_and_together():
    index = stored_and_vetted(LabelIndex.sorting("number", np.array([7.0, np.nan, -0.0, 2.5]))[0])
    asked = np.array([0.0, 7, 8, -1, np.nan, 2.5])
    expected = [0, 2, UNSEEN, UNSEEN, 3, 1]
    assert index.encode(asked).tolist() == expected
    assert [index.encode(number).item() for number in asked[:, None]] == expected
    assert [index.label(code) for code in range(4)] == ["0", "2.5", "7", "(missing)"]


@pytest.mark.parametrize(
    ("text", "offsets"),
    [(b"ba", [0, 1, 2]), (b"aa", [0, 1, 2]), (b"a\xff", [0, 1, 2]), (b"ab", [0, 9, 2]), (b"ab", [0, 0, 2]), (b"", [0])],
)
def test_damaged_labels_are_refused(text, offsets):
    tables = UnvettedTables({"ids.text": np.frombuffer(text, np.uint8), "ids.offsets": np.array(offsets)})
    with pytest.raises(InvalidError, match="labels of"):
        tables.take_labels("ids", Input(name="id", type="category"))
