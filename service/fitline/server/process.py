"""The service as a process: its socket, its signals and its workers."""

import asyncio
import gc
import ipaddress
import logging
import multiprocessing
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType

import uvicorn
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.supervisors import Multiprocess

from fitline.api.http import logs
from fitline.api.http.gateway import Gateway
from fitline.api.http.guards import with_cors
from fitline.app import open_app
from fitline.errors import InvalidError, quoted
from fitline.execution.heap import reuse_buffers
from fitline.limits import MIB
from fitline.machine import cores
from fitline.server.connection import HttpConnection
from fitline.server.watchdog import Watchdog
from fitline.settings import Settings
from fitline.store.opening import prepare_store
from fitline.tables.without_pandas import keep_arrow_from_pandas

log = logging.getLogger(__name__)

# With the time that jobs take to be put back, this stays within the 10 seconds that `docker stop` allows.
_DRAIN_SECONDS = 6


def run(settings: Settings) -> None:
    logs.configure(settings.log_level)
    with _listen(settings) as listener:
        # Ahead of uvicorn, so that a store that cannot be used is reported once, in one line.
        prepare_store(settings.store, settings.data_dir)
        if settings.workers == 1:
            # uvicorn raises the signal again once it has shut down, which would count as a failure.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            uvicorn.Server(_config(settings, listener, None)).run([listener])
        else:
            _tune_process()
            with tempfile.TemporaryDirectory(prefix="fitline-metrics-") as folder:
                Multiprocess(_config(settings, listener, Path(folder)), [listener]).run()


def _listen(settings: Settings) -> socket.socket:
    try:
        family, _, _, _, address = min(socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM))
        if not (settings.all_keys() or settings.no_auth or ipaddress.ip_address(address[0]).is_loopback):
            raise InvalidError(
                "unprotected",
                f"Anyone who can reach {settings.host} could read and delete your data. "
                "Set FITLINE_API_KEY, or pass --no-auth if something else keeps them out.",
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        where = f"{quoted(settings.host)}, port {settings.port}"
        raise InvalidError(
            "cannot_listen", f"Cannot listen on {where}: {cause}. Try another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(settings: Settings, listener: socket.socket, metrics_folder: Path | None) -> uvicorn.Config:
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return uvicorn.Config(
        _ServedApp(settings, url, metrics_folder),
        interface="asgi3",
        workers=settings.workers,
        lifespan="on",
        http=HttpConnection,
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        # Nothing here depends on the client's address or scheme.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=30,
    )


class _ServedApp:
    """The app as uvicorn runs it, in each process that answers requests."""

    _app: ASGIApp
    gateway: Gateway
    watchdog: Watchdog

    def __init__(self, settings: Settings, url: str, metrics_folder: Path | None) -> None:
        self._settings = settings
        self._url = url
        self._metrics_folder = metrics_folder

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http":
            return self._app(scope, receive, send)
        return Router(lifespan=self._lifespan)(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        logs.configure(self._settings.log_level)
        loop = asyncio.get_running_loop()
        # Python's own rule, which would count the host's cores.
        loop.set_default_executor(ThreadPoolExecutor(min(cores() + 4, 32), "asyncio"))
        self.watchdog = Watchdog()
        async with open_app(self._settings, metrics_folder=self._metrics_folder) as gateway, self.watchdog.running():
            _on_stop_signal(partial(loop.call_soon_threadsafe, gateway.services.runner.stop_waiting))
            _stop_with_supervisor()
            _tune_process()
            self.gateway = gateway
            self._app = with_cors(gateway, self._settings)
            log.info("Serving. Try it at %s/docs", self._url, extra={"url": self._url})
            yield
        log.info("Stopped")


def _tune_process() -> None:
    keep_arrow_from_pandas()
    # What start-up made lives for ever, and a batch of rows is no garbage: neither is worth a collection.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    # A thread that is busy in Python gives way to the loop this soon.
    sys.setswitchinterval(0.001)
    # orjson sets aside twelve times the size of a body, and bodies of up to a MiB are parsed here.
    reuse_buffers(16 * MIB)


def _on_stop_signal(action: Callable[[], object]) -> None:
    """uvicorn tells the app of a shutdown only after open requests have ended, and waits and streams would not end."""

    def handle(previous: Callable[..., object], number: int, frame: FrameType | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            action()
        previous(number, frame)

    for number in (signal.SIGINT, signal.SIGTERM):
        if callable(previous := signal.getsignal(number)):
            signal.signal(number, partial(handle, previous))


def _stop_with_supervisor() -> None:
    """A worker whose supervisor was killed would otherwise hold the port for ever."""
    if supervisor := multiprocessing.parent_process():

        def watch() -> None:
            supervisor.join()
            signal.raise_signal(signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()
