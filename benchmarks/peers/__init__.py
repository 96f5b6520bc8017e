"""The programs that fitline is measured against. Their pins clash with ours, so each has an environment in .bench/."""

import json
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path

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
