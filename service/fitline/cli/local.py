"""The service inside this process, behind the same client and with no socket."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio.to_thread
import httpx
from anyio.from_thread import BlockingPortal, start_blocking_portal

from fitline.api import logs
from fitline.app import open_app
from fitline.cli.options import Where
from fitline.settings import Settings


@contextmanager
def local_service(where: Where) -> Iterator[httpx.BaseTransport]:
    """It takes no job but its own, so a server may be running on the same store."""
    settings = Settings.load(data_dir=where.data_dir, store=where.store)
    logs.configure("error")
    with start_blocking_portal() as portal:
        running = portal.wrap_async_context_manager(open_app(settings, own_jobs_only=True))
        app = running.__enter__()
        try:
            yield _Transport(portal, httpx.ASGITransport(app))
        finally:
            # The command's failure is not the service's, which shuts down in good order.
            running.__exit__(None, None, None)


class _Transport(httpx.BaseTransport):
    """Hands each request to the app on its event loop's thread."""

    def __init__(self, portal: BlockingPortal, app: httpx.ASGITransport) -> None:
        self._portal = portal
        self._app = app

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        answer = self._portal.start_task_soon(self._answer, request)
        try:
            return answer.result()
        finally:
            answer.cancel()

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, httpx.SyncByteStream)
        body = _off_the_loop(iter(request.stream))
        response = await self._app.handle_async_request(
            httpx.Request(request.method, request.url, headers=request.headers, content=body)
        )
        return httpx.Response(response.status_code, headers=response.headers, content=await response.aread())


async def _off_the_loop(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while piece := await anyio.to_thread.run_sync(next, pieces, b"", abandon_on_cancel=True):
        yield piece
