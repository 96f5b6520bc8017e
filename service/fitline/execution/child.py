"""A worker process. It runs the calls that arrive on its socket, one at a time, and lives no longer than its parent.

Both ends are our own code, so they exchange pickles: ("report", value) any number of times, then ("result", value)
or ("error", exception).
"""

import ctypes
import gc
import importlib
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO

from fitline.errors import FitlineError, InvalidError
from fitline.execution.cost import OverBudgetError
from fitline.execution.heap import reuse_buffers
from fitline.limits import MIB
from fitline.tables.formats.arriving import SlowArrivalError
from fitline.tables.without_pandas import keep_arrow_from_pandas

# Enough for predictions to come first, yet not so much that other programs on the machine starve a fit.
NICENESS = 5
_PR_SET_PDEATHSIG = 1


class RemoteError(Exception):
    """An unexpected exception in a worker. Its text is the traceback, which is for the log only."""


def _end_with_parent() -> None:
    def watch() -> None:
        # The parent holds the other end of this pipe and never writes to it.
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform == "linux":
        # This works even while a library holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _portable(error: Exception) -> Exception:
    if isinstance(error, FitlineError | OverBudgetError | SlowArrivalError):
        return error
    if isinstance(error, MemoryError):
        return InvalidError(
            "out_of_memory", "There is not enough memory for this. Ask for less at once, or give the service more."
        )
    text = "".join(traceback.format_exception(error))
    return OSError(error.errno, text) if isinstance(error, OSError) and error.errno else RemoteError(text)


class _Parent:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending = threading.Lock()

    def send(self, kind: str, value: Any) -> None:
        message = pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL)
        with self._sending:
            self._connection.sendall(message)

    def answer(self, calls: BinaryIO) -> None:
        function, arguments, reports = pickle.load(calls)
        keywords = {"report": lambda value: self.send("report", value)} if reports else {}
        try:
            self.send("result", function(*arguments, **keywords))
        except Exception as error:
            self.send("error", _portable(error))


def main(descriptor: int, preload: Iterable[str]) -> None:
    os.nice(NICENESS)
    reuse_buffers(8 * MIB)
    _end_with_parent()
    keep_arrow_from_pandas()
    for module in preload:
        with suppress(ImportError):  # The call that needs it says which extra is missing.
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    # The socket stays open until exit: the parent kills us once it closes, which would cut a traceback short.
    connection = socket.socket(fileno=descriptor)
    parent = _Parent(connection)
    calls = connection.makefile("rb")
    with suppress(EOFError, ConnectionError):
        while True:
            n_modules = len(sys.modules)
            parent.answer(calls)
            # Libraries' objects live for ever. Each full collection that went over them would stop a fit for 70 ms.
            if len(sys.modules) > n_modules:
                gc.collect()
                gc.freeze()
