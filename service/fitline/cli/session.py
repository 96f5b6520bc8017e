"""One run of a command: its client, and how it ends."""

import io
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import BinaryIO

from typer import Exit

from fitline.cli import output
from fitline.cli.options import Where
from fitline.client import Client
from fitline.client.files import size_of
from fitline.client.notices import OnWarning
from fitline.client.remedies import Advising
from fitline.errors import FitlineError, InvalidError, quoted
from fitline.execution.worker import WorkerProcess
from fitline.limits import MIB

TASKS = ("fitline.api.tasks",)

# Exit codes.
_REFUSED = 1
_TRY_LATER = 3


class _CommandClient(Client):
    """It leaves messages as the service words them, since a command's remedies are flags."""

    @staticmethod
    def _worded(message: Advising) -> Advising:
        return message


@contextmanager
def session(
    where: Where, as_json: bool, on_warning: OnWarning | None = None, preload: Sequence[str] = ()
) -> Iterator[Client]:
    """`preload` is for work that takes a worker process: the modules that it will need there.

    Without a service, that worker starts at once, and loads them while this process loads the app.
    """
    url = where.service_url()
    connect = partial(_CommandClient, timeout=None, on_warning=on_warning or partial(output.warn, as_json=as_json))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may be beyond the terminal's encoding.
    # As Ctrl-C does, these unwind the command, which cancels its job. Under nohup, SIGHUP stays ignored.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with _explained(as_json), ExitStack() as stack:
        if url:
            yield stack.enter_context(connect(url))
        else:
            workers = [stack.enter_context(closing(WorkerProcess(*preload)))] if preload else []
            from fitline.cli.local import local_service

            transport = stack.enter_context(local_service(where, workers))
            yield stack.enter_context(connect("http://localhost", transport=transport))


def for_table(name: str | None) -> Sequence[str]:
    """What to preload for work on a table. A large file is sure to go to a worker."""
    return TASKS if name and size_of(name) > 2 * MIB else ()


def file_or_input(name: str) -> str | BinaryIO:
    return sys.stdin.buffer if name == "-" else name


@contextmanager
def _explained(as_json: bool) -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # As in `fitline predict ... | head`. Typer ends quietly.
    except OSError as error:
        about = f"{quoted(error.filename, 200)}: " if error.filename else ""
        output.fail(InvalidError("file_error", f"{about}{error.strerror or error}."), as_json)
        raise Exit(_REFUSED) from None
    except FitlineError as error:
        output.fail(error, as_json)
        raise Exit(_TRY_LATER if error.status in (429, 502, 503, 504) else _REFUSED) from None
