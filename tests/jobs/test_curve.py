import numpy as np

from fitline.jobs.curve import MOST_POINTS, Curve
from fitline.schemas.results import Progress


def test_a_curve_spans_the_whole_run_evenly_in_few_points():
    curve = Curve()
    assert curve.history() is None
    for epoch in range(1234):
        for _ in range(2):
            curve.add(Progress(epoch=epoch, train_loss=1 / (1 + epoch)))
        history = curve.history()
        assert (history.epoch[0], history.epoch[-1]) == (0, epoch)
        assert min(epoch + 1, MOST_POINTS / 2) <= len(history.epoch) <= MOST_POINTS
    assert set(np.diff(history.epoch[:-1])) == {16}
    assert history.train_loss == [1 / (1 + epoch) for epoch in history.epoch]


def test_each_fold_starts_the_curve_anew():
    curve = Curve()
    for epoch in [*range(500), 0, 1, 2]:
        curve.add(Progress(epoch=epoch))
    assert curve.history().epoch == [0, 1, 2]
