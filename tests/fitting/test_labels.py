import numpy as np
import pyarrow as pa
import pytest

from fitline.fitting.labels import label_rows
from fitline.tables.schema import Column, Summary
from fitline.tables.storage.reading import in_memory_source
from fitline.terms.crossing import CrossedLevels
from fitline.terms.levels import UNSEEN
from fitline.terms.variable import Variable


def labelled(runs, kind, imputes=False):
    column = Column(name="g", type=kind, missing=0)
    summary = Summary(n_rows=sum(map(len, runs)), columns=[column])
    source = in_memory_source([pa.record_batch({"g": run}) for run in runs], summary)
    index, codes = label_rows(Variable("g"), column, source, imputes)
    return [index.value(code) for code in range(len(index))], [index.value(code) for code in codes]


@pytest.mark.parametrize(
    "values",
    [[7.0, -2.0, 7.0, 3.0], [7.0, 1e15, 7.0, 3.0], [0.0, -0.0, 0.5, 1.0], [2.0, None, 1.0, 2.0], [1e300, 1e300] * 2],
)
def test_numbers_are_labelled_in_order_whether_or_not_they_are_close_whole_ones(values):
    labels, rows = labelled([pa.array(values[:3]), pa.array(values[3:])], "number")
    assert rows == values
    assert labels == sorted(set(values) - {None}) + [None] * (None in values)


@pytest.mark.parametrize("stored", [pa.array, lambda texts: pa.array(texts).dictionary_encode()])
def test_texts_are_labelled_across_runs_with_the_missing_label_last(stored):
    runs = [stored(["b", None, "(missing)"]), stored(["é", "a", "b"])]
    assert labelled(runs, "category") == (["(missing)", "a", "b", "é", None], ["b", None, "(missing)", "é", "a", "b"])
    assert labelled(runs, "category", imputes=True) == (["a", "b", "é", None], ["b", None, None, "é", "a", "b"])


@pytest.mark.parametrize("size", [4, 2**30])
def test_a_crossing_numbers_the_combinations_that_occur_without_overflow(size):
    random = np.random.default_rng(0)
    columns = list(random.choice([0, 1, size - 1], (4, 60)))
    crossing, codes = CrossedLevels.of([size] * 4, columns)
    distinct, expected = np.unique(np.transpose(columns), axis=0, return_inverse=True)
    assert codes.tolist() == crossing.encode(columns).tolist() == expected.ravel().tolist()
    assert np.array_equal(np.transpose(crossing.decode(np.arange(len(crossing)))), distinct)

    asked = random.choice([UNSEEN, 0, 1, 2, size - 1, size], (4, 500))
    known = {tuple(row): code for code, row in enumerate(distinct)}
    wanted = [known.get(tuple(row), UNSEEN) for row in asked.T]
    assert crossing.encode(list(asked)).tolist() == wanted
    assert [crossing.encode(list(row[:, None])).item() for row in asked.T] == wanted
