"""The programs that fitline is measured against. Their pins clash with ours, so each has an environment in .bench/."""

import json
import multiprocessing
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from os import devnull
from pathlib import Path

import httpx
import uvicorn
from starlette.requests import Request
from starlette.responses import Response

from benchmarks.harness import Server, free_port, launch

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parents[1] / ".bench"


def python_of(peer: str) -> Path:
    """The interpreter of a peer's environment, which is made on first use and again when its pins change."""
    folder, pins = ENVIRONMENTS / peer, HERE / f"{peer}.txt"
    python, installed = folder / "bin" / "python", folder / pins.name
    if not installed.exists() or installed.read_text() != pins.read_text():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", pins], check=True)
        installed.write_text(pins.read_text())
    return python


def serve_peer(peer: str, coefficients: list[float], stock: bool) -> AbstractContextManager[Server]:
    """`kserve`, `mlserver` or `fastapi`, serving the model `bench` with these coefficients, the intercept first.

    A model server predicts by a bare NumPy product, its fastest way, or if `stock` as its scikit-learn runtime does.
    """
    python, port = sys.executable if peer == "fastapi" else python_of(peer), free_port()
    runtime = "scikit-learn" if stock or peer == "fastapi" else "numpy"
    command = [python, HERE / f"{peer}_app.py", port, json.dumps(coefficients), runtime]
    return launch(command, port, "/v2/models/bench/ready", {"OTEL_SDK_DISABLED": "true"})


@contextmanager
def serve_function(answer: Callable[[bytes], bytes]) -> Iterator[Server]:
    """A fork of this process that answers any request with `answer(body)`, behind uvicorn and nothing else."""

    async def app(scope, receive, send):
        await Response(answer(await Request(scope, receive).body()))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error", timeout_keep_alive=600))
        process = multiprocessing.get_context("fork").Process(target=server.run, args=([listener],))
        process.start()
        try:
            with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
                yield Server(url, process.pid, time.perf_counter(), client, Path(devnull))
        finally:
            process.kill()
            process.join()
