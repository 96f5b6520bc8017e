"""The data folder, which several processes may share.

Each process writes into a scratch folder of its own and holds a lock there for as long as it lives. A file enters or
leaves the folder proper under a note in that scratch folder, so that the sweep knows which files a dead process left
in doubt. No other file is ever swept, whatever the repository says.
"""

import fcntl
import os
import re
import secrets
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fitline.limits import MIB
from fitline.machine import flush
from fitline.store.files import explaining_full_disk

_OWNER = re.compile(r"process-[0-9a-f]{16}")
_NOTE = ".doubt"
# SQLite's log grows to 4 MiB before it is written over, and the largest model's deletion adds 2.
_RESERVE_BYTES = 6 * MIB


@contextmanager
def locked(root: Path, wait: bool = True) -> Iterator[None]:
    """Keep other processes from setting up the folder meanwhile. Without `wait`, raises BlockingIOError if one is."""
    with (root / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


class DataFolder:
    """One process's use of the data folder. `owner` is the name of its scratch folder, and stands for the process."""

    def __init__(self, root: Path) -> None:
        """Call it under `locked(root)`, so that no sweep finds the scratch folder before it has its lock."""
        self.root = root
        self.owner = f"process-{secrets.token_hex(8)}"
        self._scratch = root / "scratch" / self.owner
        self._reserve = root / "scratch" / "reserve"
        self._reserving = threading.RLock()
        self._pinned: deque[str] = deque()
        for folder in (root / "datasets", root / "models", root / "scratch", self._scratch):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._life = (self._scratch / "lock").open("a")
        fcntl.flock(self._life, fcntl.LOCK_EX)

    def path(self, record_id: str) -> Path:
        if record_id.startswith("ds_"):
            return self.root / "datasets" / f"{record_id}.arrow"
        return self.root / "models" / f"{record_id}.npz"

    def bytes_of(self, record_ids: Iterable[str]) -> int:
        size = 0
        for record_id in record_ids:
            with suppress(FileNotFoundError):
                size += self.path(record_id).stat().st_size
        return size

    def scratch_path(self) -> Path:
        return self._scratch / secrets.token_hex(8)

    def move_in(self, file: Path, record_id: str) -> None:
        """Give a scratch file its lasting place, unless an earlier try has."""
        destination = self.path(record_id)
        if not destination.exists():
            file.rename(destination)
        flush(destination.parent)

    def remove(self, record_id: str) -> None:
        self.path(record_id).unlink(missing_ok=True)

    @contextmanager
    def pinned(self, record_id: str) -> Iterator[None]:
        """Keep our own sweep from a file whose record may yet be added."""
        self._pinned.appendleft(record_id)  # Where `remove` looks first, which counts when thousands are nested.
        try:
            yield
        finally:
            self._pinned.remove(record_id)

    @contextmanager
    def in_doubt(self, record_id: str) -> Iterator[None]:
        """While a record is added or deleted. If that does not end well, the sweep makes its file agree with it."""
        note = self._scratch / f"{record_id}{_NOTE}"
        with self.pinned(record_id), explaining_full_disk():
            note.touch()
            yield
            note.unlink(missing_ok=True)

    def fill_reserve(self) -> None:
        """Set room aside for `spending_reserve`, as far as the disk allows."""
        with self._reserving, suppress(OSError), self._reserve.open("ab", buffering=0) as reserve:
            # Random bytes, since a file system that compresses would give zeros no room.
            reserve.write(os.urandom(max(_RESERVE_BYTES - reserve.tell(), 0)))

    @contextmanager
    def spending_reserve(self) -> Iterator[None]:
        """Free some room on a full disk while the block runs. It is then taken back, before an upload can have it."""
        with self._reserving:
            with suppress(FileNotFoundError):
                os.truncate(self._reserve, 0)
            try:
                yield
            finally:
                self.fill_reserve()

    def is_alive(self, owner: str) -> bool:
        try:
            with (self.root / "scratch" / owner / "lock").open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def sweep(self, holds: Callable[[str], bool]) -> None:
        """Remove what dead processes left half-written. `holds` tells whether a record exists."""
        dead = []
        with suppress(BlockingIOError), locked(self.root, wait=False):
            owners = [entry.name for entry in (self.root / "scratch").iterdir() if _OWNER.fullmatch(entry.name)]
            dead = [self.root / "scratch" / owner for owner in owners if not self.is_alive(owner)]
        for scratch in [self._scratch, *dead]:
            for note in scratch.glob(f"*{_NOTE}"):
                if note.stem not in self._pinned:
                    if not holds(note.stem):
                        self.remove(note.stem)
                    note.unlink(missing_ok=True)
        for scratch in dead:
            shutil.rmtree(scratch, ignore_errors=True)
        if self._reserve.exists():
            self.fill_reserve()

    def close(self) -> None:
        if not any(self._scratch.glob(f"*{_NOTE}")):
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._life.close()
