"""Running a model's task on the rows of a request: a stored dataset's, or a body's, if possible while it arrives."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from fitline.api.codecs.rows import BodyRows, DatasetRows, Rows
from fitline.api.http.bodies import read_table
from fitline.api.http.call import Call
from fitline.errors import InvalidError, Remedy
from fitline.execution import cost
from fitline.execution.executor import Task
from fitline.store.served import ServedModel
from fitline.tables.formats import is_read_in_order
from fitline.tables.formats.arriving import ArrivingFile, SlowArrivalError
from fitline.tables.options import ReadOptions

T = TypeVar("T")
R = TypeVar("R")
TaskOf = Callable[[Rows], Task[T]]


async def run_on_rows(
    call: Call,
    served: ServedModel,
    dataset: str | None,
    reading: ReadOptions,
    task_of: TaskOf[T],
    *,
    is_quick: bool = False,
) -> tuple[T, Rows]:
    """The task's result, and the rows that it had. With `is_quick`, a small one may run on the event loop."""
    limits = call.services.limits
    n_inputs = len(served.model.inputs)
    rows: Rows
    if dataset is not None:
        if (await read_table(call, is_stored=False))[0]:
            raise _not_once()
        datasets = call.services.store.datasets
        async with datasets.reading(await datasets.get(dataset)) as file:
            rows = DatasetRows(file)
            return await call.run(task_of(rows), rows.cost(n_inputs)), rows
    early = _EarlyStart(call, reading, task_of)
    try:
        body, content_type = await read_table(call, is_stored=False, on_spooling=early.start)
        if not body and not is_quick:  # The reader of a prediction has advice of its own.
            raise _not_once()
        rows = BodyRows(body, content_type, reading, limits)
        if early.running and isinstance(body, Path):
            ArrivingFile(body).finish()
            with suppress(SlowArrivalError):
                return await call.while_connected(early.running), rows
    finally:
        if early.running:
            early.running.cancel()
            await asyncio.gather(early.running, return_exceptions=True)
    return await call.run(task_of(rows), rows.cost(n_inputs), served if is_quick else None), rows


def _not_once() -> InvalidError:
    remedy = Remedy(parameter="dataset")
    advice = f"Send them as the body, or as {remedy}."
    return InvalidError("invalid_request", "Give the rows once.", remedy, advice=advice)


class _EarlyStart(Generic[T]):
    """Starts the task on a large body's first bytes, if a worker is free. It is the task's Requester until the end."""

    def __init__(self, call: Call, reading: ReadOptions, task_of: TaskOf[T]) -> None:
        self._call = call
        self._reading = reading
        self._task_of = task_of
        self.scratch = call.scratch
        self.running: asyncio.Task[T] | None = None

    def start(self, path: Path, first_bytes: bytes, content_type: str | None) -> None:
        services = self._call.services
        if services.executor.has_free_process and is_read_in_order(first_bytes):
            task = self._task_of(BodyRows(ArrivingFile(path), content_type, self._reading, services.limits))
            self.running = asyncio.create_task(services.executor.run(task, cost.UNKNOWN, self))

    async def while_connected(self, work: Awaitable[R]) -> R:
        """Whoever reads the body sees the client leave."""
        return await work
