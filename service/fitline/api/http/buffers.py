"""Large answers and bodies in the server's memory: one bound on them all, and answers sent a piece at a time."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fitline.errors import BusyError
from fitline.limits import Limits

PIECE_BYTES = 256 * 1024


class Buffers:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.held = 0

    def has_room(self, size: int) -> bool:
        """Nothing may take over half of the room that is left, so that large buffers cannot crowd out small ones."""
        return 2 * size <= self._limits.max_buffered_bytes - self.held

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        if self.held and not self.has_room(size):
            raise BusyError(
                "busy",
                f"Answers that clients have yet to read leave no room for {size:,} more bytes under "
                f"{self._limits.describe('max_buffered_bytes')}. Send the request again later, or ask for less.",
            )
        self.held += size
        try:
            yield
        finally:
            self.held -= size


class Encoded(Response):
    """A 200 whose body is ready, without the generality that a Response spends a microsecond on."""

    status_code = 200
    background = None
    body: bytes

    def __init__(self, body: bytes, media_type: str, *headers: tuple[bytes, bytes]) -> None:
        self.body = body
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", media_type.encode()), *headers]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The server takes a piece only once the one before is on its way, so this lasts until the client has read."""
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        start = 0
        while len(self.body) - start > PIECE_BYTES:
            await send(
                {"type": "http.response.body", "body": self.body[start : start + PIECE_BYTES], "more_body": True}
            )
            await asyncio.sleep(0)  # A quick reader never makes `send` wait, which would starve other requests.
            start += PIECE_BYTES
        await send({"type": "http.response.body", "body": self.body[start:]})
