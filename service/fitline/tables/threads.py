"""The threads on which tables are parsed. Arrow and NumPy let go of the interpreter while they work."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, pairwise
from typing import TypeVar

from fitline.machine import cores

T = TypeVar("T")

_N_THREADS = min(cores(), 4)


@cache
def parsers() -> ThreadPoolExecutor:
    """Allocators keep freed memory by thread, so new threads for each table would each gather their own."""
    return ThreadPoolExecutor(_N_THREADS, "parser")


if sys.platform != "win32":
    # A forked child has the pool but not its threads, and would wait for them forever.
    os.register_at_fork(after_in_child=parsers.cache_clear)


def parsed_ahead(
    parse: Callable[[bytes, bool], T], texts: Iterable[bytes]
) -> Iterator[tuple[bytes, bool, Callable[[], T]]]:
    """Each text, whether it is the last, and a function that waits for their parsing, which began some texts ago."""
    ahead = deque[tuple[bytes, bool, Future[T]]]()
    try:
        for text, following in pairwise(chain(texts, [None])):
            assert text is not None
            is_last = following is None
            if is_last and not ahead:
                yield text, is_last, partial(parse, text, is_last)
                return
            ahead.append((text, is_last, parsers().submit(parse, text, is_last)))
            while len(ahead) > (0 if is_last else _N_THREADS):
                earliest, was_last, parsed = ahead.popleft()
                yield earliest, was_last, parsed.result
    finally:
        for _, _, parsed in ahead:
            parsed.cancel()
