"""The progress of a fit or a transfer, as a bar on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

from fitline.schemas.results import Progress

T = TypeVar("T")

_DELAY_SECONDS = 0.3


def watching(
    progress: bool | Callable[[T], object], progress_of: Callable[[T], Progress]
) -> AbstractContextManager[Callable[[T], object] | None]:
    """A function to call with each update: the caller's own, or a bar's if a terminal or a notebook can show one."""
    if not isinstance(progress, bool):
        return nullcontext(progress)
    if progress and sys.stderr and (sys.stderr.isatty() or "IPython" in sys.modules):
        return _bar(progress_of)
    return nullcontext()


@contextmanager
def _bar(progress_of: Callable[[T], Progress]) -> Iterator[Callable[[T], object] | None]:
    """A bar that appears only once the work has proved slow."""
    # Rich is slow to load, which scripts are spared.
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as ProgressBar

    console = Console(stderr=True)
    if not (console.file.isatty() or console.is_jupyter):
        yield None
        return
    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), text)
    bar = ProgressBar(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("preparing", total=None)

    def show(update: T) -> None:
        progress = progress_of(update)
        bar.update(task, total=1, completed=progress.fraction, description=_describe(progress))

    appearing = threading.Timer(_DELAY_SECONDS, bar.start)
    appearing.start()
    try:
        yield show
    finally:
        appearing.cancel()
        appearing.join()
        bar.live.stop()


def _describe(progress: Progress) -> str:
    if progress.message:
        return "".join(filter(str.isprintable, progress.message))
    figures = [
        ("epoch {:,}", progress.epoch),
        ("loss {:.6g}", progress.train_loss),
        ("validation R² {:.4f}", progress.validation_r2),
    ]
    return ", ".join(form.format(value) for form, value in figures if value is not None) or "running"
