"""A cap on a server's memory that needs no privileges, and Parquet files to try it on. Linux only."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pyarrow import parquet

from benchmarks.data import as_table, linear
from benchmarks.harness import MIB, repeating


@contextmanager
def capped(pid: int, cap: int) -> Iterator[dict[int, int]]:
    """Kill the server and its children once they are over `cap` bytes together, as a container's limit would.

    Gives each process's greatest resident size. The kernel keeps those, so no spike between two looks is missed. Their
    sum is stricter than a container: peaks count as if they coincided, and a shared library once for each process.
    """
    server, peaks = psutil.Process(pid), dict[int, int]()
    # Each core reads a batch of its own, so a cap goes with a number of cores. Children inherit them from any thread.
    for thread in server.threads():
        os.sched_setaffinity(thread.id, server.cpu_affinity()[:2])

    def enforce() -> None:
        processes = [server, *server.children(recursive=True)]
        for process in processes:
            with suppress(OSError, psutil.NoSuchProcess):
                # Until a child has started its own program, it shows its parent's memory.
                if process == server or process.cmdline() != server.cmdline():
                    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
                    peaks[process.pid] = int(found[1]) * 1024 if found else peaks.get(process.pid, 0)
        if sum(peaks.values()) > cap:
            for process in processes:
                process.kill()
            raise MemoryError(f"The server took {sum(peaks.values()) // MIB} MiB, over its cap of {cap // MIB} MiB.")

    with repeating(enforce, pause=0.05):
        yield peaks
    enforce()


def write_repeated(folder: Path, size: int, n_rows: int, n_features: int = 20) -> int:
    """Files of at least `size` bytes in all, on disk and as float64 alike, and how many there are.

    They are one file of one row group under many names, which is quick to make and no easier to read.
    """
    first = folder / "part-0.parquet"
    table = as_table(*linear(n_rows, n_features))
    parquet.write_table(table, first, row_group_size=n_rows, compression="none", use_dictionary=False)
    count = -(-size // min(table.nbytes, first.stat().st_size))
    for part in range(1, count):
        os.link(first, folder / f"part-{part}.parquet")
    return count
