"""Answers given from the connection's own callback, which need no task and no ASGI messages."""

from fastapi import Response
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from fitline.api.http.gateway import Shortcut

_LONGEST_URL = 1024


class ShortcutProtocol(HttpToolsProtocol):
    """A request that arrives whole is first offered to the app's shortcut.

    uvicorn hears of such a request only if the shortcut declines, or the rest of its body is still to come.
    """

    _shortcut: Shortcut | None = None
    _body_parts: list[bytes]
    # Set once for each packet, so that a pipeline of requests cannot keep the loop from other connections.
    may_take_shortcut = False

    def write_response(self, response: Response) -> None:
        head = b"\r\n".join(map(b": ".join, self.server_state.default_headers + response.raw_headers))
        self.transport.write(b"".join((STATUS_LINE[response.status_code], head, b"\r\n\r\n", response.body)))

    def on_message_begin(self) -> None:
        """Unlike uvicorn's, this builds no ASGI scope yet, which the shortcut would not use."""
        self.url = b""
        self.headers = []
        self.expect_100_continue = False

    def on_headers_complete(self) -> None:
        parser = self.parser
        is_free = self.cycle is None or self.cycle.response_complete
        is_usual = parser.get_method() == b"POST" and parser.get_http_version() == "1.1" and parser.should_keep_alive()
        is_special = self.expect_100_continue or len(self.url) > _LONGEST_URL or self.flow.write_paused
        if self.may_take_shortcut and is_free and is_usual and not is_special:
            self._shortcut = self.app.gateway.shortcut(self.url)
            self._body_parts = []
        self.may_take_shortcut = False
        if self._shortcut is None:
            self._start_cycle()

    def on_body(self, body: bytes) -> None:
        if self._shortcut is not None:
            self._body_parts.append(body)
        elif len(body) > HIGH_WATER_LIMIT and not (self.cycle.body or self.cycle.response_complete):
            # uvicorn would copy it into a bytearray, and out again.
            self.cycle.body = body  # type: ignore[assignment]
            super().on_body(b"")
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._shortcut is None or (response := self._shortcut(self.headers, b"".join(self._body_parts))) is None:
            self.hand_over()
            super().on_message_complete()
            return
        self._shortcut = None
        self._body_parts.clear()
        self.write_response(response)
        self.on_response_complete()

    def hand_over(self) -> None:
        """Tell uvicorn of the request that was held for the shortcut, if any. Call it at the end of each packet."""
        if self._shortcut is not None:
            self._shortcut = None
            self._start_cycle()
            if self._body_parts:
                super().on_body(b"".join(self._body_parts))
                self._body_parts.clear()

    def _start_cycle(self) -> None:
        """Replay the request's head to uvicorn, which starts the app on it."""
        head = self.url, self.headers, self.expect_100_continue
        super().on_message_begin()
        self.url, headers, self.expect_100_continue = head
        self.headers += headers
        super().on_headers_complete()
