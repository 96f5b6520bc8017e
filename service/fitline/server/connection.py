"""uvicorn's HTTP connection, with a shortcut, fewer system calls, a gentler close, and room for offers of HTTP/2."""

import asyncio
import re
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fitline.api.gateway import Shortcut

_SMALL_BYTES = 16_384
_LONGEST_URL = 1024
_LINGER_SECONDS = 2
_H2C_OFFER = re.compile(rb"\A([A-Z]+ \S+ HTTP/1\.1(?:\r\n[^\r\n]+)*?)\r\n(?i:upgrade): *h2c(?=\r\n)")


class Connection(HttpToolsProtocol):
    """A request that arrives whole is first offered to the app's shortcut, which needs no task and no ASGI messages.

    uvicorn hears of such a request only if the shortcut declines, or the rest of its body is still to come.
    """

    _shortcut: Shortcut | None = None
    _body = b""
    # One for each packet, so that a pipeline of requests cannot keep the loop from other connections.
    _may_take_shortcut = False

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
        self._outlet.is_receiving = self._may_take_shortcut = True
        super().data_received(data)
        self._hand_over()

    def on_headers_complete(self) -> None:
        parser, is_free = self.parser, self.cycle is None or self.cycle.response_complete
        is_usual = parser.get_method() == b"POST" and parser.get_http_version() == "1.1" and parser.should_keep_alive()
        is_special = parser.should_upgrade() or self.expect_100_continue or len(self.url) > _LONGEST_URL
        if self._may_take_shortcut and is_free and is_usual and not (is_special or self.flow.write_paused):
            self._shortcut = self.app.shortcut(self.url)
        self._may_take_shortcut = False
        if self._shortcut is None:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._shortcut is not None and not self._body:
            self._body = body
        else:
            self._hand_over()
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._outlet.is_receiving = False
        if self._shortcut is None or (response := self._shortcut(self.headers, self._body)) is None:
            self._hand_over()
            super().on_message_complete()
            return
        self._shortcut, self._body = None, b""
        head = b"\r\n".join(map(b": ".join, self.server_state.default_headers + response.raw_headers))
        self._outlet.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (head, response.body))
        self.on_response_complete()

    def _hand_over(self) -> None:
        if self._shortcut is not None:
            body, self._shortcut, self._body = self._body, None, b""
            super().on_headers_complete()
            if body:
                super().on_body(body)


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
