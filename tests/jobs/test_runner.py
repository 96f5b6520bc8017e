import asyncio
import time
from contextlib import aclosing, asynccontextmanager

import psutil
import pytest

from fitline.errors import BusyError, InvalidError, NotFoundError
from fitline.execution.pool import WorkerPool
from fitline.jobs import attempt as attempt_module
from fitline.jobs import runner as runner_module
from fitline.jobs.fitting import Throttle
from fitline.jobs.runner import Runner
from fitline.limits import Limits
from fitline.schemas.fit import FitSpec
from fitline.schemas.results import Progress
from fitline.store.opening import open_store
from fitline.store.records import MAX_TRIES, JobRecord
from tests.store.samples import SPEC, a_job, add_plane

pytestmark = pytest.mark.anyio

ENDLESS = {"method": "gd", "optimizer": "adam", "batch_size": 1, "epochs": 10_000_000, "tolerance": 0}


def spec(**fields):
    return FitSpec.model_validate({**SPEC.model_dump(), **fields})


@pytest.fixture(scope="module")
async def pool():
    """One for all tests, to spare them its start."""
    async with WorkerPool(fits=1) as pool:
        yield pool


@pytest.fixture
async def store(tmp_path):
    async with open_store(None, tmp_path, Limits(max_queued_jobs=2)) as store:
        await add_plane(store)
        yield store


@pytest.fixture
async def runner(store, pool):
    async with Runner(store, pool) as runner:
        yield runner


@asynccontextmanager
async def onlooker(store, pool):
    """What another process has, on the same store."""
    async with (
        open_store(None, store.folder.root, Limits()) as other,
        Runner(other, pool, own_jobs_only=True) as runner,
    ):
        yield runner


async def first(runner, job, condition):
    async with asyncio.timeout(120), aclosing(runner.watch(job.id)) as states:
        async for state in states:
            if condition(state):
                return state
    pytest.fail(f"The job ended as {state}")


async def test_a_fit_yields_a_named_model_without_waiting_for_a_poll(store, pool, monkeypatch):
    monkeypatch.setattr(runner_module, "POLL_SECONDS", 600)
    finished = []
    async with Runner(store, pool, on_finish=finished.append) as runner:
        await asyncio.sleep(0.05)
        job = await runner.wait((await runner.submit(SPEC, "slopes")).id, 120)
    served, dataset = await store.serve("slopes"), await store.datasets.get("plane")
    assert (job.status, job.model_id, served.dataset_id) == ("succeeded", served.id, dataset.id)
    assert [c.estimate for c in served.model.coefficients] == pytest.approx(list(dataset.truth.values()), abs=0.5)
    assert job.created_at <= job.started_at <= job.finished_at
    assert finished == [job]


async def test_what_is_plainly_wrong_is_refused_and_leaves_no_job(store, runner):
    for wrong, name, error in [
        (spec(target="z"), None, InvalidError),
        (spec(dataset="none"), None, NotFoundError),
        (spec(validation={"dataset": "none"}), None, NotFoundError),
        (SPEC, "a/b", InvalidError),
    ]:
        with pytest.raises(error):
            await runner.submit(wrong, name)
    assert (await store.jobs.page(1)).items == []


async def test_a_failed_job_keeps_its_error(runner):
    job = await runner.submit(spec(solver={"method": "gd", "learning_rate": 1e6}))
    error = (await runner.wait(job.id, 120)).error.as_error()
    assert (type(error), error.code) == (InvalidError, "diverged")


async def test_queued_jobs_are_bounded_and_keep_the_datasets_that_their_names_meant(store, runner, monkeypatch):
    monkeypatch.setattr(runner_module, "SHORT_SECONDS", 0)
    blocker = await runner.submit(spec(solver=ENDLESS))
    await first(runner, blocker, lambda job: job.status == "running")
    kept = await store.datasets.get("plane")
    waiting = await runner.submit(spec(validation={"dataset": "plane"}))
    await add_plane(store)
    orphan = await runner.submit(SPEC)
    with pytest.raises(BusyError, match="FITLINE_MAX_QUEUED_JOBS"):
        await runner.submit(SPEC)
    await store.datasets.delete("plane")
    assert (await runner.wait(waiting.id, 0.01)).status == "queued"
    await runner.cancel(blocker.id)
    model = await store.models.get((await runner.wait(waiting.id, 120)).model_id)
    assert model.dataset_id == model.model.spec.validation.dataset == kept.id
    assert (await runner.wait(orphan.id, 120)).error.code == "dataset_deleted"


async def test_short_fits_pass_long_ones_which_keep_their_order_and_say_why_they_wait(store, runner):
    running = await runner.submit(spec(solver=ENDLESS))
    await first(runner, running, lambda job: job.status == "running")
    waiting = await runner.submit(spec(solver=ENDLESS))
    for short in (SPEC, spec(solver={"method": "gd"}, validation={"folds": 5}), spec(penalty={"alpha": "cv"})):
        done = await runner.wait((await runner.submit(short)).id, 120)
        assert (done.status, done.progress.message) == ("succeeded", None)
    waiting = await store.jobs.get(waiting.id)
    assert waiting.status == "queued"
    assert "FITLINE_FIT_PROCESSES" in waiting.progress.message

    last = await runner.submit(spec(solver=ENDLESS))
    await runner.cancel(running.id)
    await first(runner, waiting, lambda job: job.status == "running")
    assert (await store.jobs.get(last.id)).status == "queued"


async def test_a_fit_that_was_taken_for_short_and_is_not_holds_no_short_one_up(runner, monkeypatch):
    monkeypatch.setattr(runner_module, "expected_seconds", lambda _: 0)
    monkeypatch.setattr(attempt_module, "SHORT_SECONDS", 0.3)
    await runner.submit(spec(solver=ENDLESS))
    assert (await runner.wait((await runner.submit(SPEC)).id, 120)).status == "succeeded"


async def test_another_process_sees_progress_and_can_cancel(store, pool, runner):
    job = await runner.submit(spec(solver=ENDLESS))
    async with onlooker(store, pool) as other:
        seen = await first(other, job, lambda job: job.progress.epoch)
        await first(other, job, lambda job: job.progress.epoch > seen.progress.epoch)
        await other.cancel(job.id)
    assert (await runner.wait(job.id, 30)).status == "cancelled"
    assert (await runner.wait((await runner.submit(SPEC)).id, 120)).status == "succeeded"
    assert len((await store.models.page(5)).items) == 1


async def test_shutting_down_ends_waits_and_requeues_without_blame(store, pool):
    async with Runner(store, pool) as runner:
        job = await runner.submit(spec(solver=ENDLESS))
        await first(runner, job, lambda job: job.progress.epoch)
        waiting = asyncio.create_task(runner.wait(job.id, None))
        await asyncio.sleep(0.05)
        runner.stop_waiting()
        assert (await waiting).status == "running"
    job = await store.jobs.get(job.id)
    assert (job.status, job.crashes, job.progress.epoch) == ("queued", 0, None)


async def test_a_job_that_keeps_killing_its_worker_fails(runner):
    job = await runner.submit(spec(solver=ENDLESS))
    for claim in range(1, MAX_TRIES + 1):
        await first(runner, job, lambda job, claim=claim: job.claim == claim)
        while not (workers := [p for p in psutil.Process().children() if "execution.child" in str(p.cmdline())]):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        for worker in workers:
            worker.kill()
    assert (await runner.wait(job.id, 30)).error.code == "job_crashed"


async def test_a_living_but_silent_owner_loses_its_job_after_the_lease(store, pool, monkeypatch):
    monkeypatch.setattr(runner_module, "LEASE_SECONDS", 1.0)
    job = a_job().model_copy(update={"spec": spec(dataset=(await store.datasets.get("plane")).id)})
    await store.jobs.add(job)
    await store.jobs.claim(None)
    async with Runner(store, pool) as runner:
        for _ in range(15):
            assert (await store.jobs.change(job.id, lambda job: job.advanced(Progress()))).claim == 1
            await asyncio.sleep(0.1)
        job = await runner.wait(job.id, 120)
    assert (job.status, job.claim, job.crashes) == ("succeeded", 2, 1)


async def test_a_runner_can_keep_to_its_own_jobs(store, pool):
    foreign = JobRecord(id=a_job().id, spec=SPEC)
    await store.jobs.add(foreign)
    async with onlooker(store, pool) as runner:
        assert (await runner.wait((await runner.submit(SPEC)).id, 120)).status == "succeeded"
    assert await store.jobs.get(foreign.id) == foreign


def test_progress_is_throttled_but_a_message_always_passes(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    passed = []
    throttle = Throttle(passed.append)
    for progress in [Progress(epoch=1), Progress(message="waiting"), Progress(epoch=2), Progress(epoch=3)]:
        throttle(progress)
    assert [(each.message, each.history.epoch) for each in passed] == [("waiting", [1]), (None, [1, 2])]
    assert throttle.latest.epoch == 3
