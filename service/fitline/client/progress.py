"""A job's progress as a bar on standard error."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fitline.schemas.resources import Job

Watcher = Callable[[Job], object]

_DELAY_SECONDS = 0.3


def watching(progress: bool | Watcher) -> AbstractContextManager[Watcher | None]:
    """The caller's own function, or a bar if there is a terminal or a notebook to show it."""
    if not isinstance(progress, bool):
        return nullcontext(progress)
    console = Console(stderr=True)
    return _bar(console) if progress and (console.file.isatty() or console.is_jupyter) else nullcontext()


@contextmanager
def _bar(console: Console) -> Iterator[Watcher]:
    """It appears only once the work has proved slow."""
    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), text)
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("preparing", total=None)
    appearing = threading.Timer(_DELAY_SECONDS, bar.start)
    appearing.start()
    try:
        yield lambda job: bar.update(task, total=1, completed=job.progress.fraction, description=_describe(job))
    finally:
        appearing.cancel()
        appearing.join()
        bar.live.stop()


def _describe(job: Job) -> str:
    progress = job.progress
    if progress.message:
        return "".join(filter(str.isprintable, progress.message))
    figures = [
        ("epoch {:,}", progress.epoch),
        ("loss {:.6g}", progress.train_loss),
        ("validation R² {:.4f}", progress.validation_r2),
    ]
    return ", ".join(form.format(value) for form, value in figures if value is not None) or job.status
