"""One request, as the gateway hands it to a route."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import Depends, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from fitline.api.http.buffers import PIECE_BYTES, Encoded
from fitline.api.http.services import Services
from fitline.api.http.spooled import Spooled
from fitline.execution.cost import Cost
from fitline.execution.executor import Task

T = TypeVar("T")

Headers = Iterable[tuple[bytes, bytes]]

SCOPE_KEY = "fitline.call"


class Call:
    """Lighter than Starlette's Request. Header names are lower-case bytes."""

    __slots__ = ("_cleanups", "headers", "query_string", "receive", "services")

    def __init__(self, scope: Scope, headers: Headers, receive: Receive, services: Services) -> None:
        self.headers = dict(headers)
        self.query_string: bytes = scope["query_string"]
        self.receive = receive
        self.services = services
        self._cleanups: AsyncExitStack | None = None

    @property
    def cleanups(self) -> AsyncExitStack:
        """What is undone when the request ends, however it ends."""
        if self._cleanups is None:
            self._cleanups = AsyncExitStack()
        return self._cleanups

    async def scratch(self) -> Path:
        """A place for a file that goes when the request ends."""
        return await self.cleanups.enter_async_context(self.services.store.scratch())

    async def close(self) -> None:
        if self._cleanups is not None:
            await self._cleanups.aclose()

    async def while_connected(self, work: Awaitable[T]) -> T:
        """Await long work, and drop it if the client leaves. Whatever of the body is still unread is lost."""
        working, leaving = asyncio.ensure_future(work), asyncio.create_task(self._until_gone())
        try:
            await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise ClientDisconnect
            return working.result()
        finally:
            working.cancel()
            leaving.cancel()
            await asyncio.wait((working, leaving))  # So that a worker has stopped before its files are removed.

    async def run(self, task: Task[T], cost: Cost, model: object = None) -> T:
        """Have the executor run a task, for as long as the client stays."""
        return await self.services.executor.run(task, cost, self, model)

    def respond(self, content: bytes | Path, media_type: str, *headers: tuple[bytes, bytes]) -> Response:
        """An answer that may be large. Unless it is in a file, it then counts among the buffers until it is read."""
        if not isinstance(content, bytes):
            return Spooled(self, content, media_type, *headers)
        if len(content) > PIECE_BYTES:
            self.cleanups.enter_context(self.services.buffers.holding(len(content)))
        return Encoded(content, media_type, *headers)

    async def _until_gone(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass


async def _current_call(request: Request) -> Call:
    call: Call = request.scope[SCOPE_KEY]
    return call


async def _current_services(request: Request) -> Services:
    return (await _current_call(request)).services


CurrentCall = Annotated[Call, Depends(_current_call)]
CurrentServices = Annotated[Services, Depends(_current_services)]
