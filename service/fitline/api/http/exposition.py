"""The service's counts and gauges, as Prometheus reads them."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from fastapi import Response
from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from fitline.api.http.metrics import BUCKETS, RequestMetrics
from fitline.api.http.services import Services
from fitline.errors import UnavailableError
from fitline.store.store import Store


class _Scrape(list[Metric]):
    """Metrics that are already collected, as the collector that `generate_latest` takes."""

    def collect(self) -> list[Metric]:
        return self


async def scrape(services: Services) -> Response:
    if services.store.available:
        await services.traffic.count()
    gauges = [*await _store_gauges(services.store), *await _drift_gauges(services)]
    families = _Scrape([*gauges, *_counts(services.metrics.total())])
    if services.settings.workers == 1:  # Among several, it would be another process's figures each time.
        families += ProcessCollector(registry=None).collect()
    return Response(await asyncio.to_thread(generate_latest, families), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _store_gauges(store: Store) -> list[Metric]:
    gauges: list[Metric] = [GaugeMetricFamily("fitline_store_up", "Whether the store answers.", store.available)]
    if store.available:
        with suppress(UnavailableError):
            queued, running = await store.jobs.count("queued"), await store.jobs.count("running")
            gauges.append(GaugeMetricFamily("fitline_queue_depth", "Jobs that wait, in the whole store.", queued))
            gauges.append(GaugeMetricFamily("fitline_jobs_running", "Jobs that run, in the whole store.", running))
    return gauges


async def _drift_gauges(services: Services) -> list[Metric]:
    greatest = GaugeMetricFamily(
        "fitline_model_drift", "The greatest stability index of its inputs, yesterday and today.", labels=["model"]
    )
    drifted = GaugeMetricFamily("fitline_model_drifted", "Whether an input or its prediction has.", labels=["model"])
    if services.store.available:
        with suppress(UnavailableError):
            for name, drift in (await services.traffic.named_drifts()).items():
                greatest.add_metric([name], max((column.psi or 0 for column in drift.inputs), default=0))
                drifted.add_metric([name], drift.drifted)
    return [greatest, drifted]


def _counts(metrics: RequestMetrics) -> Iterator[Metric]:
    requests = CounterMetricFamily("fitline_requests", "Requests answered.", labels=["method", "route", "status"])
    by_route: dict[str, list[list[float]]] = {}
    for (route, status), counts in metrics.requests.items():
        requests.add_metric([*route.split(), str(status)], sum(counts[:-1]))
        by_route.setdefault(route, []).append(counts)
    yield requests

    latency = HistogramMetricFamily("fitline_request_duration_seconds", "Time to answer.", labels=["method", "route"])
    bounds = [*map(str, map(float, BUCKETS)), "+Inf"]
    for route, by_status in by_route.items():
        *counts, seconds = (sum(column) for column in zip(*by_status, strict=True))
        latency.add_metric(route.split(), list(zip(bounds, accumulate(counts), strict=True)), seconds)
    yield latency

    jobs = CounterMetricFamily("fitline_jobs", "Jobs that ended here.", labels=["status"])
    for job_status in ("succeeded", "failed", "cancelled"):
        jobs.add_metric([job_status], metrics.jobs[job_status])
    yield jobs
    yield CounterMetricFamily("fitline_rows_predicted", "Rows predicted.", metrics.rows_predicted)

    rows = CounterMetricFamily("fitline_model_rows", "Rows by the name of their model.", labels=["model", "outcome"])
    for name, outcomes in metrics.rows_by_model.items():
        for outcome in ("predicted", "null", "refused", "extrapolated", "unseen"):
            rows.add_metric([name, outcome], outcomes[outcome])
    yield rows
