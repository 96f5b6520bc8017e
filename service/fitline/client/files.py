"""Long transfers from one file to another: their progress, and a destination that never holds half an answer."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import httpx

from fitline.limits import MIB
from fitline.schemas.results import Progress

Destination = str | os.PathLike[str] | BinaryIO


def format_for(destination: Destination, asked: Literal["csv", "arrow"] | None) -> Literal["csv", "arrow"]:
    if asked not in (None, "csv", "arrow"):
        raise ValueError("`format` is 'csv' or 'arrow'. For JSON, use `predict_as` or `residuals_as`.")
    is_named = isinstance(destination, str | os.PathLike) and Path(destination).suffix.lower() in (".arrow", ".arrows")
    return asked or ("arrow" if is_named else "csv")


def size_of(table: object) -> int:
    """The bytes that a table will take to send, or 0 if that is unknown."""
    if isinstance(table, str | os.PathLike) and (path := Path(table).expanduser()).is_file():
        return path.stat().st_size
    return len(table) if isinstance(table, bytes) else 0


def counted(
    chunks: Iterable[bytes], size: int, show: Callable[[Progress], object] | None, activity: str, then: str = ""
) -> Iterator[bytes]:
    """The chunks, with an update after each MiB and at the end. `then` is the activity that follows them."""
    done = shown = 0
    for chunk in chunks:
        yield chunk
        done += len(chunk)
        if show and done - shown >= MIB:
            shown = done
            show(Progress(fraction=min(done / size, 1) if size else 0, message=f"{activity}, {done // MIB:,} MiB"))
    if show:
        show(Progress(fraction=1, message=then or activity))


def receive(response: httpx.Response, file: BinaryIO, show: Callable[[Progress], object] | None) -> None:
    size = int(response.headers.get("content-length", 0))
    for chunk in counted(response.iter_bytes(), size, show, "receiving"):
        file.write(chunk)


@contextmanager
def written_whole(destination: Destination) -> Iterator[BinaryIO]:
    """A path gets what the block wrote only if the block succeeds. An open file, a pipe or a device gets it at once."""
    if not isinstance(destination, str | os.PathLike):
        yield destination
        return
    path = Path(destination).expanduser()
    if path.exists() and not (path.is_file() and os.access(path.resolve().parent, os.W_OK)):
        with path.open("wb") as file:
            yield file
        return
    draft = path.resolve().with_name(f".fitline-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path.resolve())
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(destination)
        raise
    finally:
        draft.unlink(missing_ok=True)
