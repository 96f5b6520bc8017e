"""One bound on the large answers and bodies that the server holds in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from fitline.errors import BusyError
from fitline.limits import Limits


class BufferBudget:
    """Counts the bytes that are held, against FITLINE_MAX_BUFFERED_BYTES."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.held = 0

    def has_room(self, size: int) -> bool:
        """Nothing may take over half of the room that is left, so that large buffers cannot crowd out small ones."""
        return 2 * size <= self._limits.max_buffered_bytes - self.held

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Raises BusyError where there is no room. A lone buffer always fits, since waiting could not help it."""
        if self.held and not self.has_room(size):
            raise BusyError(
                "busy",
                f"What other clients are sending or have yet to read leaves no room for {size:,} more bytes under "
                f"{self._limits.describe('max_buffered_bytes')}. Send the request again later, or ask for less.",
            )
        self.held += size
        try:
            yield
        finally:
            self.held -= size
