"""A model's drift: of the rows that it was asked to predict, or of a table."""

from functools import partial

from fitline.api import tasks
from fitline.api.http.call import Call
from fitline.api.operations.predictions import on_rows
from fitline.prediction.drift import drift_of_batches
from fitline.schemas.drift import Drift
from fitline.tables.options import ReadOptions


async def of_traffic(call: Call, reference: str, days: int) -> Drift:
    return await call.services.traffic.drift(await call.services.store.serve(reference), days)


async def of_table(call: Call, reference: str, dataset: str | None, reading: ReadOptions) -> Drift:
    """Of a stored dataset, or else of the table in the request's body. Neither counts as traffic."""
    served = await call.services.store.serve(reference)
    profile = await call.services.traffic.profiles.get(served)
    return await on_rows(call, served, dataset, reading, tasks.input_reader, partial(drift_of_batches, profile))
