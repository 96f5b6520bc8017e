"""Real servers on loopback, and a real browser.

server        one Server for the whole session; give what you store there names of your own
client        an httpx.Client on that server
start_server  start_server(*arguments, **settings) gives a Server with a fresh data folder, stopped after the test
page          a Chromium page; the test fails if it asks for anything beyond loopback
"""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import httpx
import pytest

# An installed `fitline` can stand in for the checkout's, which is how a built wheel is tested.
_INSTALLED = os.environ.get("TEST_FITLINE_COMMAND")
FITLINE = [_INSTALLED] if _INSTALLED else [sys.executable, "-m", "fitline"]


def environment(**settings):
    """This process's environment, with these settings and no others: `max_rows=5` is FITLINE_MAX_ROWS=5."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("FITLINE_", "PYTHONPATH"))}
    return inherited | {f"FITLINE_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """`fitline serve` as a process. After `stop` or `kill`, `start` brings it back on the same port and data."""

    def __init__(self, folder, *arguments, command=FITLINE, **settings):
        self.command = command
        self.folder = folder
        self.arguments = [str(argument) for argument in arguments]
        self.settings = {"port": 0, "data_dir": folder / "data", **settings}
        self.data_dir = self.settings["data_dir"]
        self.log_path = folder / "server.log"
        self.process = None
        self._groups = []
        key = settings.get("api_key")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.client = httpx.Client(headers=headers, timeout=120, trust_env=False)

    def start(self):
        already_logged = len(self.log())
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", *self.arguments],
                cwd=self.folder,
                env=environment(**self.settings),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._groups.append(self.process.pid)
        deadline = time.monotonic() + 60
        while not (urls := [line["url"] for line in self.log()[already_logged:] if "url" in line]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{self.log_path.read_text()}")
            time.sleep(0.02)
        self.url = self.client.base_url = urls[0]
        self.settings["port"] = self.port = urlsplit(self.url).port
        self.client.get("/readyz").raise_for_status()
        return self

    def stop(self):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        return self.process.wait(timeout=30)

    def kill(self):
        """Sends SIGKILL, to the server alone and not to its children."""
        self.process.kill()
        self.process.wait()

    def log(self):
        """The structured lines that it has logged so far."""
        lines = self.log_path.read_text().splitlines(keepends=True) if self.log_path.exists() else []
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}\n")]

    def close(self):
        self.client.close()
        try:
            if self.process:
                self.stop()
        finally:
            for group in self._groups:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal.SIGKILL)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("server"))) as shared:
        yield shared.start()


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture
def start_server(tmp_path_factory):
    with ExitStack() as servers:

        def start(*arguments, **settings):
            server = Server(tmp_path_factory.mktemp("server"), *arguments, **settings)
            return servers.enter_context(closing(server)).start()

        yield start


# Playwright keeps an event loop running in this thread, which would trip any later test that starts its own.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=chromium)) as browser:
        yield browser


@pytest.fixture
def page(browser):
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with closing(browser.new_context()) as context:
        context.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", "localhost"), refuse)
        yield context.new_page()
    assert outside == []


@pytest.fixture(params=["float64", "double-double"])
def precision(request, monkeypatch):
    """Starts every fit in one precision, so that small tables exercise the path of large ones too."""
    monkeypatch.setattr("fitline.fitting.passes._SMALL_PROBLEM", 0 if request.param == "float64" else math.inf)
    return request.param
