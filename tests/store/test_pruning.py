"""Pruning and receipts, at the moments at which another write could come between."""

import time

import pytest

from fitline.errors import ConflictError, NotFoundError
from fitline.limits import Limits
from fitline.schemas.pruning import PruneRequest
from fitline.store import calls
from fitline.store.opening import open_store
from fitline.store.receipts import Caller, RequestKey
from tests.store.samples import SPEC, a_job, add_plane, fitted

pytestmark = pytest.mark.anyio

EVERYTHING = PruneRequest(older_than_days=0)


@pytest.fixture(params=[None, "memory"])
async def store(request, tmp_path):
    async with open_store(request.param, tmp_path, Limits()) as store:
        yield store


def job_on(dataset):
    return a_job().model_copy(update={"spec": SPEC.model_copy(update={"dataset": dataset.id})})


async def test_what_is_named_or_queued_just_before_the_deletion_stays_with_its_file(store, monkeypatch):
    model, unused = [await store.models.add(*fitted()) for _ in range(2)]
    dataset = await add_plane(store, None)
    delete = store._backend.without_files

    def overtaken(*arguments):
        store._backend.repository.put_name(model.id, "live")
        store._backend.repository.add_job(job_on(dataset), 1)
        return delete(*arguments)

    monkeypatch.setattr(store._backend, "without_files", overtaken)
    pruned = await store.prune(EVERYTHING)
    assert (pruned.models, pruned.datasets) == ([unused.id], [])
    assert [store.folder.path(each.id).exists() for each in (model, dataset, unused)] == [True, True, False]


async def test_a_job_is_not_accepted_on_a_dataset_that_was_just_pruned(store):
    dataset = await add_plane(store, None)
    assert (await store.prune(EVERYTHING)).datasets == [dataset.id]
    with pytest.raises(NotFoundError):
        await store.jobs.add(job_on(dataset))


async def test_removing_many_files_may_outlast_the_deadline_of_a_call(store, monkeypatch):
    model = await store.models.add(*fitted())
    remove = store.folder.remove
    monkeypatch.setattr(calls, "DEADLINE_SECONDS", 1)
    monkeypatch.setattr(store.folder, "remove", lambda record_id: time.sleep(1.1) or remove(record_id))
    assert (await store.prune(EVERYTHING)).models == [model.id]


async def test_a_key_is_taken_for_24_hours(store, monkeypatch):
    caller = Caller(None, RequestKey("key", "request"))
    first = await store.models.add(*fitted(), caller=caller)
    then = time.time()
    monkeypatch.setattr(time, "time", lambda: then + 23.9 * 3600)
    with pytest.raises(ConflictError):
        await store.models.add(*fitted(), caller=caller)
    assert [file.stem for file in (store.folder.root / "models").iterdir()] == [first.id]
    monkeypatch.setattr(time, "time", lambda: then + 24.1 * 3600)
    assert await store.receipt("key") is None
    assert (await store.models.add(*fitted(), caller=caller)).id in (await store.receipt("key")).result
