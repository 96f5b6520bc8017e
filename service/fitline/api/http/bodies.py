"""Request bodies: limited, decompressed, unwrapped from a form, and spooled to a file when large."""

import asyncio
import json
import os
import re
import zlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Message

from fitline.api.http.call import Call
from fitline.api.http.multipart import Chunk, FileField
from fitline.api.http.problems import HttpError
from fitline.errors import DiskFullError, InvalidError, TooLargeError, quoted
from fitline.execution.cost import THREAD_BYTES
from fitline.limits import MIB, Limits
from fitline.store.files import explaining_full_disk

_WRITE_BYTES = 4 * MIB
_MOST_CHUNKS = 1024  # IOV_MAX, on Linux and macOS.
_START_BYTES = 4096
_UNCOUNTED_BYTES = 16_384
# Far more than any request has. Validation would spend 10 µs on each unknown one.
_MOST_FIELDS = 1000
# Commas and brackets, of which a text such as `poly(x, 3)` has some of its own.
_MARKS_PER_VALUE = 4
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")

OnSpooling = Callable[[Path, bytes, str | None], None]


async def read_table(
    call: Call, *, is_stored: bool = True, on_spooling: OnSpooling | None = None
) -> tuple[bytes | Path, str | None]:
    """The table and its media type. Over THREAD_BYTES it comes as a file, which goes when the request ends.

    One that is not to be stored does not need the disk, and stays in memory if that is full.
    `on_spooling` is told of a file that has been begun while more is to come, with its first bytes and media type.
    """
    media_type = content_type_of(call)
    first = None
    if is_plain(call):
        # Most bodies arrive whole, and need none of the machinery below.
        first = await _next_message(call)
        if first["type"] == "http.request" and not first.get("more_body"):
            return first["body"], media_type
    chunks = _decoded(call, _received(call, "max_body_bytes", first), "max_decompressed_bytes")
    field = FileField(media_type) if media_type is not None and _is_form(call) else None

    def on_begun(path: Path, start: bytes) -> None:
        if on_spooling:
            on_spooling(path, start, field.media_type if field else media_type)

    body = await _gather(call, field.unwrap(chunks) if field else chunks, is_stored, on_begun)
    return body, field.media_type if field else media_type


def content_type_of(call: Call) -> str | None:
    return call.headers.get(b"content-type", b"").decode("latin-1") or None


def is_plain(call: Call) -> bool:
    """Whether the body is small, and is the table itself. One that says it is over the limit is refused."""
    headers = call.headers
    length = int(headers.get(b"content-length", 0))
    if length > call.services.limits.max_body_bytes:
        raise _too_large("The request", call.services.limits, "max_body_bytes")
    if not 0 < length <= THREAD_BYTES or b"content-encoding" in headers:
        return False
    return headers.get(b"content-type") == b"application/json" or not _is_form(call)


def _is_form(call: Call) -> bool:
    return call.headers.get(b"content-type", b"")[:10].lower() == b"multipart/"


async def read_json(call: Call) -> Any:
    """A request's options, whatever Content-Type it claims."""
    limits = call.services.limits
    if int(call.headers.get(b"content-length", 0)) > limits.max_options_bytes:
        raise _too_large("The request", limits, "max_options_bytes")
    chunks = _decoded(call, _received(call, "max_options_bytes"), "max_options_bytes")
    with ExitStack() as held:
        body = b"".join([chunk async for chunk in _counted(call, chunks, held)])
    _check_length(body, limits)
    try:
        # Unlike orjson it lets NaN and 1e999 through, so that validation can name their field.
        document = json.loads(body, parse_float=_number)
    except RecursionError:
        raise _too_deep(limits) from None
    except ValueError as error:
        raise InvalidError("malformed_json", f"The body is not JSON: {error}.") from None
    _check_values(document, limits)
    return document


def _number(text: str) -> float:
    """JSON has one kind of number, so 1e6 and 100.0 will do where a count is wanted."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


async def _received(call: Call, limit: str, first: Message | None = None) -> AsyncIterator[bytes]:
    """The body's chunks, within the limit of that name. `first` is a message that was received already."""
    limits = call.services.limits
    size = 0
    message = first or await _next_message(call)
    while message["type"] == "http.request":
        size += len(message["body"])
        if size > getattr(limits, limit):
            raise _too_large("The request", limits, limit)
        yield message["body"]
        if not message.get("more_body"):
            return
        message = await _next_message(call)
    raise ClientDisconnect


async def _next_message(call: Call) -> Message:
    limits = call.services.limits
    try:
        async with asyncio.timeout(limits.max_silence_seconds):
            return await call.receive()
    except TimeoutError:
        detail = f"The body stopped coming for more seconds than {limits.describe('max_silence_seconds')}."
        raise HttpError(408, "body_stalled", detail, headers={"Connection": "close"}) from None


def _decoded(call: Call, chunks: AsyncIterator[bytes], limit: str) -> AsyncIterator[bytes]:
    encoding = call.headers.get(b"content-encoding", b"").decode("latin-1").lower()
    if encoding in ("", "identity"):
        return chunks
    if encoding in ("gzip", "x-gzip", "deflate"):
        return _inflated(chunks, call.services.limits, limit)
    raise HttpError(415, "unsupported_encoding", f"Content-Encoding {quoted(encoding)} is not supported. Use gzip.")


async def _inflated(chunks: AsyncIterator[bytes], limits: Limits, limit: str) -> AsyncIterator[bytes]:
    either_header = 32 + zlib.MAX_WBITS
    inflater = zlib.decompressobj(either_header)
    size = 0
    async for chunk in chunks:
        while chunk:
            if inflater.eof:  # gzip files may be joined end to end.
                inflater = zlib.decompressobj(either_header)
            try:
                inflated = await asyncio.to_thread(inflater.decompress, chunk, _WRITE_BYTES)
            except zlib.error:
                raise InvalidError("malformed_body", "The body is not what its Content-Encoding says.") from None
            size += len(inflated)
            if size > getattr(limits, limit):
                raise _too_large("The decompressed body", limits, limit)
            yield inflated
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if not inflater.eof:
        raise InvalidError("malformed_body", "The compressed body is cut short.")


async def _gather(
    call: Call, chunks: AsyncIterator[Chunk], is_stored: bool, on_begun: Callable[[Path, bytes], None]
) -> bytes | Path:
    """The whole body: as bytes if it is small, and otherwise in a scratch file."""
    held = call.cleanups.enter_context(ExitStack())
    counted = _counted(call, chunks, held)
    batch = await _take(counted, THREAD_BYTES)
    if sum(map(len, batch)) <= THREAD_BYTES:
        return b"".join(batch)
    path = await call.scratch()
    n_written = 0
    following: list[Chunk] = []
    try:
        with held, explaining_full_disk():
            while batch:
                # A thread writes one batch while the loop receives the next.
                writing = asyncio.get_running_loop().run_in_executor(None, _append, path, batch)
                try:
                    following = await _take(counted, _WRITE_BYTES)
                finally:
                    # A fault of the body outranks a full disk, after which the part so far would pass for the whole.
                    await asyncio.gather(writing, return_exceptions=True)
                writing.result()
                if following and not n_written:
                    on_begun(path, b"".join(batch)[:_START_BYTES])
                n_written += sum(map(len, batch))
                batch = following
    except DiskFullError:
        if is_stored:
            raise
        return await _in_memory(call, path, n_written, [*batch, *following], chunks)
    return path


async def _counted(call: Call, chunks: AsyncIterator[Chunk], held: ExitStack) -> AsyncIterator[Chunk]:
    """Counts a body among the buffers as it comes, up to the two batches that are in memory at once."""
    # A body must not be refused for what it holds itself.
    most = min(2 * _WRITE_BYTES, call.services.limits.max_buffered_bytes // 4)
    size = n_counted = 0
    async for chunk in chunks:
        size = min(size + len(chunk), most)
        if size - n_counted > _UNCOUNTED_BYTES:
            held.enter_context(call.services.buffers.holding(size - n_counted))
            n_counted = size
        yield chunk


def _append(path: Path, batch: Sequence[Chunk]) -> None:
    """One large write lets the kernel cache the file in large pages, which are quicker to map and to free."""
    with path.open("ab") as file:
        written = os.writev(file.fileno(), batch[:_MOST_CHUNKS])
        if written < sum(map(len, batch)):
            file.write(b"".join(batch)[written:])


async def _in_memory(call: Call, path: Path, n_written: int, batch: list[Chunk], chunks: AsyncIterator[Chunk]) -> bytes:
    """The body whose first `n_written` bytes reached the file before the disk was full."""
    buffers = call.services.buffers
    unwritten: list[Chunk] = []
    size = n_written
    with ExitStack() as held:
        while batch:
            unwritten += batch
            size += sum(map(len, batch))
            held.close()
            if not buffers.has_room(size):
                limit = call.services.limits.describe("max_buffered_bytes")
                detail = f"The service's disk is full, and its memory has no room for this body under {limit}."
                raise DiskFullError("disk_full", f"{detail} Send fewer rows at once, or free space.")
            held.enter_context(buffers.holding(size))
            batch = await _take(chunks, _WRITE_BYTES)
        call.cleanups.enter_context(held.pop_all())
    return await asyncio.to_thread(_joined, path, n_written, unwritten)


def _joined(path: Path, n_written: int, unwritten: Sequence[Chunk]) -> bytes:
    written = path.read_bytes()[:n_written] if n_written else b""
    path.unlink(missing_ok=True)
    # Only where all its parts are bytes does `join` let other threads run.
    return b"".join([written, *map(bytes, unwritten)])


async def _take(chunks: AsyncIterator[Chunk], size: int) -> list[Chunk]:
    """The next chunks, until they hold more than `size` bytes or run out."""
    batch = []
    async for chunk in chunks:
        batch.append(chunk)
        size -= len(chunk)
        if size < 0:
            break
    return batch


def _check_length(body: bytes, limits: Limits) -> None:
    """Refuse JSON of far more values than a name for each column and term. Parsing it would hold the event loop."""
    if sum(map(body.count, b",[{")) > _MARKS_PER_VALUE * (limits.max_columns + limits.max_coefficients + _MOST_FIELDS):
        raise TooLargeError(
            "limit_exceeded",
            f"The JSON has more values than options can have: columns up to {limits.describe('max_columns')}, and "
            f"terms up to {limits.describe('max_coefficients')}. A table goes to POST /datasets.",
        )


def _check_values(document: object, limits: Limits) -> None:
    """Refuse deep nesting, vast objects, and text that no database stores."""
    level = [document]
    depth = 0
    while level:
        if depth > limits.max_json_depth:
            raise _too_deep(limits)
        inner: list[object] = []
        for value in level:
            if isinstance(value, dict):
                if len(value) > _MOST_FIELDS:
                    raise InvalidError("invalid_request", f"An object has {len(value):,} fields, which no option does.")
                inner += [*value, *value.values()]
            elif isinstance(value, list):
                inner += value
            elif isinstance(value, str) and _NOT_TEXT.search(value):
                raise InvalidError("invalid_text", f"{quoted(value)} holds a NUL or half of a surrogate pair.")
        level = inner
        depth += 1


def _too_deep(limits: Limits) -> TooLargeError:
    return TooLargeError("limit_exceeded", f"The JSON is nested deeper than {limits.describe('max_json_depth')}.")


def _too_large(what: str, limits: Limits, limit: str) -> TooLargeError:
    return TooLargeError("limit_exceeded", f"{what} has more bytes than {limits.describe(limit)}.")
