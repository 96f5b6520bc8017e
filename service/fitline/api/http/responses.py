"""Responses that are sent a chunk at a time, at the pace of their reader."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fitline.execution.executor import Requester
from fitline.limits import MIB

RawHeaders = Iterable[tuple[bytes, bytes]]

CHUNK_BYTES = 256 * 1024


class EncodedResponse(Response):
    """A 200 whose body is ready, without the generality that a Response spends a microsecond on."""

    status_code = 200
    background = None
    body: bytes

    def __init__(self, body: bytes, media_type: str, headers: RawHeaders) -> None:
        self.body = body
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", media_type.encode()), *headers]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The server takes a chunk only once the one before is on its way, so this lasts until the client has read."""
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        start = 0
        while len(self.body) - start > CHUNK_BYTES:
            await send(
                {"type": "http.response.body", "body": self.body[start : start + CHUNK_BYTES], "more_body": True}
            )
            await asyncio.sleep(0)  # A quick reader never makes `send` wait, which would starve other requests.
            start += CHUNK_BYTES
        await send({"type": "http.response.body", "body": self.body[start:]})


class SpooledResponse(Response):
    """A 200 from a scratch file, so that a slow reader holds none of the server's memory.

    Unlike a FileResponse it has no ETag or ranges, which a file that goes with its request could not honour.
    """

    def __init__(self, requester: Requester, path: Path, media_type: str, headers: RawHeaders, head: bytes) -> None:
        """`head` goes before the file's bytes."""
        super().__init__(headers={"content-length": str(len(head) + path.stat().st_size), "content-type": media_type})
        self.raw_headers += headers
        self._requester = requester
        self._path = path
        self._head = head

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await self._requester.while_connected(self._send_file(send))
        await send({"type": "http.response.body"})

    async def _send_file(self, send: Send) -> None:
        await send({"type": "http.response.body", "body": self._head, "more_body": True})
        with self._path.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, MIB):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
