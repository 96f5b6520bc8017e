"""The `fitline` command as a real process, on pipes or on a terminal."""

import json
import os
import pty
import select
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.conftest import FITLINE, environment

HOUSES = Path(__file__).parents[2] / "examples" / "houses.csv"
ENDLESS_SOLVER = {"method": "gd", "optimizer": "adam", "batch_size": 1, "epochs": 10_000_000, "tolerance": 0}
ENDLESS = ["--options", json.dumps({"solver": ENDLESS_SOLVER})]


class Command:
    """Runs in `folder`, which also holds its local store."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.env = environment(**{"data_dir": folder / "data", **settings}) | {"TERM": "xterm", "COLUMNS": "100"}

    def __call__(self, *arguments, code=0, input=""):
        with self.started(*arguments) as process:
            out, err = process.communicate(input, timeout=120)
        assert "Traceback" not in err
        assert process.returncode == code, err
        return subprocess.CompletedProcess(arguments, code, out, err)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    @contextmanager
    def started(self, *arguments, stream=subprocess.PIPE):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), stream)
        command = [*FITLINE, *map(str, arguments)]
        with subprocess.Popen(command, cwd=self.folder, env=self.env, encoding="utf-8", **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def on_terminal(self, *arguments):
        """Gives the process, and a function that reads its screen until some text shows or it has ended."""
        ours, theirs = pty.openpty()
        with os.fdopen(ours, "rb", buffering=0) as screen, self.started(*arguments, stream=theirs) as process:
            os.close(theirs)

            def read(until=None):
                shown = b""
                with suppress(OSError):  # How Linux says that the other end has closed.
                    while until is None or until.encode() not in shown:
                        assert select.select([screen], [], [], 120)[0], shown
                        if not (piece := screen.read(65_536)):
                            break
                        shown += piece
                return shown.decode(errors="replace")

            yield process, read
