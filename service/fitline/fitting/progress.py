"""How far a fit has come."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fitline.schemas.results import Progress


class ProgressTracker:
    """Turns progress within a stage into the whole fit's, which never goes back."""

    def __init__(self, report: Callable[[Progress], None]) -> None:
        self._report = report
        self._start = self._end = 0.0
        self._latest = Progress()
        self._thread = threading.get_ident()
        # The share of the whole that stages are measured in, while they are those of a first part of the fit.
        self.span = 1.0

    def stage(self, end: float) -> None:
        self._start, self._end = self._latest.fraction, end * self.span

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a pass that is no measure of the current stage."""
        end = self._end
        self._end = self._start
        yield
        self._end = end

    def advance(self, share: float = 0.0, **losses: float | None) -> None:
        """Only the fit's own thread reports."""
        if threading.get_ident() != self._thread:
            return
        fraction = max(self._latest.fraction, self._start + share * (self._end - self._start))
        self._latest = self._latest.model_copy(update={"fraction": fraction, **losses})
        self._report(self._latest)
