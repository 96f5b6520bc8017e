"""How a process that handles one batch after another keeps its memory."""

import ctypes
import sys

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def reuse_buffers(largest: int) -> None:
    """Left alone, glibc hands each batch's buffers back to the system, and faults their pages in again for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, largest)
        mallopt(_M_TRIM_THRESHOLD, 4 * largest)
