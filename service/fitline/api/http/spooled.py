"""An answer that is sent from a scratch file, so that a slow reader holds none of the server's memory."""

import asyncio
from pathlib import Path

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fitline.execution.executor import Requester
from fitline.limits import MIB


class Spooled(Response):
    """Unlike a FileResponse it has no ETag or ranges, which a file that goes with its request could not honour."""

    def __init__(self, requester: Requester, path: Path, media_type: str, *headers: tuple[bytes, bytes]) -> None:
        super().__init__(headers={"content-length": str(path.stat().st_size), "content-type": media_type})
        self.raw_headers += headers
        self._requester = requester
        self._path = path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await self._requester.while_connected(self._send_file(send))
        await send({"type": "http.response.body"})

    async def _send_file(self, send: Send) -> None:
        with self._path.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, MIB):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
