"""Learns which work is quick enough for the event loop.

What a prediction costs depends on the model's terms, the options and the formats, and the first of its kind may load
files and libraries. Rather than estimate all that, each kind of work runs in a thread until it has proved quick.
"""

import asyncio
from collections.abc import Callable, Hashable
from time import thread_time
from typing import TypeVar

T = TypeVar("T")

_QUICK_SECONDS = 0.004
_MOST_KINDS = 10_000


class Pace:
    def __init__(self) -> None:
        self._quick_sizes: dict[Hashable, int] = {}

    def is_quick(self, kind: Hashable, size: int) -> bool:
        return size <= self._quick_sizes.get(kind, -1)

    async def try_out(self, kind: Hashable, size: int, work: Callable[[], T]) -> T:
        """Do the work in a thread. If it is quick, so is any of its kind up to twice the size."""

        def timed() -> tuple[T, float]:
            started = thread_time()
            return work(), thread_time() - started

        result, seconds = await asyncio.to_thread(timed)
        if seconds < _QUICK_SECONDS:
            if len(self._quick_sizes) >= _MOST_KINDS:
                self._quick_sizes.clear()
            self._quick_sizes[kind] = max(2 * size, self._quick_sizes.get(kind, 0))
        return result
