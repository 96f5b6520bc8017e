"""uvicorn's HTTP connection, with fewer system calls, a gentler close, and room for clients that offer HTTP/2."""

import asyncio
import re
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_SMALL_BYTES = 16_384
_LINGER_SECONDS = 2
_H2C_OFFER = re.compile(rb"\A([A-Z]+ \S+ HTTP/1\.1(?:\r\n[^\r\n]+)*?)\r\n(?i:upgrade): *h2c(?=\r\n)")


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._outlet = _Outlet(transport, self.loop)
        self.transport = cast(asyncio.Transport, self._outlet)

    def data_received(self, data: bytes) -> None:
        if self._outlet.is_lingering:
            return
        # Java's HttpClient and `curl --http2` offer an upgrade, and httptools drops the body of any request that does.
        if not self._outlet.is_receiving and data.find(b"h2c", 0, 4096) > 0:
            data = _H2C_OFFER.sub(rb"\1", data)
        self._outlet.is_receiving = True
        super().data_received(data)

    def on_message_complete(self) -> None:
        self._outlet.is_receiving = False
        super().on_message_complete()


class _Outlet:
    """The transport as uvicorn writes to it.

    uvicorn writes an answer's head and body apart, and each write costs a packet and wakes the client. So small writes
    are held until the loop's next turn, when all the requests in hand have been computed.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held = b""
        self.is_receiving = False
        self.is_lingering = False

    def is_closing(self) -> bool:
        return self.is_lingering or self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _SMALL_BYTES:
            self._flush(data)
            return
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held += data

    def close(self) -> None:
        """Closing on a body that is still coming would reset the connection, and lose the refusal just sent."""
        self._flush()
        if self.is_receiving and not self.is_closing():
            self.is_lingering = True
            self._transport.write_eof()
            self._transport.resume_reading()
            self._loop.call_later(_LINGER_SECONDS, self._transport.close)
        else:
            self._transport.close()

    def _flush(self, data: bytes = b"") -> None:
        held, self._held = self._held, b""
        if (held or data) and not self.is_closing():
            self._transport.writelines((held, data) if data else (held,))
