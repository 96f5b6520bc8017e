"""Peers that are scripts, in R or another Python: each loads a table once, and then fits it whenever it is asked.

A script is started in a folder that holds `columns.txt`, and those columns one after another in `table.f64`. For each
line of its input, the name of a fit, it prints a line of JSON: the `seconds` that the fit took, and its `answer`.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.peers import ENVIRONMENTS, HERE


@dataclass(frozen=True)
class Script:
    """A running script."""

    process: subprocess.Popen[str]

    def answer(self, fit: str) -> list[float]:
        return self._run(fit)["answer"]

    def seconds(self, fit: str) -> float:
        """By the script's own clock, after the pause that `rested_seconds` gives the other side."""
        time.sleep(0.25)
        return self._run(fit)["seconds"]

    def _run(self, fit: str) -> dict:
        print(fit, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"{self.process.args} ended during {fit!r}")
        return json.loads(line)


def rscript() -> list[object]:
    """The command that runs an R script whose value is a list of fits by name. R is installed on first use."""
    folder, pins = ENVIRONMENTS / "r", HERE / "r.txt"
    installed = folder / pins.name
    if not installed.exists() or installed.read_text() != pins.read_text():
        if not (installer := next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)):
            raise SystemExit("The benchmarks install R with micromamba, mamba or conda, and found none of them.")
        print(f"Installing R in {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            [installer, "create", "--yes", "--quiet", "--prefix", folder, *channel, "--file", pins], check=True
        )
        installed.write_text(pins.read_text())
    return [folder / "bin" / "Rscript", "--vanilla", HERE / "answer_fits.R"]


@contextmanager
def run_script(command: list[object], columns: Mapping[str, ArrayLike]) -> Iterator[Script]:
    """A script, such as `[*rscript(), HERE / "families.R"]`, with these columns of numbers as its table."""
    with tempfile.TemporaryDirectory(prefix="fitline-bench-") as folder:
        Path(folder, "columns.txt").write_text("".join(f"{name}\n" for name in columns))
        with Path(folder, "table.f64").open("wb") as table:
            for column in columns.values():
                np.asarray(column, dtype=np.float64).tofile(table)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(list(map(str, command)), cwd=folder, **pipes) as process:
            try:
                yield Script(process)
            finally:
                process.kill()
