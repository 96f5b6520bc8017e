"""The one place where the parts are wired together."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from fitline.api.http import problems
from fitline.api.http.buffers import BufferBudget
from fitline.api.http.framework import Framework
from fitline.api.http.gateway import ErrorBodies, Gateway
from fitline.api.http.metrics import RequestMetrics
from fitline.api.http.services import Services
from fitline.api.routes import (
    console,
    datasets,
    docs,
    drift,
    exports,
    groups,
    inference_protocol,
    jobs,
    levels,
    models,
    monitoring,
    names,
    predictions,
    pruning,
    questions,
)
from fitline.execution.executor import Executor
from fitline.execution.pool import WorkerPool
from fitline.execution.worker import WorkerProcess
from fitline.jobs.runner import Runner
from fitline.monitoring.traffic import TrafficMonitor
from fitline.settings import Settings
from fitline.store.opening import open_store

# Swagger UI shows them in this order, and their examples build on one another.
ROUTERS = [
    datasets.router,
    jobs.router,
    predictions.router,
    models.router,
    questions.router,
    levels.router,
    groups.router,
    names.router,
    inference_protocol.router,
    exports.router,
    pruning.router,
    drift.router,
    monitoring.router,
    docs.router,
    console.router,
]

ERROR_BODIES: ErrorBodies = {
    "/v2": inference_protocol.as_error,
    "": problems.as_document,
}


@asynccontextmanager
async def open_app(
    settings: Settings,
    *,
    metrics_folder: Path | None = None,
    own_jobs_only: bool = False,
    workers: Iterable[WorkerProcess] = (),
) -> AsyncIterator[Gateway]:
    """The running service, as an ASGI app for a server or for `httpx.ASGITransport`. Its pool takes `workers`."""
    limits = settings.limits()
    metrics = RequestMetrics(metrics_folder)
    async with (
        metrics.sharing(),
        open_store(settings.store, settings.data_dir, limits, settings.reach()) as store,
        WorkerPool(settings.fit_processes, settings.request_processes, started=workers) as pool,
        Executor(pool, limits) as executor,
        Runner(store, pool, metrics.count_job, own_jobs_only) as runner,
        TrafficMonitor(store, executor, metrics.count_rows) as traffic,
    ):
        services = Services(settings, limits, store, executor, runner, metrics, traffic, BufferBudget(limits))
        yield Gateway(Framework(ROUTERS), ERROR_BODIES, services)
