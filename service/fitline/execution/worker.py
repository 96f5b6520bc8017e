"""The parent's end of a worker process. It imports little, so that a command can start one before it loads the app."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import TimerHandle

# Ctrl-C and service managers signal the whole group; when a worker ends is for its parent to say.
# Imports leave next to no garbage, so none is looked for until they are done.
_START = """\
import gc, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
gc.disable()
from fitline.execution.child import main
main(int(sys.argv[1]), sys.argv[2:])
"""


class WorkerProcess:
    """It starts at once, and imports the `preload` modules before it takes a call."""

    def __init__(self, *preload: str) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *preload],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self._stream = self._socket.makefile("rwb")
        self.has_fitted = False
        self.retirement: TimerHandle | None = None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: object, arguments: object, report: Callable[[Any], object] | None) -> tuple[str, Any]:
        """Blocks. Pickles go straight to and from the socket, so large values move without the interpreter's lock."""
        pickle.dump((function, arguments, report is not None), self._stream, pickle.HIGHEST_PROTOCOL)
        self._stream.flush()
        while True:
            kind, value = pickle.load(self._stream)
            if kind != "report" or report is None:
                return kind, value
            report(value)

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """Blocks until the process has gone."""
        self.kill()
        self._process.communicate()
        with self._socket, suppress(OSError):
            self._stream.close()
