"""One request, as the gateway hands it to a route."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import Depends, Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from fitline.api.codecs import media_types
from fitline.api.http.responses import CHUNK_BYTES, EncodedResponse, RawHeaders, SpooledResponse
from fitline.api.http.services import Services
from fitline.execution.cost import Cost
from fitline.execution.executor import Task

T = TypeVar("T")

SCOPE_KEY = "fitline.call"


class Call:
    """A request and what it holds until it ends. It is lighter than Starlette's; header names are lower-case bytes."""

    __slots__ = ("_cleanups", "has_full_key", "headers", "key_label", "path", "query_string", "receive", "services")

    def __init__(self, scope: Scope, headers: RawHeaders, receive: Receive, services: Services) -> None:
        self.headers = dict(headers)
        self.path: str = scope["path"]
        self.query_string: bytes = scope["query_string"]
        self.receive = receive
        self.services = services
        self.key_label: str | None = None  # Of the API key that it came with, once the guards have seen that.
        self.has_full_key = True  # Until the guards see a lesser one.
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
        working = asyncio.ensure_future(work)
        leaving = asyncio.create_task(self._until_gone())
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

    def respond(
        self, content: bytes | Path, media_type: str, *headers: tuple[bytes, bytes], head: bytes = b""
    ) -> Response:
        """An answer that may be large. Unless it is in a file, it then counts among the buffers until it is read."""
        if not isinstance(content, bytes):
            return SpooledResponse(self, content, media_type, headers, head)
        if len(content) > CHUNK_BYTES:
            self.cleanups.enter_context(self.services.buffers.holding(len(content)))
        return EncodedResponse(content, media_type, headers)

    def respond_json(self, result: BaseModel) -> Response:
        """`respond`, for a result that grows with a model's coefficients or a dataset's columns."""
        return self.respond(result.model_dump_json().encode(), media_types.JSON)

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
