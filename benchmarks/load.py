"""Load on a server from wrk, which as a C program in its own process stays out of what is measured."""

import json
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.harness import Server

SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
wrk.headers["Content-Type"] = "MEDIA_TYPE"
wrk.headers["Accept"] = "MEDIA_TYPE"

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  io.write(string.format("[%d, %d, %f, %f, %f]", summary.requests, errors,
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3, latency.max / 1e3))
end
"""
IN_TURN = """
local requests, at = {}, 0
function init()
  for path in io.lines("paths") do requests[#requests + 1] = wrk.format(nil, path) end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
"""


@dataclass(frozen=True)
class Request:
    """A POST that is answered in the media type that it is sent in."""

    path: str
    body: bytes
    media_type: str = "application/json"

    def send(self, server: Server) -> httpx.Response:
        headers = {"Content-Type": self.media_type, "Accept": self.media_type}
        return server.call("POST", self.path, content=self.body, headers=headers)


@dataclass(frozen=True)
class Load:
    requests: int
    errors: int
    per_second: float
    p99_ms: float
    longest_ms: float

    def faultless(self) -> "Load":
        if self.errors or not self.requests:
            raise RuntimeError(f"{self.errors} errors in {self.requests} requests")
        return self


def drive(
    server: Server,
    request: Request,
    during: Callable[[], object],
    connections: int = 16,
    pause_ms: int = 0,
    paths: Sequence[str] = (),
) -> Load:
    """Send `request` over and over for as long as `during` runs: to its own path, or to each of `paths` in turn."""
    if not shutil.which("wrk"):
        raise SystemExit("The benchmarks need wrk: apt-get install wrk")
    pause = f"function delay() return {pause_ms} end" if pause_ms else ""
    command = ["wrk", "-t1", f"-c{connections}", "-d1h", "--timeout=30s", "-sscript.lua", server.url + request.path]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(request.body)
        Path(folder, "paths").write_text("\n".join(paths))
        script = SCRIPT.replace("MEDIA_TYPE", request.media_type) + (IN_TURN if paths else "") + pause
        Path(folder, "script.lua").write_text(script)
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as wrk:
            try:
                time.sleep(0.2)  # wrk reports on an interrupt only once it has started
                during()
            finally:
                wrk.send_signal(signal.SIGINT)
            return Load(*json.loads(wrk.communicate()[0].splitlines()[-1]))
