"""The `fitline` command. Each command has a file, and imports what is slow to load only when it runs."""

import sys

import typer

from fitline.cli.openapi import openapi
from fitline.cli.serve import serve
from fitline.errors import FitlineError

app = typer.Typer(
    help="Linear regression as a REST service: send a table, fit it, get predictions and metrics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve)
app.command()(openapi)


def main() -> None:
    try:
        app(prog_name="fitline")
    except FitlineError as error:
        sys.exit(f"fitline: {error.detail}")
