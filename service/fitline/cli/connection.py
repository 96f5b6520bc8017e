"""uvicorn's HTTP connection, with fewer system calls, and mended for clients that offer HTTP/2."""

import asyncio
import re
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_SMALL_BYTES = 16_384
_H2C_OFFER = re.compile(rb"\A([A-Z]+ \S+ HTTP/1\.1(?:\r\n[^\r\n]+)*?)\r\n(?i:upgrade): *h2c(?=\r\n)")


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _JoinedWrites(transport, self.loop))

    def data_received(self, data: bytes) -> None:
        # Java's HttpClient and `curl --http2` offer an upgrade, and httptools drops the body of any request that does.
        if data.find(b"h2c", 0, 4096) > 0 and not (self.cycle and self.cycle.more_body):
            data = _H2C_OFFER.sub(rb"\1", data)
        super().data_received(data)


class _JoinedWrites:
    """Holds small writes until the loop's next turn.

    uvicorn writes an answer's head and body apart, and each write costs a packet and wakes the client. Joined, and sent
    once all the requests in hand have been computed, they cost a small answer much less.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._call_soon = loop.call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _SMALL_BYTES:
            self._flush(data)
            return
        if not self._held:
            self._call_soon(self._flush)
        self._held += data

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, data: bytes = b"") -> None:
        held, self._held = self._held, b""
        if (held or data) and not self.is_closing():
            self._transport.writelines((held, data) if data else (held,))
