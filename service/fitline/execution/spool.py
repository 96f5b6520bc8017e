"""Where an answer waits to be read: in memory, or, if it is large, in a scratch file."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fitline.errors import DiskFullError, Remedy, TooLargeError
from fitline.execution.cost import Budget
from fitline.limits import MIB, Limits
from fitline.store.files import disk_full, explaining_full_disk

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


def gathered(chunks: Iterable[bytes], budget: Budget, limits: Limits, advice: str, *remedies: Remedy) -> bytes | Path:
    """An answer whose size shows only as it is written: in memory or, once it proves large, in a scratch file.

    It is whole before any of it is sent, so one that fails midway never looks complete. `advice` is for one too large.
    """
    chunks = _within_limit(chunks, limits, advice, *remedies)
    begun: list[bytes] = []
    size = 0
    for chunk in chunks:
        begun.append(chunk)
        size += len(chunk)
        # From a worker, a file is the shorter way: it is written meanwhile, and not copied to the server at the end.
        if budget.scratch and size - len(chunk) <= MIB < size and _has_room(budget.scratch.parent, SPOOLED_BYTES):
            return _spooled(begun, chunks, budget.scratch)
        if size > SPOOLED_BYTES:
            budget.claim(0, isolated=True)
            if spool := spool_for(size, budget, limits):
                return _spooled(begun, chunks, spool)
    return b"".join(begun)


def _within_limit(chunks: Iterable[bytes], limits: Limits, advice: str, *remedies: Remedy) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limits.max_answer_bytes:
            detail = f"The answer has more bytes than {limits.describe('max_answer_bytes')}."
            raise TooLargeError("limit_exceeded", detail, *remedies, advice=advice)
        yield chunk


def _spooled(begun: list[bytes], rest: Iterable[bytes], path: Path) -> Path:
    with explaining_full_disk(), path.open("wb") as file:
        file.writelines(begun)
        begun.clear()
        checked = file.tell()
        for chunk in rest:
            file.write(chunk)
            if file.tell() - checked > SPOOLED_BYTES:
                checked = file.tell()
                if not _has_room(path.parent, SPOOLED_BYTES):
                    raise disk_full()
    return path


def _has_room(folder: Path, size: int) -> bool:
    """Scratch files must leave as much free as they take, so that unread answers cannot fill the store's disk."""
    taken = size
    for file in folder.iterdir():
        with suppress(FileNotFoundError):  # Its request has just ended.
            taken += file.stat().st_size
    return taken <= shutil.disk_usage(folder).free - size
