"""Options that several commands share."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


def option(panel: str, description: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=description, rich_help_panel=panel, **settings)


ModelArgument = Annotated[str, Argument(help="A model's id or name.")]
Json = Annotated[bool, Option("--json", help="Answer in JSON, for scripts.")]
Output = Annotated[Path | None, Option("--output", "-o", help="Write to this file.", dir_okay=False, readable=False)]
IdempotencyKey = Annotated[
    str | None, Option(help="Any text of your own. For 24 hours, the same command under it stores nothing more.")
]
GroupLabel = Annotated[str | None, Option(help="One group of a model that was fitted with --group-by.")]
Limit = Annotated[int, Option(min=0, help="How many to list; 0 for all.")]

_WHERE = "Where it runs"
_READING = "Reading the file, if a message asks for it"


@dataclass(frozen=True)
class Where:
    """Where a command runs: on a service, or in its own process."""

    url: Annotated[
        str | None, option(_WHERE, "A service; its key is FITLINE_API_KEY.", show_default="FITLINE_URL, or run here")
    ] = None
    data_dir: Annotated[Path | None, option(_WHERE, "Run here, on this data folder.")] = None
    store: Annotated[str | None, option(_WHERE, "Run here, on 'memory' or a database URL.")] = None

    def service_url(self) -> str | None:
        """None where the command runs in its own process. A flag outranks the environment."""
        if self.data_dir is None and self.store is None:
            return self.url or os.environ.get("FITLINE_URL") or None
        if self.url is not None:
            raise BadParameter("These are for running without --url.", param_hint="--data-dir or --store")
        return None


@dataclass(frozen=True)
class ReadFlags:
    """How to read a table, where a message asks."""

    separator: Annotated[str | None, option(_READING, "One character, or comma, semicolon, tab, pipe or space.")] = None
    encoding: Annotated[str | None, option(_READING, "Such as utf-8 or windows-1250.")] = None
    decimal: Annotated[str | None, option(_READING, "The decimal mark: point or comma.")] = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, option(_READING, "The order in 01/02/2024.")] = None
    first_year: Annotated[int | None, option(_READING, "Two-digit years lie in the 100 years from this one.")] = None
    spellings: Annotated[Literal["merge", "keep"] | None, option(_READING, "Keep Oslo and OSLO apart, or not.")] = None
    header_row: Annotated[int | None, option(_READING, "The line of the column names; 0 if there is none.")] = None
    footer_rows: Annotated[int | None, option(_READING, "How many rows at the end are not data.")] = None
    sheet: Annotated[str | None, option(_READING, "A workbook's sheet, by name or by position from 1.")] = None
    na: Annotated[list[str] | None, option(_READING, "A further way of writing a missing value. Repeatable.")] = None
    types: Annotated[list[str] | None, option(_READING, "A column's type, as in postcode:category. Repeatable.")] = None

    def as_options(self) -> dict[str, Any]:
        # `--missing` says what a fit does about missing values.
        return {"missing" if name == "na" else name: value for name, value in vars(self).items()}


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options. This shows it each dataclass parameter as that class's fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }

    def run(**given: Any) -> None:
        made = {name: group(*(given.pop(field.name) for field in fields(group))) for name, group in groups.items()}
        command(**given, **made)

    flat = [each for name, each in parameters.items() if name not in groups]
    flat += [each for group in groups.values() for each in inspect.signature(group).parameters.values()]
    run.__name__ = command.__name__
    run.__doc__ = command.__doc__
    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    return run


def tags_of(flags: list[str] | None) -> dict[str, str | None]:
    """From `KEY:VALUE`. A key alone has the value None."""
    return {key: value if colon else None for key, colon, value in (flag.partition(":") for flag in flags or ())}
