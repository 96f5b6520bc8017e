"""What the routes work with."""

from dataclasses import dataclass

from fitline.api.http.buffers import BufferBudget
from fitline.api.http.metrics import RequestMetrics
from fitline.execution.executor import Executor
from fitline.jobs.runner import Runner
from fitline.limits import Limits
from fitline.monitoring.traffic import TrafficMonitor
from fitline.settings import Settings
from fitline.store.store import Store


@dataclass
class Services:
    """The parts of one running service. `event_streams` counts those that are open."""

    settings: Settings
    limits: Limits
    store: Store
    executor: Executor
    runner: Runner
    metrics: RequestMetrics
    traffic: TrafficMonitor
    buffers: BufferBudget
    event_streams: int = 0
