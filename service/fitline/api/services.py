"""What the routes work with."""

from dataclasses import dataclass, field

from fitline.api.meter import Meter
from fitline.api.pace import Pace
from fitline.execution.pool import WorkerPool
from fitline.jobs.runner import Runner
from fitline.limits import Limits
from fitline.settings import Settings
from fitline.store.store import Store


@dataclass
class Services:
    settings: Settings
    limits: Limits
    store: Store
    pool: WorkerPool
    runner: Runner
    meter: Meter
    pace: Pace = field(default_factory=Pace)
    event_streams: int = 0
