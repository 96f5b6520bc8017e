"""What runs a pass over a dataset's partitions."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from fitline.machine import cores

P = TypeVar("P")
T = TypeVar("T")


class Engine(Protocol):
    def map(self, task: Callable[[P], T], partitions: Sequence[P]) -> Iterator[T]:
        """Each partition's result, in the partitions' order, so that merging them rounds the same way every time.

        Tasks and results are picklable, and hold no more than a bounded sample of rows.
        """


class Threads:
    """This machine's cores. Few results wait at a time, so memory does not grow with the partitions."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or cores()

    def map(self, task: Callable[[P], T], partitions: Sequence[P]) -> Iterator[T]:
        if len(partitions) < 2 or self.count < 2:
            yield from map(task, partitions)
            return
        with blas_threads(1), ThreadPoolExecutor(self.count) as pool:
            waiting: deque[Future[T]] = deque()
            for partition in partitions:
                waiting.append(pool.submit(task, partition))
                if len(waiting) > self.count:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()


def blas_threads(count: int) -> AbstractContextManager[object]:
    limiter: AbstractContextManager[object] = _blas().limit(limits=count, user_api="blas")
    return limiter


@cache
def _blas() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is done once."""
    return ThreadpoolController()
