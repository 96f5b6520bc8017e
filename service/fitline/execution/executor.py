"""The one choice of where a request's work runs: on the event loop, in a thread, or in a worker process."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import thread_time
from typing import Any, Self, TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from fitline.execution.cost import (
    LOOP_CELLS,
    SMALL_PROCESS_CELLS,
    THREAD_CELLS,
    Budget,
    Cost,
    LoopBudget,
    OverBudgetError,
)
from fitline.execution.lane import Lane
from fitline.execution.pool import WorkerPool
from fitline.limits import Limits

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# A task can be pickled, and can be started again after it has raised OverBudgetError.
Task = Callable[[Budget], T]

# They share the interpreter's lock with the loop, so more would only delay it.
_THREADS = 2
_QUICK_SECONDS = 0.004


def plain(function: Callable[[*Arguments], T], *arguments: *Arguments) -> Task[T]:
    """A task whose whole cost is known before it starts."""
    return partial(_ignoring_budget, function, arguments)


def _ignoring_budget(function: Callable[..., T], arguments: tuple[object, ...], _: Budget) -> T:
    return function(*arguments)


class Executor:
    """Runs each task in the cheapest place that its cost allows, and moves it on if it proves larger."""

    def __init__(self, pool: WorkerPool, limits: Limits) -> None:
        self._pool = pool
        self._threads = ThreadPoolExecutor(_THREADS + 1, thread_name_prefix="request")
        self._thread_lane = Lane("the threads", limits, _THREADS, LOOP_CELLS, THREAD_CELLS)
        processes = f"the {pool.requests:,} of FITLINE_REQUEST_PROCESSES"
        self._process_lane = Lane(processes, limits, pool.requests, SMALL_PROCESS_CELLS)
        # Weak, since a model that is loaded again is cold again.
        self._loop_budgets: WeakKeyDictionary[object, LoopBudget] = WeakKeyDictionary()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._threads.shutdown)

    def loop_budget(self, model: object) -> Budget | None:
        """For a caller that cannot wait: what a task on this model may spend right now, if anything."""
        return self._loop_budgets.get(model)

    async def run(
        self,
        task: Task[T],
        cost: Cost,
        model: object = None,
        watch: Callable[[Awaitable[Any]], Awaitable[Any]] = lambda waiting: waiting,
    ) -> T:
        """Raises BusyError if its turn does not come.

        model: the loaded model that it works on. Only such tasks may run on the loop.
        watch: wraps each long wait, and may cancel it. That gives up a place in a queue, or kills the task's process.
        """
        may_use_loop = model is not None and cost.cells <= LOOP_CELLS and not cost.isolated
        budget = self.loop_budget(model) if may_use_loop else None
        while True:
            try:
                if budget is not None:
                    return task(budget)
                if cost.isolated or cost.cells > THREAD_CELLS:
                    return await self._in_process(task, cost, watch)
                return await self._in_thread(task, cost, model, watch)
            except OverBudgetError as error:
                cost = Cost(max(cost.cells, error.cost.cells), cost.isolated or error.cost.isolated)
                budget = None

    async def _in_process(self, task: Task[T], cost: Cost, watch: Callable[[Awaitable[T]], Awaitable[T]]) -> T:
        async def in_turn() -> T:
            with self._process_lane.entering(cost.cells) as turn:
                return await self._pool.run(task, Budget(await asyncio.shield(turn), is_isolated=True))

        return await watch(in_turn())

    async def _in_thread(
        self, task: Task[T], cost: Cost, model: object, watch: Callable[[Awaitable[float]], Awaitable[float]]
    ) -> T:
        with self._thread_lane.entering(cost.cells) as turn:
            budget = Budget(turn.result() if turn.done() else await watch(asyncio.shield(turn)))
            running = asyncio.get_running_loop().run_in_executor(self._threads, _timed, task, budget)
            try:
                result, seconds = await asyncio.shield(running)
            except asyncio.CancelledError:
                # A thread cannot be stopped, but its budget is small. Until it ends, it needs its slot and its files.
                await asyncio.gather(running, return_exceptions=True)
                raise
        if model is not None and seconds < _QUICK_SECONDS:
            self._loop_budgets.setdefault(model, LoopBudget(LOOP_CELLS)).allow(budget.claims)
        return result


def _timed(task: Task[T], budget: Budget) -> tuple[T, float]:
    started = thread_time()
    return task(budget), thread_time() - started
