"""The reading side of a connection: what a client sends is parsed only as fast as it is used, and in short turns."""

import asyncio
from collections.abc import Callable, Sized

from uvicorn.protocols.http.flow_control import FlowControl


class ReadFlow(FlowControl):
    """uvicorn's flow control, which can also hold back the rest of a packet.

    Nothing more is read or parsed while requests wait in the `pipeline`. uvicorn's would read on after each answer.
    """

    def __init__(self, transport: asyncio.Transport, pipeline: Sized, parse: Callable[[memoryview], None]) -> None:
        super().__init__(transport)
        self._pipeline = pipeline
        self._parse = parse
        self._unparsed: memoryview | None = None

    def defer(self, unparsed: memoryview) -> None:
        """Have these bytes parsed in a later turn of the loop, ahead of any others."""
        self._unparsed = unparsed
        self._transport.pause_reading()
        self._carry_on()

    def resume_reading(self) -> None:
        if self.read_paused and not self._pipeline:
            self.read_paused = False
            self._carry_on()

    def _carry_on(self) -> None:
        if self.read_paused or self._transport.is_closing():
            return
        if self._unparsed is None:
            self._transport.resume_reading()
        else:
            asyncio.get_running_loop().call_soon(self._parse_deferred)

    def _parse_deferred(self) -> None:
        if self._unparsed is None or self.read_paused:
            return
        unparsed = self._unparsed
        self._unparsed = None
        self._parse(unparsed)
        if self._unparsed is None:
            self._carry_on()
