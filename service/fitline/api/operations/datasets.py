"""Storing and reading datasets."""

import asyncio
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from fitline.api import tasks
from fitline.api.http.bodies import read_table
from fitline.api.http.call import Call
from fitline.api.operations.idempotency import once
from fitline.errors import ConflictError, InvalidError, Remedy
from fitline.execution import cost
from fitline.execution.executor import Task, plain
from fitline.fitting.default_features import why_useless
from fitline.jobs.registering import register_files
from fitline.schemas.requests import DatasetNaming, ExternalRequest, LinearRequest, PolynomialRequest
from fitline.schemas.resources import Dataset
from fitline.store.names import check_name
from fitline.store.receipts import Caller
from fitline.store.records import DatasetRecord
from fitline.tables import synthetic
from fitline.tables.options import ReadOptions
from fitline.tables.schema import Summary


def describe(record: DatasetRecord) -> Dataset:
    skipped = {column.name: f"It {why}." for column in record.columns if (why := why_useless(column, record.n_rows))}
    return Dataset(**vars(record), n_columns=len(record.columns), bytes=record.n_bytes, skipped=skipped)


async def upload(call: Call, naming: DatasetNaming, reading: ReadOptions) -> Dataset:
    """Store the table in the request's body."""
    _check_naming(naming)
    body, content_type = await read_table(call)
    file = await _as_file(call, body)
    destination = await call.scratch()
    task = partial(tasks.upload, file, content_type, reading, destination, call.services.limits)
    return await _store(call, body, task, cost.of_body(body), destination, naming)


async def append(call: Call, reference: str, reading: ReadOptions) -> Dataset:
    """Store a new dataset of an old one's rows and then the body's. If `reference` is a name, it moves there."""
    store = call.services.store
    body, content_type = await read_table(call)
    body_file = await _as_file(call, body)

    async def attempt(caller: Caller) -> DatasetRecord | None:
        old = await store.datasets.get(reference)
        destination = await call.scratch()
        try:
            async with store.datasets.reading(old) as file:
                task = partial(tasks.append, file, body_file, content_type, reading, destination)
                summary = await call.run(task, cost.of_body(body))
        except ConflictError as error:
            if error.code == "dataset_deleted":  # The name may have moved on first.
                return None
            raise
        return await store.datasets.add_appended(destination, summary, reference, old.id, caller)

    async def write(caller: Caller) -> DatasetRecord:
        # In one process appends take turns. One that another process overtakes starts again, after the other's rows.
        async with store.datasets.append_lock(reference):
            while (appended := await attempt(caller)) is None:
                pass
            return appended

    return describe(await once(call, body, DatasetRecord, write))


async def _as_file(call: Call, body: bytes | Path) -> Path:
    if isinstance(body, Path):
        return body
    file = await call.scratch()
    await asyncio.to_thread(file.write_bytes, body)
    return file


async def generate(call: Call, request: PolynomialRequest | LinearRequest) -> Dataset:
    _check_naming(request)
    limits = call.services.limits
    synthetic.check_size(request, limits)
    n_columns = 1 + (request.n_features if request.kind == "linear" else 1)
    destination = await call.scratch()
    task = plain(synthetic.generate, request, destination, limits)
    return await _store(call, request, task, cost.of_table(request.n_rows, n_columns), destination, request)


async def register(call: Call, request: ExternalRequest, reading: ReadOptions) -> Dataset:
    _check_naming(request)
    store = call.services.store
    manifest = await call.scratch()
    task = plain(register_files, request.uri, reading, manifest, store.reach, store.limits)
    return await _store(call, request, task, cost.UNKNOWN, manifest, request)


def _check_naming(naming: DatasetNaming) -> None:
    check_name(naming.name)
    if naming.if_name_free and naming.name is None:
        raise InvalidError("invalid_request", "if_name_free needs a name. Give one, or leave it out.")


async def _store(
    call: Call,
    body: BaseModel | bytes | Path,
    task: Task[Summary],
    task_cost: cost.Cost,
    file: Path,
    naming: DatasetNaming,
) -> Dataset:
    """Have `task` write `file`, and store that as a dataset."""
    datasets = call.services.store.datasets

    async def write(caller: Caller) -> DatasetRecord:
        if naming.name and naming.if_name_free:
            await datasets.check_free(naming.name)
        summary = await call.run(task, task_cost)
        return await datasets.add(file, summary, naming.name, caller, if_name_free=naming.if_name_free)

    return describe(await once(call, body, DatasetRecord, write))


async def rows(call: Call, reference: str, offset: int, limit: int, media_type: str) -> bytes | Path:
    """Up to `limit` rows, encoded."""
    store = call.services.store
    limits = call.services.limits
    dataset = await store.datasets.get(reference)
    n_rows = min(limit, max(dataset.n_rows - offset, 0))
    if (cells := n_rows * len(dataset.columns)) > limits.max_page_cells:
        remedy = Remedy(parameter="limit", value=str(limits.max_page_cells // len(dataset.columns)))
        detail = f"These rows hold {cells:,} cells, over {limits.describe('max_page_cells')}."
        raise InvalidError("limit_exceeded", detail, remedy, advice=f"Ask for fewer, with {remedy}.")
    async with store.datasets.reading(dataset) as file:
        page_cost = cost.of_table(n_rows, len(dataset.columns), is_external=file.is_external, as_objects=True)
        return await call.run(partial(tasks.rows, file, offset, n_rows, media_type), page_cost)
