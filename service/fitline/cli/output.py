"""What commands print. Results go to standard output, and everything else to standard error.

Names, levels and messages hold users' text, so none of it goes through Rich's markup or reaches a terminal unescaped.
"""

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from rich.cells import cell_len

from fitline.client.remedies import reworded
from fitline.errors import FitlineError, InvalidError, Notice, Remedy
from fitline.schemas.problems import Failure

T = TypeVar("T")

# Control characters but the line break, and those that reverse the direction of what follows.
_UNSAFE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The ways out that are no query parameter, and so no remedy.
_FOR_COMMANDS = {
    "Send `Authorization: Bearer KEY`": "Set FITLINE_API_KEY",
    **{f"GET /{kind} lists": f"`fitline {kind}` lists" for kind in ("datasets", "jobs", "models", "names")},
}


def say(text: str, *, aside: bool = False) -> None:
    print(_escaped(text), file=sys.stderr if aside else sys.stdout, flush=True)


def say_json(value: object, *, aside: bool = False) -> None:
    say(json.dumps(value, default=_as_plain), aside=aside)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned, one line a row and never cut short, so that an id can be copied whatever the terminal's width."""
    lines = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        [cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)] for line in lines
    )
    say("\n".join("  ".join(line).rstrip() for line in padded))


def say_list(items: Iterable[T], header: Sequence[str], row: Callable[[T], Sequence[object]], as_json: bool) -> None:
    if as_json:
        say_json(list(items))
    else:
        say_table(header, map(row, items))


def check_apart(source: str, path: Path | None) -> None:
    if path is not None and path.is_file() and Path(source).exists() and path.samefile(source):
        raise InvalidError("file_error", "--output is the file being read, which would be lost. Name another.")


def save(content: bytes, path: Path | None) -> None:
    """Byte for byte, unless it is for a terminal."""
    if path is not None:
        path.write_bytes(content)
    elif sys.stdout.isatty():
        say(content.decode().removesuffix("\n"))
    else:
        sys.stdout.buffer.write(content)


def warn(notice: Notice, as_json: bool) -> None:
    if as_json:
        say_json({"warning": notice}, aside=True)
    else:
        say(f"warning: {reworded(notice.message, notice.remedies, _as_flag)}", aside=True)


def fail(error: FitlineError, as_json: bool) -> None:
    if as_json:
        say_json({"error": Failure.of(error)}, aside=True)
        return
    detail = reworded(error.detail, error.remedies, _as_flag)
    for over_http, here in _FOR_COMMANDS.items():
        detail = detail.replace(over_http, here)
    say(f"fitline: {detail}", aside=True)


def working(activity: str) -> AbstractContextManager[object]:
    """A spinner, on a terminal only, for work that has no measure of progress."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(activity)


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _as_plain(result: BaseModel) -> object:
    return result.model_dump(mode="json")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    return _escaped(str(value or "-")).replace("\n", r"\n")


def _as_flag(remedy: Remedy) -> str:
    """`?date_order=dmy` is `--date-order=dmy` here, and `?force=true` is `--force`."""
    flag = "--na" if remedy.parameter == "missing" else f"--{remedy.parameter.replace('_', '-')}"
    return f"{flag}={shlex.quote(remedy.value)}" if remedy.value and remedy.parameter != "force" else flag
