"""The queue for threads, or for processes: bounded in length and in time, and with a way past for small work."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fitline.errors import BusyError
from fitline.limits import Limits


@dataclass(eq=False)
class _Ticket:
    """A task's place in the queue. `turn` is resolved when it gets a slot, or is refused."""

    cells: float
    turn: asyncio.Future[float]
    is_spare: bool = False


class AdmissionQueue:
    """`slots` tasks run at once, in the order of arrival. One spare slot takes the smallest that would have to wait.

    So large work cannot hold up small work, and a stream of small work cannot starve large work.

    what: the slots, in the words of a refusal.
    small_cells, most_cells: what a task may spend in the spare slot, and in any other.
    """

    def __init__(self, what: str, limits: Limits, slots: int, small_cells: float, most_cells: float = math.inf) -> None:
        self._what = what
        self._limits = limits
        self._free = slots
        self._is_spare_free = True
        self._small_cells = small_cells
        self._most_cells = most_cells
        self._waiting: list[_Ticket] = []

    @property
    def has_free_slot(self) -> bool:
        return self._free > 0

    @contextmanager
    def entering(self, cells: float) -> Iterator[asyncio.Future[float]]:
        """Gives a future of the most cells that the task may spend in its slot, which it holds until the block ends."""
        loop = asyncio.get_running_loop()
        ticket = _Ticket(cells, loop.create_future())
        self._waiting.append(ticket)
        self._admit()
        deadline = None
        if not ticket.turn.done():
            # Counted apart, so that a queue full of large work still has room for small.
            is_small = cells <= self._small_cells
            n_alike = sum((other.cells <= self._small_cells) == is_small for other in self._waiting)
            if n_alike > self._limits.max_queued_requests:
                self._refuse(ticket, "More requests are waiting than", "max_queued_requests")
            else:
                words = "This request has waited for more seconds than", "max_queue_seconds"
                deadline = loop.call_later(self._limits.max_queue_seconds, self._refuse, ticket, *words)
        try:
            yield ticket.turn
        finally:
            if deadline:
                deadline.cancel()
            self._leave(ticket)

    def _admit(self) -> None:
        while self._waiting and self._free:
            self._free -= 1
            self._start(self._waiting[0], self._most_cells)
        if self._waiting and self._is_spare_free:
            smallest = min(self._waiting, key=lambda ticket: ticket.cells)
            if smallest.cells <= self._small_cells:
                self._is_spare_free = False
                smallest.is_spare = True
                self._start(smallest, self._small_cells)

    def _start(self, ticket: _Ticket, most_cells: float) -> None:
        self._waiting.remove(ticket)
        ticket.turn.set_result(most_cells)

    def _refuse(self, ticket: _Ticket, cause: str, limit: str) -> None:
        if ticket in self._waiting:
            self._waiting.remove(ticket)
            detail = (
                f"{cause} {self._limits.describe(limit)}, because other work fills {self._what}. Send it again later."
            )
            ticket.turn.set_exception(BusyError("busy", detail))

    def _leave(self, ticket: _Ticket) -> None:
        if ticket in self._waiting:
            self._waiting.remove(ticket)
        elif ticket.turn.exception() is None:
            if ticket.is_spare:
                self._is_spare_free = True
            else:
                self._free += 1
            self._admit()
