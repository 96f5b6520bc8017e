"""Storing something once, however often its request is sent under one Idempotency-Key.

The store writes a receipt in the transaction that stores the thing. Nothing is reserved beforehand, so a request that
fails or is killed leaves its key free. Two that race both do the work, and the later one's is thrown away.
"""

import asyncio
import hashlib
import json
import re
from collections.abc import Awaitable, Callable
from operator import itemgetter
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel

from fitline.api.http.call import Call
from fitline.errors import FitlineError, InvalidError, quoted
from fitline.store.files import stamp_of
from fitline.store.receipts import Caller, RequestKey

M = TypeVar("M", bound=BaseModel)

_KEY = re.compile(rb"[ -~]{1,255}")


async def once(call: Call, body: BaseModel | bytes | Path, kind: type[M], write: Callable[[Caller], Awaitable[M]]) -> M:
    """What `write` stores, or what it stored for the same request earlier. It must hand the caller to the store."""
    key = call.headers.get(b"idempotency-key")
    if key is None:
        return await write(Caller(call.key_label))
    if not _KEY.fullmatch(key):
        raise InvalidError("invalid_request", "An Idempotency-Key is 1 to 255 printable ASCII characters.")
    request = RequestKey(key.decode(), await asyncio.to_thread(_fingerprint, call, body))
    if (earlier := await _stored_earlier(call, request, kind)) is not None:
        return earlier
    try:
        return await write(Caller(call.key_label, request))
    except FitlineError:
        # A twin that came first may be the cause, by its receipt or by what it stored.
        if (earlier := await _stored_earlier(call, request, kind)) is None:
            raise
        return earlier


async def _stored_earlier(call: Call, request: RequestKey, kind: type[M]) -> M | None:
    receipt = await call.services.store.receipt(request.key)
    if receipt is None:
        return None
    if receipt.fingerprint != request.fingerprint:
        raise InvalidError(
            "idempotency_key_reused",
            f"The Idempotency-Key {quoted(request.key)} came with another path, query or body in the last 24 hours. "
            "Give each request a key of its own.",
        )
    return await asyncio.to_thread(kind.model_validate_json, receipt.result)


def _fingerprint(call: Call, body: BaseModel | bytes | Path) -> str:
    """A hash of what the request asks for, whatever the order of its fields, its compression or its form's boundary."""
    content: object
    if isinstance(body, BaseModel):
        content = body.model_dump(mode="json", exclude_unset=True)
    elif isinstance(body, bytes):
        content = hashlib.sha256(body).hexdigest()
    else:  # SHA-256 would take four times as long, and this guards against a mistake, not an attack.
        content = stamp_of(body).model_dump(include={"size", "crc32"})
    pairs = parse_qsl(call.query_string.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    # How long to wait for a job has no bearing on what is stored.
    query = sorted((pair for pair in pairs if pair[0] != "wait"), key=itemgetter(0))
    return hashlib.sha256(json.dumps([call.path, query, content], sort_keys=True).encode()).hexdigest()
