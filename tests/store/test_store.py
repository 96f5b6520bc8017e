import asyncio
import os
import shutil
import threading
import tracemalloc
from contextlib import suppress

import pytest

from fitline.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from fitline.limits import Limits
from fitline.store import calls
from fitline.store.folder import DataFolder
from fitline.store.names import check_name, new_id
from fitline.store.opening import open_store
from fitline.store.sql.repository import SqlRepository
from tests.store.samples import add_plane, fitted, predicting, until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(tmp_path):
    async with open_store(None, tmp_path, Limits()) as store:
        yield store


@pytest.mark.parametrize(
    "name", ["", "a b", "a/b", "..", "-a", "a\n", "x" * 129, new_id("model").upper()], ids=range(8)
)
def test_a_name_that_would_not_work_in_a_path_or_looks_like_an_id_is_refused(name):
    with pytest.raises(InvalidError, match="name"):
        check_name(name)


async def test_ordinary_names_work(store):
    for name in ["model_1", "job_2024", "prices-v2.1", "größe", "価格", "7"]:
        added = await store.models.add(*fitted(), name)
        assert (await store.serve(name)).id == added.id


async def race_for_a_free_name(stores):
    racing = (add_plane(store, "one", if_name_free=True) for store in stores * 4)
    results = await asyncio.gather(*racing, return_exceptions=True)
    (winner,) = (each for each in results if not isinstance(each, Exception))
    assert {each.code for each in results if each is not winner} == {"name_taken"}
    assert [(each.id, each.names) for each in (await stores[0].datasets.page(10, None)).items] == [(winner.id, ["one"])]
    assert [file.stem for file in stores[0].folder.root.rglob("ds_*")] == [winner.id]


async def test_one_of_the_datasets_that_race_for_a_free_name_is_stored(location, tmp_path):
    async with open_store(location, tmp_path, Limits()) as first, open_store(location, tmp_path, Limits()) as second:
        await race_for_a_free_name([first, second])


async def test_one_of_those_that_race_in_memory_is_stored(tmp_path):
    async with open_store("memory", tmp_path, Limits()) as store:
        await race_for_a_free_name([store])


async def test_the_memory_store_leaves_nothing_behind(tmp_path):
    async with open_store("memory", tmp_path / "data", Limits()) as store:
        await add_plane(store)
    assert not store.folder.root.exists()
    assert not (tmp_path / "data").exists()


async def test_a_process_sees_its_own_writes_at_once(store):
    first = await store.models.add(*fitted(), "prices")
    assert await store.serve("prices") is store.served("prices") is store.served(first.id)
    second = await store.models.add(*fitted(), "prices")
    assert (await store.serve("prices")).id == second.id
    await store.names.put(first.id, "prices")
    assert (await store.serve("prices")).id == first.id
    await store.names.put(second.id, "spare")
    await store.serve("spare")
    await store.names.delete(second.id, "spare")
    await store.models.delete(first.id, force=True)
    for gone in ("prices", "spare", first.id):
        with pytest.raises(NotFoundError):
            await store.serve(gone)
    assert [path.stem for path in (store.folder.root / "models").iterdir()] == [second.id]


async def test_a_read_that_a_move_overtakes_is_not_kept(store, monkeypatch):
    monkeypatch.setattr(SqlRepository, "recent_models", lambda *_: [])
    old, new = await store.models.add(*fitted(), "prices"), await store.models.add(*fitted())
    has_read, may_return = threading.Event(), threading.Event()
    get_model = SqlRepository.get_model

    def slowly(self, reference):
        record = get_model(self, reference)
        if reference == "prices" and not has_read.is_set():
            has_read.set()
            may_return.wait()
        return record

    monkeypatch.setattr(SqlRepository, "get_model", slowly)
    reading = asyncio.create_task(store.serve("prices"))
    await until(has_read.is_set)
    await store.names.put(new.id, "prices")
    may_return.set()
    assert (await reading).id == old.id
    assert (await store.serve("prices")).id == new.id


async def test_another_process_follows_additions_moves_and_deletions(location, tmp_path):
    async with open_store(location, tmp_path, Limits()) as here, open_store(location, tmp_path, Limits()) as there:
        first = await here.models.add(*fitted(), "prices")
        assert (await there.serve("prices")).id == first.id
        second = await here.models.add(*fitted(), "prices")
        await until(lambda: there.served("prices") and there.served("prices").id == second.id)
        await here.models.delete("prices")
        await until(lambda: not there.served("prices") and not there.served(second.id))
        assert there.served(first.id).details.load().arrays.keys() == fitted()[1].arrays.keys()


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
async def test_loaded_models_outlast_an_outage_and_all_recovers(postgres, tmp_path, outage, monkeypatch):
    # Only the probe can now end a call that hangs.
    monkeypatch.setattr(calls, "DEADLINE_SECONDS", 600)
    async with open_store(postgres.new_database(), tmp_path, Limits()) as store:
        model = await store.models.add(*fitted(), "prices")
        await until(lambda: store.served("prices"))
        with getattr(postgres, outage)():
            writes = asyncio.gather(*(store.names.put(model.id, "prices") for _ in range(12)), return_exceptions=True)
            assert {type(error) for error in await asyncio.wait_for(writes, 30)} == {UnavailableError}
            await until(lambda: not store.available)
            assert (await store.serve("prices")).details.load().arrays.keys() == fitted()[1].arrays.keys()
        await until(lambda: store.available)
        assert (await store.names.put(model.id, "again")).names == ["again", "prices"]


@pytest.mark.parametrize("damage", ["truncated", "overwritten", "missing"])
async def test_a_damaged_file_is_told_before_it_is_read(store, damage):
    dataset = await add_plane(store)
    path = store.folder.path(dataset.id)
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(content[:-1] if damage == "truncated" else content[:2000] + b"12345678" + content[2008:])
        os.utime(path, (0, 0))
    with pytest.raises(ConflictError, match="damaged"):
        async with store.datasets.reading(dataset):
            pytest.fail("the file was handed out")
    await store.datasets.delete("plane")


async def test_a_copied_file_is_accepted(store, tmp_path):
    dataset = await add_plane(store)
    path = store.folder.path(dataset.id)
    shutil.copyfile(path, tmp_path / "copy").replace(path)
    os.utime(path, (0, 0))
    async with store.datasets.reading(dataset) as file:
        assert file.rows(0, 1000).num_rows == dataset.n_rows == 200
    assert list(dataset.truth) == ["(Intercept)", "x1", "x2"]


async def test_a_dataset_deleted_under_a_reader_is_not_called_damaged(store):
    async def read():
        async with store.datasets.reading(await add_plane(store)) as file:
            await store.datasets.delete("plane")
            file.rows(0, 1)

    with pytest.raises(ConflictError, match="has been deleted"):
        await read()


def test_the_sweep_takes_only_what_dead_processes_left_in_doubt(tmp_path):
    def leave(folder):
        """A half-written upload, and a file each with and without its record."""
        files = {"partial": folder.scratch_path()}
        files["partial"].touch()
        for outcome in ("recorded", "unrecorded"):
            record_id = new_id("dataset")
            files[outcome] = folder.path(record_id)
            with suppress(ConnectionError), folder.in_doubt(record_id):
                files[outcome].touch()
                raise ConnectionError
        return files

    sweeper, living, dead = (DataFolder(tmp_path) for _ in range(3))
    of_living, of_dead = leave(living), leave(dead)
    foreign = [tmp_path / "scratch" / "notes.txt", sweeper.path(new_id("dataset"))]
    for path in foreign:
        path.touch()
    dead.close()
    sweeper.sweep(lambda record_id: record_id == of_dead["recorded"].stem)
    assert [outcome for outcome, path in of_dead.items() if path.exists()] == ["recorded"]
    assert all(path.exists() for path in [*of_living.values(), *foreign])
    assert (sweeper.is_alive(living.owner), sweeper.is_alive(dead.owner)) == (True, False)
    sweeper.close()
    living.close()


async def test_a_store_works_behind_pgbouncer_in_transaction_mode(postgres, tmp_path):
    async def work(name):
        for _ in range(8):
            added = await store.models.add(*fitted(), name)
            assert (await store.models.get(name)).id == added.id
        assert len((await store.models.page(100, name=name)).items) == 8

    with postgres.pooled() as location:
        async with open_store(location, tmp_path, Limits()) as store:
            await asyncio.gather(*(work(f"m{index}") for index in range(6)))


async def test_an_import_that_is_refused_leaves_no_file(store):
    held = await store.models.add(*fitted(), "live")
    with pytest.raises(ConflictError, match="force=true"):
        await store.models.add(predicting("log(y)").model, fitted()[1], "live")
    assert [path.stem for path in (store.folder.root / "models").iterdir()] == [held.id]


async def test_a_list_of_wide_models_takes_the_memory_of_a_few(store):
    model, details = fitted()
    wide = model.model_copy(update={"coefficients": model.coefficients[:1] * 2000})
    for _ in range(100):
        await store.models.add(wide, details)
    tracemalloc.start()
    try:
        page = await store.models.page(100)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [item.metrics for item in page.items] == [model.metrics] * 100
    assert peak < 40 * len(wide.model_dump_json())
