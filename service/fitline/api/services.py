"""What the routes work with."""

from dataclasses import dataclass

from fitline.api.buffers import Buffers
from fitline.api.meter import Meter
from fitline.execution.executor import Executor
from fitline.jobs.runner import Runner
from fitline.limits import Limits
from fitline.settings import Settings
from fitline.store.store import Store


@dataclass
class Services:
    settings: Settings
    limits: Limits
    store: Store
    executor: Executor
    runner: Runner
    meter: Meter
    buffers: Buffers
    event_streams: int = 0
