"""Counts for Prometheus. They are plain numbers while requests run, and become metrics only when scraped."""

import asyncio
import logging
import secrets
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import orjson

from fitline.monitoring.traffic import MOST_NAMES, OTHER_MODELS
from fitline.store.records import JobRecord

log = logging.getLogger(__name__)

BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

# By route and status: the requests in each bucket, those past the last, and the sum of their seconds.
Requests = dict[tuple[str, int], list[float]]


def _no_requests() -> Requests:
    return defaultdict(lambda: [0.0] * (len(BUCKETS) + 2))


class RequestMetrics:
    """One worker's counts of requests, predicted rows and jobs.

    Workers that share a port also share a folder, where each leaves its counts for the others to add up.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.rows_predicted = 0
        self.rows_by_model: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.jobs: Counter[str] = Counter()
        self.requests = _no_requests()
        self._file = folder and folder / f"{secrets.token_hex(8)}.json"

    def count_request(self, route: str, status: int, seconds: float) -> None:
        counts = self.requests[route, status]
        counts[bisect_left(BUCKETS, seconds)] += 1
        counts[-1] += seconds

    def count_rows(self, name: str, outcomes: Mapping[str, int]) -> None:
        """A model's rows by outcome. Names past the first so many share one series."""
        has_series = name in self.rows_by_model or len(self.rows_by_model) < MOST_NAMES
        self.rows_by_model[name if has_series else OTHER_MODELS].update(outcomes)

    def count_job(self, job: JobRecord) -> None:
        self.jobs[job.status] += 1
        fields = {
            "job_id": job.id,
            "status": job.status,
            "model_id": job.model_id,
            "code": job.error and job.error.code,
        }
        log.info("job", extra=fields)

    def total(self) -> "RequestMetrics":
        """The counts of all workers. Those that have ended stay in it, so that no counter ever falls."""
        if self._file is None:
            return self
        self._publish(self._file)
        total = RequestMetrics()
        for file in self._file.parent.glob("*.json"):
            rows_predicted, rows_by_model, jobs, requests = orjson.loads(file.read_bytes())
            total.rows_predicted += rows_predicted
            for name, outcomes in rows_by_model.items():
                total.rows_by_model[name].update(outcomes)
            total.jobs.update(jobs)
            for (route, status), counts in requests:
                total.requests[route, status] = [*map(sum, zip(total.requests[route, status], counts, strict=True))]
        return total

    @asynccontextmanager
    async def sharing(self) -> AsyncIterator[None]:
        """Keep this worker's file current while the block runs."""
        sharing = asyncio.create_task(self._keep_publishing())
        try:
            yield
        finally:
            sharing.cancel()
            await asyncio.wait([sharing])

    async def _keep_publishing(self) -> None:
        while self._file:
            try:
                await asyncio.sleep(0.5)
            finally:
                self._publish(self._file)

    def _publish(self, file: Path) -> None:
        draft = file.with_suffix(".draft")
        try:
            counts = [self.rows_predicted, self.rows_by_model, self.jobs, list(self.requests.items())]
            draft.write_bytes(orjson.dumps(counts))
            draft.replace(file)
        except OSError as error:
            log.debug("Counts could not be shared with the other workers: %s", error)
