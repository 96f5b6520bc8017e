"""The service inside this process, behind the same client and with no socket."""

import asyncio
import logging
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import httpx
from anyio.from_thread import BlockingPortal, start_blocking_portal
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fitline.api.http import logs
from fitline.app import open_app
from fitline.cli.options import Where
from fitline.errors import FitlineError
from fitline.execution.spool import SPOOLED_BYTES
from fitline.execution.worker import WorkerProcess
from fitline.limits import MIB
from fitline.settings import Settings
from fitline.tables.without_pandas import keep_arrow_from_pandas


@contextmanager
def local_service(where: Where, workers: Iterable[WorkerProcess]) -> Iterator[httpx.BaseTransport]:
    """It takes no job but its own, so a server may be running on the same store."""
    keep_arrow_from_pandas()
    settings = Settings.load(data_dir=where.data_dir, store=where.store, keys=[])
    with _faults_logged(), start_blocking_portal() as portal:
        running = portal.wrap_async_context_manager(open_app(settings, own_jobs_only=True, workers=workers))
        app = running.__enter__()
        try:
            yield _Transport(portal, app)
        finally:
            # The command's failure is not the service's, which shuts down in good order.
            running.__exit__(None, None, None)
            portal.call(portal.stop, True)  # A refused body's last chunk may still wait to be taken.


@contextmanager
def _faults_logged() -> Iterator[None]:
    """The command tells of a refusal itself. A fault leaves its trace in a file, named in the error."""
    log = _FaultLog()
    logs.configure("error", log)
    try:
        yield
    except FitlineError as error:
        if log.path:
            error.detail += f" The log is {log.path}."
        raise


class _FaultLog(logging.Handler):
    """A private temporary file, made on the first fault."""

    path: Path | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self.path = self.path or Path(tempfile.mkdtemp(prefix="fitline-"), "faults.log")
            with self.path.open("a", encoding="utf-8") as file:
                print(self.format(record), file=file)


class _SpooledBody(httpx.SyncByteStream):
    """An answer's body, on disk if it is large. httpx's own transport for an app would gather it in memory."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(SPOOLED_BYTES)  # noqa: SIM115
        self._close = weakref.finalize(self, self.file.close)

    def __iter__(self) -> Iterator[bytes]:
        self.file.seek(0)
        return iter(partial(self.file.read, MIB), b"")

    def close(self) -> None:
        self._close()


class _Transport(httpx.BaseTransport):
    """Hands each request to the app on its event loop's thread."""

    def __init__(self, portal: BlockingPortal, app: ASGIApp) -> None:
        self._portal = portal
        self._app = app

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, httpx.SyncByteStream)
        chunks: asyncio.Queue[bytes | None] = asyncio.Queue(maxsize=2)
        answer: Future[Any] = self._portal.start_task_soon(self._answer, request, chunks)
        try:
            # The body is read on this thread, where Ctrl-C can interrupt a wait for input.
            for chunk in chain(request.stream, [None]):
                putting = self._portal.start_task_soon(chunks.put, chunk)
                if answer in wait([putting, answer], return_when=FIRST_COMPLETED).done:
                    break
            response: httpx.Response = answer.result()
            return response
        finally:
            answer.cancel()

    async def _answer(self, request: httpx.Request, chunks: asyncio.Queue[bytes | None]) -> httpx.Response:
        async def body() -> AsyncIterator[bytes]:
            while (chunk := await chunks.get()) is not None:
                yield chunk

        answer = _SpooledBody()

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            async def divert(message: Message) -> None:
                answer.file.write(message.pop("body", b""))
                await send(message)

            await self._app(scope, receive, divert)

        response = await httpx.ASGITransport(app).handle_async_request(
            httpx.Request(request.method, request.url, headers=request.headers, content=body())
        )
        return httpx.Response(response.status_code, headers=response.headers, stream=answer)
