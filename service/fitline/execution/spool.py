"""Where an answer waits to be read: in memory, or, if it is large, in a scratch file."""

import shutil
from contextlib import suppress
from pathlib import Path

from fitline.errors import DiskFullError
from fitline.execution.cost import Budget
from fitline.limits import MIB, Limits

SPOOLED_BYTES = 32 * MIB


def spool_for(size: int, budget: Budget, limits: Limits) -> Path | None:
    """The file to write an answer of about `size` bytes to, or None if it stays in memory."""
    if size <= SPOOLED_BYTES:
        return None
    if budget.scratch is not None and _has_room(budget.scratch.parent, size):
        return budget.scratch
    if 2 * size > limits.max_buffered_bytes:
        raise DiskFullError(
            "disk_full",
            f"The service's disk has no room for an answer of about {size:,} bytes, nor has its memory under "
            f"{limits.describe('max_buffered_bytes')}. Send fewer rows at once, or free space.",
        )
    return None


def _has_room(folder: Path, size: int) -> bool:
    """Scratch files must leave as much free as they take, so that unread answers cannot fill the store's disk."""
    taken = size
    for file in folder.iterdir():
        with suppress(FileNotFoundError):  # Its request has just ended.
            taken += file.stat().st_size
    return taken <= shutil.disk_usage(folder).free - size
