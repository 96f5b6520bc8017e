"""A file that is read while a request's body is still being written to it, and a large file mapped a part at a time."""

import mmap
import os
import stat
import time
from pathlib import Path

import pyarrow as pa

_POLL_SECONDS = 0.001
_FREE_WAIT_SECONDS = 0.25
_MAPPED_BYTES = 1 << 18


class SlowArrivalError(Exception):
    """The body comes too slowly to be worth waiting for. It can be read again once it is whole."""


class ArrivingFile:
    """Its writer appends to it, and in the end makes it read-only.

    Its reader holds a worker, so it waits only for half as long as it has worked, and a moment more.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._started: float | None = None
        self._waited = 0.0

    def finish(self) -> None:
        self.path.chmod(stat.S_IRUSR)

    def wait_for(self, size: float) -> int:
        """Its size, as soon as it has this many bytes or is whole."""
        self._started = self._started or time.monotonic()
        # The mode is looked at first, so that the size after it is the final one.
        while self.path.stat().st_mode & stat.S_IWUSR and self.path.stat().st_size < size:
            now = time.monotonic()
            if self._waited > _FREE_WAIT_SECONDS + (now - self._started - self._waited) / 2:
                raise SlowArrivalError
            time.sleep(_POLL_SECONDS)
            self._waited += time.monotonic() - now
        return self.path.stat().st_size


class FileReader:
    """Reads a file from its start, as far as Python's and Arrow's readers need. One that is arriving is waited for."""

    closed = False

    def __init__(self, file: Path | ArrivingFile) -> None:
        self._arriving = file if isinstance(file, ArrivingFile) else None
        self._file = (file.path if isinstance(file, ArrivingFile) else file).open("rb", buffering=0)
        self._mapping: mmap.mmap | None = None

    def close(self) -> None:
        self._file.close()

    def read(self, size: int) -> bytes:
        return self._file.read(self._available(size))

    def read_buffer(self, size: int) -> pa.Buffer:
        """A large part is mapped and not copied. Its pages leave memory with it, or on `release`."""
        if (size := self._available(size)) < _MAPPED_BYTES:
            return pa.py_buffer(self._file.read(size))
        start = self._file.tell()
        skipped = start % mmap.ALLOCATIONGRANULARITY
        self._mapping = mmap.mmap(self._file.fileno(), skipped + size, access=mmap.ACCESS_READ, offset=start - skipped)
        self._file.seek(start + size)
        return pa.py_buffer(self._mapping).slice(skipped)

    def release(self) -> None:
        """Gives back the pages of the last part that have been used. Any that is used again is read again."""
        if self._mapping is not None:
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def _available(self, size: int) -> int:
        start = self._file.tell()
        end = self._arriving.wait_for(start + size) if self._arriving else os.fstat(self._file.fileno()).st_size
        return max(min(size, end - start), 0)
