"""What differs from one machine to the next: the cores that may be used, and where and how files can be written."""

import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_SYSTEM_ROOT = Path("/")


def cores() -> int:
    """FITLINE_CORES, or else the cores that this process may run on, as far as a container's CPU quota pays for them.

    It reads the environment itself, since worker processes have no settings.
    """
    with suppress(KeyError, ValueError, OverflowError):  # The settings explain a value that is no number.
        return max(int(float(os.environ["FITLINE_CORES"])), 1)
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min([visible, *_cpu_quotas()]))


def size_thread_pools() -> None:
    """Libraries size their pools by the host's cores, unless told otherwise before they load."""
    os.environ.setdefault("OMP_NUM_THREADS", str(cores()))  # Arrow reads this too.
    # BLAS's own threads spin while they wait, taking the cores from requests. Fits bring their own threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def find_temporary_folder() -> None:
    """A container with a read-only root has no /tmp to write to, but it does have /dev/shm."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        os.environ["TMPDIR"] = "/dev/shm"


def flush(path: Path) -> None:
    """Make a file's contents, or a folder's entries, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        # On macOS, fsync leaves the data in the drive's own cache. Network file systems offer nothing more.
        if sys.platform == "darwin":
            import fcntl  # Windows, where the client runs too, has no such module.

            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _cpu_quotas() -> Iterator[float]:
    """In cores, for this process's control group and each one above it, under cgroups of version 1 or 2."""
    for line in _read(_SYSTEM_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may see its own group at the top of the mount, whatever that group's name is.
        group = PurePosixPath(name.lstrip("/"))
        for folder in (_SYSTEM_ROOT / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents)):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            quota, _, period = " ".join(_read(folder / file) for file in files).partition(" ")
            if quota.isdigit() and period.isdigit():  # No quota is "max" or "-1".
                yield int(quota) / int(period)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
