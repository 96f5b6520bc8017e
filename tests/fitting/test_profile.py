import threading

import pytest

from fitline.errors import InvalidError
from fitline.pipeline import fit as pipeline
from tests.fitting.helpers import Fitted, sample


@pytest.mark.parametrize("options", [{}, {"validation": {"fraction": 0.3}}, {"where": "x > 0"}])
def test_the_sample_that_is_drawn_during_a_fit_is_the_one_drawn_after_it(options, monkeypatch):
    draw, threads = pipeline.training_sample, []
    monkeypatch.setattr(
        pipeline, "training_sample", lambda *given: threads.append(threading.get_ident()) or draw(*given)
    )
    data = sample(9000)
    during, after = (
        Fitted(data, features=["x", "g"], partition_rows=size, **options).model.internals.profile.columns[:2]
        for size in (2000, 9000)
    )
    assert [thread == threading.get_ident() for thread in threads] == [False, True]
    assert [(each.edges, each.counts) for each in during] == [(each.edges, each.counts) for each in after]


def test_a_refused_fit_leaves_no_thread_behind():
    before = set(threading.enumerate())
    with pytest.raises(InvalidError, match="cannot determine"):
        Fitted(sample(6), features=["poly(x, 9)"], partition_rows=2)
    assert set(threading.enumerate()) <= before
