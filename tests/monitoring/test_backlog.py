from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from fitline.limits import MIB
from fitline.monitoring.backlog import Backlog
from fitline.schemas.results import Input
from fitline.tables.batch import InputBatch


class Served:
    model = SimpleNamespace(inputs=[Input(name="x", type="number"), Input(name="g", type="category")])


def test_a_flood_is_sampled_in_bounded_memory_and_a_quiet_model_keeps_its_rows():
    backlog = Backlog()
    busy, quiet = ((Served(), name, False) for name in ("busy", "quiet"))
    x = np.arange(50_000.0)
    batch = InputBatch(np.column_stack([x, np.ones(len(x))]), [pa.array(x.astype(str))], {})
    for _ in range(100):
        backlog.add(busy, batch, len(x), MIB)
    backlog.add(quiet, InputBatch(np.array([[7.0]]), [["seven"]], {}), 1, 30)

    *flood, few = backlog.waiting()
    assert sum(rows.n_rows for rows in flood) == 5_000_000
    assert sum(rows.size for rows in flood) < 12 * MIB
    for kept in (rows.batch() for rows in flood):
        assert kept.numbers[:, 0].astype(str).tolist() == kept.texts[0]
    assert few.batch().texts == [["seven"]]


def test_many_busy_models_together_take_bounded_memory():
    backlog = Backlog()
    batch = InputBatch(np.ones((10_000, 1)), [["a"] * 10_000], {})
    for model in range(100):
        backlog.add((Served(), str(model), False), batch, 10_000, 30_000)
    assert all(rows.n_rows == 10_000 and rows.n_kept >= 64 for rows in backlog.waiting())
    assert sum(rows.size for rows in backlog.waiting()) < 25 * MIB


@pytest.mark.parametrize(("size", "kept_as"), [(5, list), (10, pa.array), (1000, list)])
def test_the_end_of_a_flood_of_batches_counts_as_much_as_its_start(size, kept_as):
    backlog = Backlog()
    kind = Served(), "busy", False
    texts = [kept_as(["a"] * size)]
    for start in range(0, 400_000, size):
        backlog.add(kind, InputBatch(np.arange(start, start + size, 1.0)[:, None], texts, {}), size, 0)
    waiting = backlog.waiting()
    assert sum(rows.n_kept for rows in waiting) < 40_000
    assert all(len(rows.texts[0]) == rows.n_kept for rows in waiting)
    mean = sum(rows.n_rows * rows.batch().numbers.mean() for rows in waiting) / 400_000
    assert mean == pytest.approx(200_000, rel=0.001)


def test_a_flood_of_single_rows_is_thinned_evenly_and_none_goes_uncounted():
    backlog = Backlog()
    kind = Served(), "busy", False
    for x in range(50_000):
        backlog.add(kind, InputBatch(np.array([[x % 2 + x // 25_000]], float), [["a"]], {}), 1, 30)
    waiting = backlog.waiting()
    assert sum(rows.n_rows for rows in waiting) == 50_000
    assert sum(rows.n_kept for rows in waiting) < 13_000
    assert sum(rows.n_rows * rows.batch().numbers.mean() for rows in waiting) == pytest.approx(50_000, rel=0.002)
