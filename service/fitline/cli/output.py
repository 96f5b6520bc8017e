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
from urllib.parse import unquote

from pydantic import BaseModel
from rich.cells import cell_len
from rich.console import Console

from fitline.errors import FitlineError, InvalidError, Notice
from fitline.tables.options import ReadOptions

T = TypeVar("T")

# Control characters but the line break, and those that reverse the direction of what follows.
_UNSAFE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PARAMETER = re.compile(rf"(?:\?({'|'.join(ReadOptions.model_fields)}|force)|\b(invalid))=([\w%~.:-]*\w)?")
_LISTING = re.compile(r"GET /(datasets|jobs|models)(?= lists)")


def say(text: str, *, aside: bool = False) -> None:
    print(_escaped(text), file=sys.stderr if aside else sys.stdout, flush=True)


def say_json(value: object, *, aside: bool = False) -> None:
    say(json.dumps(value, default=_as_plain), aside=aside)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned, one line a row and never cut short, so that an id can be copied whatever the terminal's width."""
    lines = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip())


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
        say(f"warning: {_for_commands(notice.message)}", aside=True)


def fail(error: FitlineError, as_json: bool) -> None:
    if as_json:
        say_json({"error": {"status": error.status, "code": error.code, "detail": error.detail}}, aside=True)
    else:
        say(f"fitline: {_for_commands(error.detail)}", aside=True)


def working(activity: str) -> AbstractContextManager[object]:
    """A spinner, on a terminal only, for work that has no measure of progress."""
    return Console(stderr=True).status(activity) if sys.stderr.isatty() else nullcontext()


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


def _for_commands(message: str) -> str:
    """The service words a way out as HTTP: `?date_order=dmy` is `--date-order=dmy` here."""

    def as_option(found: re.Match[str]) -> str:
        name, value = found[1] or found[2], unquote(found[3] or "")
        flag = "--na" if name == "missing" else f"--{name.replace('_', '-')}"
        return f"{flag}={shlex.quote(value)}" if value and name != "force" else flag

    message = message.replace("Send `Authorization: Bearer KEY`", "Set FITLINE_API_KEY")
    return _LISTING.sub(r"`fitline \1`", _PARAMETER.sub(as_option, message))
