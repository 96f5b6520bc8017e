"""A grouped model in the store, and beside a cluster."""

import asyncio
import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fitline.errors import ConflictError
from fitline.limits import Limits
from fitline.store.opening import open_store
from tests.fitting.helpers import Fitted


@pytest.fixture(scope="module")
def many():
    x, y = np.random.default_rng(0).normal(size=(2, 12_000))
    return Fitted({"x": x, "y": y, "store": [f"store {row % 3000}" for row in range(12_000)]}, group_by="store")


def test_its_tables_count_against_the_memory_of_served_models(many, tmp_path):
    async def measured():
        async with open_store("memory", tmp_path, Limits()) as store:
            first, second = [await store.models.add(many.model, many.details) for _ in range(2)]
            await store.serve(first.id)
            tracemalloc.start()
            served = await store.serve(second.id)
            gc.collect()
            used, _ = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            return served.size, used

    counted, used = asyncio.run(measured())
    assert many.details.table_bytes < used < counted < 1.5 * used


def test_with_a_damaged_file_it_is_shown_but_does_not_predict(many, tmp_path):
    async def check():
        async with open_store(None, tmp_path / "data", Limits()) as store:
            record = await store.models.add(many.model, many.details)
            path = store.folder.path(record.id)
            path.write_bytes(path.read_bytes().replace(b"store 1", b"store 2"))
            assert (await store.models.get(record.id)).model == many.model
            with pytest.raises(ConflictError, match="damaged"):
                await store.serve(record.id)

    asyncio.run(check())


def test_a_dataset_that_dask_would_fit_is_refused_at_once(start_server, tmp_path):
    pd.DataFrame({"x": [1.0, 2, 3], "y": [1.0, 3, 2], "store": "a"}).to_parquet(tmp_path / "rows.parquet")
    server = start_server(data_roots=tmp_path)
    dataset = server.client.post("/datasets/external", json={"uri": str(tmp_path / "rows.parquet")}).json()["id"]
    request = {"dataset": dataset, "formula": "y ~ x", "group_by": "store"}
    assert server.client.post("/fit?wait=60", json=request).json()["status"] == "succeeded"
    server.stop()
    server.settings["dask_scheduler"] = f"tcp://127.0.0.1:{server.port}"
    answer = server.start().client.post("/fit", json=request)
    assert answer.status_code == 422
    assert "does not take group_by" in answer.json()["detail"]
