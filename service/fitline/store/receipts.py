"""Who asks for a write, and the receipts that keep a repeated request from writing twice."""

import time
from typing import NamedTuple

_RECEIPT_SECONDS = 24 * 3600


class RequestKey(NamedTuple):
    """An Idempotency-Key, and a hash of the request that came with it."""

    key: str
    fingerprint: str


class Caller(NamedTuple):
    """The label of the API key that a request came with, and its Idempotency-Key. It may lack either."""

    label: str | None = None
    request: RequestKey | None = None


ANONYMOUS = Caller()


class Receipt(NamedTuple):
    """What a request under an Idempotency-Key stored, as JSON. `written_at` is in seconds since 1970."""

    key: str
    fingerprint: str
    result: str
    written_at: float


def oldest_receipt() -> float:
    """When the oldest receipt that still counts was written."""
    return time.time() - _RECEIPT_SECONDS
