import asyncio
import errno
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from fitline.errors import DiskFullError, InvalidError
from fitline.execution.child import RemoteError
from fitline.execution.pool import WorkerDiedError, WorkerPool
from tests.execution import work
from tests.store.samples import until

pytestmark = pytest.mark.anyio

PARENT = """
import asyncio
from fitline.execution.pool import WorkerPool
from tests.execution import work
asyncio.run(WorkerPool().run_fit(work.hold_the_interpreter, report=lambda pid: print(pid, flush=True)))
"""


@pytest.fixture
async def pool():
    async with WorkerPool(fits=1, requests=1) as pool:
        yield pool


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def begin(pool, function):
    """The task, and the process that runs it."""
    pids = asyncio.Queue()
    task = asyncio.create_task(pool.run_fit(function, report=pids.put_nowait))
    return task, await pids.get()


async def test_calls_share_a_worker_of_lower_priority(pool):
    (pid,) = {await pool.run(work.pid) for _ in range(5)}
    assert psutil.Process(pid).nice() > psutil.Process().nice()


async def test_large_values_go_there_and_back(pool):
    value = os.urandom(20_000_000)
    assert await pool.run(bytes.swapcase, value) == value.swapcase()


@pytest.mark.parametrize(
    ("thrown", "caught", "text"),
    [
        (InvalidError("bad", "the cause"), InvalidError, "^the cause$"),
        (OSError(errno.ENOSPC, "No space left"), DiskFullError, "disk is full"),
        (MemoryError(), InvalidError, "not enough memory"),
        (KeyError("bug"), RemoteError, "(?s)Traceback.*KeyError"),
    ],
)
async def test_errors_arrive_and_spare_the_worker(pool, thrown, caught, text):
    pid = await pool.run(work.pid)
    with pytest.raises(caught, match=text):
        await pool.run(work.throw, thrown)
    assert await pool.run(work.pid) == pid


async def test_a_worker_that_dies_busy_or_idle_is_replaced(pool):
    with pytest.raises(WorkerDiedError):
        await pool.run(os._exit, 1)
    pid = await pool.run(work.pid)
    psutil.Process(pid).kill()
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # Until its last thread has ended.
    assert await pool.run(work.pid) != pid


async def test_requests_pass_a_long_fit_and_cancelling_stops_even_a_deaf_one(pool):
    fit, pid = await begin(pool, work.hold_the_interpreter)
    assert await pool.run(work.pid) != pid
    fit.cancel()
    await until(lambda: not psutil.pid_exists(pid))


async def test_a_fit_gets_the_worker_that_has_fitted_before(pool):
    warm = await pool.run_fit(work.pid, report=print)
    pids = await asyncio.gather(pool.run_fit(work.pid, report=print), pool.run(work.pid))
    assert len(set(pids)) == 2
    assert await pool.run_fit(work.pid, report=print) == warm


async def test_an_idle_worker_retires():
    async with WorkerPool(idle_seconds=0.05) as pool:
        pid = await pool.run(work.pid)
        await until(lambda: not psutil.pid_exists(pid))


async def test_closing_ends_busy_workers():
    async with WorkerPool() as pool:
        fit, pid = await begin(pool, work.sleep)
    with pytest.raises(WorkerDiedError):
        await fit
    assert not psutil.pid_exists(pid)


async def test_a_worker_dies_with_its_parent():
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], cwd=Path(__file__).parents[2], stdout=subprocess.PIPE
    ) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    await until(lambda: is_gone(pid))
