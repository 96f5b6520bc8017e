"""Where the records of a block of CSV lie among its lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitline.errors import InvalidError

_WINDOW = 120_000
_SPACE = np.frombuffer(b" ", np.uint8)


@dataclass(frozen=True)
class Quoting:
    """`spans` are the quoted fields that run over a line's end. `open_at` is a quote that the block does not close.

    `is_broken` says that no later block can close it either, since the next quote is in the middle of a field.
    """

    spans: list[tuple[int, int]]
    open_at: int | None = None
    is_broken: bool = False


def scan_quotes(block: bytes, separator: bytes, start: int = 0) -> Quoting:
    """Arrow lets a stray quote swallow lines up to any later quote. Here a field must end where its quotes do."""
    edge = b"[" + re.escape(separator) + b"\r\n]"
    inner = b"[^" + re.escape(separator) + b"\r\n]"
    harmless = re.compile(rb'(?:[^"]++|(?<=%b)"|"(?:[^"\r\n]++|"")*+")*+' % inner).match
    field = re.compile(rb'"(?:[^"]++|"")*+(")?((?= *(?:%b|\Z)))?' % edge).match
    spans: list[tuple[int, int]] = []
    while (skipped := harmless(block, start)) and (found := field(block, skipped.end())):
        if found[1] is None or found[2] is None:
            return Quoting(spans, found.start(), is_broken=found[1] is not None)
        spans.append(found.span())
        start = found.end()
    return Quoting(spans)


def unclosed_quote(line: int) -> InvalidError:
    detail = f"A quote in the row on line {line} is never closed. Close it, or write a quote within a value as two."
    return InvalidError("unclosed_quote", detail)


def count_lines(block: bytes) -> int:
    """Of a block that ends with a line end."""
    count = 0
    has_returns = b"\r" in block
    for codes in _windows(block):
        count += int(np.count_nonzero(codes[1:-1] == ord("\n")))
        if has_returns:
            count += int(np.count_nonzero((codes[1:-1] == ord("\r")) & (codes[2:] != ord("\n"))))
    return count


def has_leading_zeros(block: bytes, separator: bytes) -> bool:
    """Whether any field starts as 007 or 0x7 do, which parsing it as an integer would hide."""
    for codes in _windows(block):
        found = (codes[:-2] <= ord('"')) | (codes[:-2] == separator[0])
        found &= codes[1:-1] == ord("0")
        found &= codes[2:] >= ord("0")
        if found.any() and (codes[2:][found] != separator[0]).any():
            return True
    return False


def _windows(block: bytes) -> Iterator[NDArray[np.uint8]]:
    """The block in runs that stay in the cache, each with one more byte on either side."""
    codes = np.frombuffer(block, np.uint8)
    for start in range(0, len(codes), _WINDOW):
        window = codes[max(start - 1, 0) : start + _WINDOW + 1]
        before, after = _SPACE[: start == 0], _SPACE[: start + _WINDOW >= len(codes)]
        yield np.concatenate([before, window, after]) if len(before) or len(after) else window


def line_starts(block: bytes) -> NDArray[np.int64]:
    """The offset of each line of a block that ends with a line end, and then its length."""
    codes = np.frombuffer(block, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in block:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return np.append(0, np.flatnonzero(ends) + 1)


def record_lines(block: bytes, starts: NDArray[np.int64], quoting: Quoting, *, with_empty: bool) -> NDArray[np.int64]:
    """The line, from 0, on which each record starts."""
    first = np.frombuffer(block, np.uint8)[starts[:-1]]
    begins = np.ones(len(first), bool) if with_empty else (first != ord("\n")) & (first != ord("\r"))
    if quoting.spans:
        begins &= np.searchsorted(np.ravel(quoting.spans), starts[:-1]) % 2 == 0
    return np.flatnonzero(begins)
