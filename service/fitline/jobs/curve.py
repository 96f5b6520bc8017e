"""The loss curve of a fit that is still running."""

from fitline.schemas.results import History, Progress

MOST_POINTS = 100


class Curve:
    """Keeps evenly spaced reports from the whole run, and never more than MOST_POINTS, since every event holds them."""

    def __init__(self) -> None:
        self._kept: list[Progress] = []
        self._latest: Progress | None = None
        self._n_seen = 0
        self._stride = 1

    def add(self, progress: Progress) -> None:
        previous = self._latest.epoch if self._latest else None
        if progress.epoch is None or progress.epoch == previous:
            return
        if previous is not None and progress.epoch < previous:  # Each fold descends anew.
            self._kept.clear()
            self._n_seen = 0
            self._stride = 1
        if self._n_seen % self._stride == 0:
            self._kept.append(progress)
        if len(self._kept) == MOST_POINTS:
            del self._kept[1::2]
            self._stride *= 2
        self._n_seen += 1
        self._latest = progress

    def history(self) -> History | None:
        """Up to the latest epoch. None before the first."""
        if self._latest is None:
            return None
        points = self._kept if self._kept[-1] is self._latest else [*self._kept, self._latest]
        fields = ("epoch", "train_loss", "validation_loss", "validation_r2")
        return History().model_copy(update={name: [getattr(point, name) for point in points] for name in fields})
