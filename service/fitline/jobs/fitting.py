"""A fit, as it runs in a worker process."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from fitline.fitting.checks import check_engine
from fitline.fitting.planning import plan_fit
from fitline.jobs.cluster import open_engine
from fitline.jobs.curve import Curve
from fitline.limits import Limits
from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Progress
from fitline.store.files import DatasetFile, write_details

REPORT_SECONDS = 0.05
_UNMAP_SECONDS = 0.1


class Throttle:
    """Passes progress on at a bounded rate, with the curve so far.

    A change of message always passes, since no other may follow for long.
    """

    def __init__(self, report: Callable[[Progress], None]) -> None:
        self.latest = Progress()
        self._report = report
        self._curve = Curve()
        self._passed_at = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        self._curve.add(progress)
        now = time.monotonic()
        if now - self._passed_at >= REPORT_SECONDS or progress.message != self.latest.message:
            self._passed_at = now
            self._report(progress.model_copy(update={"history": self._curve.history()}))
        self.latest = progress

    def waiting(self, message: str | None) -> None:
        self(self.latest.model_copy(update={"message": message}))


def fit_and_save(
    spec: FitSpec,
    data: DatasetFile,
    validation: DatasetFile | None,
    limits: Limits,
    details_path: Path,
    report: Callable[[Progress], None],
) -> tuple[str, Progress]:
    """The model as JSON, which crosses in half the time of its pickle, and the last progress.

    Its details go straight to their file, not through the server.
    """
    # Imported here because it loads Numba, and the server imports this module to name the function.
    from fitline.pipeline.fit import fit

    plan = plan_fit(spec, data.record, validation.record if validation else None, limits)
    check_engine(plan, bool(data.reach.scheduler and (data.is_external or (validation and validation.is_external))))
    throttle = Throttle(report)
    sources = data.source(), validation.source() if validation else None
    with open_engine(data.reach.scheduler, throttle.waiting) as engine:
        # Sampling external files takes a whole pass, so that waits until the model has rows to predict.
        model, details = fit(plan, *sources, throttle, engine, profile=not data.is_external)
    write_details(details_path, details)
    # Unmapping a large file takes a tenth as long as its fit, so it waits until the result has been sent.
    threading.Timer(_UNMAP_SECONDS, len, [sources]).start()
    return model.model_dump_json(), throttle.latest
