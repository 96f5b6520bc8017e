"""The one choice of where a request's work runs: on the event loop, in a thread, or in a worker process.

| place      | takes                                                | if the client leaves  |
|------------|------------------------------------------------------|-----------------------|
| event loop | up to LOOP_CELLS, of a kind that was quick before    | it is done already    |
| thread     | up to THREAD_CELLS                                   | it runs to its end    |
| process    | the rest, and whatever is `isolated`                 | the process is killed |

A route passes a task and the `Cost` that it can foresee. The true size often shows only once a body is parsed, so the
task gets the `Budget` of its place, and calls `budget.claim(cells)` before each step. A claim beyond the budget raises
OverBudgetError, and the task starts again in a larger place.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import thread_time
from typing import Protocol, Self, TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from fitline.execution.admission import AdmissionQueue
from fitline.execution.cost import (
    LOOP_CELLS,
    SMALL_PROCESS_CELLS,
    THREAD_CELLS,
    Budget,
    Cost,
    LoopBudget,
    OverBudgetError,
)
from fitline.execution.pool import WorkerPool
from fitline.limits import Limits

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# A task can be pickled, and can be started again after it has raised OverBudgetError.
Task = Callable[[Budget], T]

# They share the interpreter's lock with the loop, so more would only delay it.
_THREADS = 2
_QUICK_SECONDS = 0.004


class Requester(Protocol):
    """The request that a task is run for."""

    async def while_connected(self, work: Awaitable[T]) -> T:
        """Await the work, and cancel it if the client leaves."""

    async def scratch(self) -> Path:
        """A path for a file that is removed when the request ends."""


def plain(function: Callable[[*Arguments], T], *arguments: *Arguments) -> Task[T]:
    """A task whose whole cost is known before it starts, so that it needs no budget."""
    return partial(_ignoring_budget, function, arguments)


def _ignoring_budget(function: Callable[..., T], arguments: tuple[object, ...], _: Budget) -> T:
    return function(*arguments)


class Executor:
    """Runs each task in the cheapest place that its cost allows, and moves it on if it proves larger."""

    def __init__(self, pool: WorkerPool, limits: Limits) -> None:
        self._pool = pool
        self._threads = ThreadPoolExecutor(_THREADS + 1, thread_name_prefix="request")
        self._thread_queue = AdmissionQueue("the threads", limits, _THREADS, LOOP_CELLS, THREAD_CELLS)
        processes = f"the {pool.requests:,} of FITLINE_REQUEST_PROCESSES"
        self._process_queue = AdmissionQueue(processes, limits, pool.requests, SMALL_PROCESS_CELLS)
        # Weak, since a model that is loaded again is cold again.
        self._loop_budgets: WeakKeyDictionary[object, LoopBudget] = WeakKeyDictionary()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._threads.shutdown)

    @property
    def has_free_process(self) -> bool:
        """Whether a task of any size would start at once."""
        return self._process_queue.has_free_slot

    def loop_budget(self, model: object) -> Budget | None:
        """For a caller that cannot wait: what a task on this model may spend on the event loop, if anything."""
        return self._loop_budgets.get(model)

    async def run(self, task: Task[T], cost: Cost, requester: Requester, model: object = None) -> T:
        """The task's result. Raises BusyError if its turn does not come.

        model: the loaded model that it works on. Only such tasks may run on the event loop.
        """
        may_use_loop = model is not None and cost.cells <= LOOP_CELLS and not cost.isolated
        budget = self.loop_budget(model) if may_use_loop else None
        while True:
            try:
                if budget is not None:
                    return task(budget)
                if cost.isolated or cost.cells > THREAD_CELLS:
                    return await requester.while_connected(self._in_process(task, cost, requester))
                return await self._in_thread(task, cost, requester, model)
            except OverBudgetError as error:
                cost = Cost(max(cost.cells, error.cost.cells), cost.isolated or error.cost.isolated)
                budget = None

    async def _in_process(self, task: Task[T], cost: Cost, requester: Requester) -> T:
        with self._process_queue.entering(cost.cells) as turn:
            cells = await asyncio.shield(turn)
            return await self._pool.run(task, Budget(cells, is_isolated=True, scratch=await requester.scratch()))

    async def _in_thread(self, task: Task[T], cost: Cost, requester: Requester, model: object) -> T:
        with self._thread_queue.entering(cost.cells) as turn:
            # Watching the connection takes two tasks, which a free slot does not need.
            budget = Budget(turn.result() if turn.done() else await requester.while_connected(asyncio.shield(turn)))
            running = asyncio.get_running_loop().run_in_executor(self._threads, _timed, task, budget)
            try:
                result, seconds = await asyncio.shield(running)
            except asyncio.CancelledError:
                # A thread cannot be stopped, but its budget is small. Until it ends, it needs its slot and its files.
                await asyncio.gather(running, return_exceptions=True)
                raise
        if model is not None and seconds < _QUICK_SECONDS:
            self._loop_budgets[model] = self._loop_budgets.get(model, LoopBudget(LOOP_CELLS)).allowing(budget.claims)
        return result


def _timed(task: Task[T], budget: Budget) -> tuple[T, float]:
    started = thread_time()
    return task(budget), thread_time() - started
