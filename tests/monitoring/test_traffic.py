import numpy as np
import pytest

from fitline.limits import Limits
from fitline.monitoring import traffic
from fitline.store.opening import open_store
from fitline.tables.batch import InputBatch
from tests.store.samples import fitted

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(tmp_path):
    async with open_store("memory", tmp_path, Limits()) as store:
        yield store


async def asked_once(store, names):
    """A monitor for which a row of each of these new models waits, and the rows that it has counted by name."""
    counted = {}
    monitor = traffic.TrafficMonitor(store, None, lambda name, outcomes: counted.update({name: outcomes["predicted"]}))
    for name in names:
        await store.models.add(*fitted(), name)
        served = await store.serve(name)
        monitor.add((served, name, False), InputBatch(np.ones((1, len(served.model.inputs))), [], {}), 1, 10)
    return monitor, counted


async def test_a_model_that_fails_loses_no_other_models_counts(store, caplog):
    monitor, counted = await asked_once(store, ["before", "broken", "after"])
    broken = store.served("broken")
    broken.predictor = None
    await monitor.count()
    assert counted == {"before": 1, "after": 1}
    assert broken.id in caplog.text


async def test_out_of_time_rows_wait_unless_they_keep_an_evicted_model_in_memory(store, monkeypatch):
    monkeypatch.setattr(traffic, "_ROUND_SHARE", -1)
    monkeypatch.setattr(traffic, "_COUNTED_AT_ONCE", 1)
    monitor, counted = await asked_once(store, ["loaded", "evicted"])
    store.models.loaded.forget([store.served("evicted").id])
    await monitor.count()
    assert counted == {"evicted": 1}
