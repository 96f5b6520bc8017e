import asyncio
import os
import random
import time
from contextlib import ExitStack
from functools import partial

import psutil
import pytest

from fitline.errors import BusyError
from fitline.execution.admission import AdmissionQueue
from fitline.execution.cost import LOOP_CELLS, SMALL_PROCESS_CELLS, THREAD_CELLS, UNKNOWN, Cost
from fitline.execution.executor import Executor
from fitline.execution.pool import WorkerPool
from fitline.limits import Limits
from tests.execution import work
from tests.store.samples import until

pytestmark = pytest.mark.anyio


class Model:
    pass


class Staying:
    """A requester that never leaves."""

    async def while_connected(self, work):
        return await work

    async def scratch(self):
        return None


@pytest.fixture
async def executor():
    async with WorkerPool(requests=1) as pool, Executor(pool, Limits(max_queued_requests=1)) as executor:
        yield executor


async def where(executor, cells, model=None, kind="kind"):
    pid, is_main_thread = await executor.run(partial(work.place, cells, kind), Cost(1), Staying(), model)
    return "process" if pid != os.getpid() else "loop" if is_main_thread else "thread"


async def occupy(executor, path):
    """Starts large work that lasts until `path` exists, and gives its task and process."""
    task = asyncio.create_task(executor.run(partial(work.until_exists, path), UNKNOWN, Staying()))
    await until(lambda: any(path.parent.iterdir()))
    return task, int(next(path.parent.iterdir()).suffix[1:])


async def test_the_loop_takes_only_small_work_like_some_that_was_quick(executor):
    model = Model()
    assert [await where(executor, cells, model) for cells in (10, 20, 21, 42)] == ["thread", "loop", "thread", "loop"]
    assert await where(executor, 10, model, "another kind") == "thread"
    assert await where(executor, 10, Model()) == "thread"
    for _ in range(2):
        assert await where(executor, 10, model, kind=None) == "thread"
        assert await where(executor, LOOP_CELLS + 1, model) == "thread"
    assert await where(executor, THREAD_CELLS + 1, model) == "process"


async def test_slow_work_never_reaches_the_loop(executor):
    def slow(budget):
        started = time.thread_time()
        while time.thread_time() < started + 0.01:
            pass
        return work.place(1, "kind", budget)[1]

    model = Model()
    assert [await executor.run(slow, Cost(1), Staying(), model) for _ in range(2)] == [False, False]


async def test_small_work_passes_large_and_work_that_proves_large_waits_its_turn(executor, tmp_path):
    large, _ = await occupy(executor, tmp_path / "done")
    grown = asyncio.create_task(where(executor, SMALL_PROCESS_CELLS + 1))
    assert await where(executor, SMALL_PROCESS_CELLS) == "process"
    assert await where(executor, THREAD_CELLS + 1) == "process"
    assert not grown.done()
    with pytest.raises(BusyError, match=r"FITLINE_MAX_QUEUED_REQUESTS.*FITLINE_REQUEST_PROCESSES"):
        await executor.run(partial(work.place, 1, None), UNKNOWN, Staying())
    (tmp_path / "done").touch()
    assert await asyncio.gather(large, grown) == [None, "process"]


async def test_cancelling_stops_running_work_and_frees_a_place_in_the_queue(executor, tmp_path):
    large, pid = await occupy(executor, tmp_path / "never")
    waiting = asyncio.create_task(executor.run(partial(work.until_exists, tmp_path / "never"), UNKNOWN, Staying()))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    following = asyncio.create_task(executor.run(partial(work.place, 1, None), UNKNOWN, Staying()))
    await asyncio.sleep(0)
    large.cancel()
    assert (await following)[0] != pid
    await until(lambda: not psutil.pid_exists(pid))


async def test_a_wait_is_bounded():
    queue = AdmissionQueue("the slots", Limits(max_queue_seconds=0.01), slots=1, small_cells=10)
    with queue.entering(11), queue.entering(11) as turn, pytest.raises(BusyError, match="FITLINE_MAX_QUEUE_SECONDS"):
        await turn


async def test_whatever_the_order_of_coming_and_going_slots_are_neither_overfilled_nor_left_idle():
    rng = random.Random(0)
    queue = AdmissionQueue("the slots", Limits(), slots=2, small_cells=10, most_cells=100)
    inside = []
    for _ in range(2000):
        if rng.random() < 3 / (3 + len(inside)):
            stack, cells = ExitStack(), rng.randint(1, 20)
            inside.append((stack, cells, stack.enter_context(queue.entering(cells))))
        else:
            inside.pop(rng.randrange(len(inside)))[0].close()
        granted = [turn.result() for _, _, turn in inside if turn.done()]
        waiting = [cells for _, cells, turn in inside if not turn.done()]
        assert all(cells <= turn.result() for _, cells, turn in inside if turn.done())
        assert granted.count(100) == 2 if waiting else granted.count(100) <= 2
        assert granted.count(10) == 1 if min(waiting, default=11) <= 10 else granted.count(10) <= 1
    for stack, _, _ in inside:
        stack.close()
