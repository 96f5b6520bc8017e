"""The `fitline` command. Each command has a file, and imports what is slow to load only when it runs."""

import atexit
import gc
import sys

import typer

from fitline import machine
from fitline.cli.compare import compare
from fitline.cli.datasets import append, datasets, upload
from fitline.cli.drift import drift
from fitline.cli.fit import fit
from fitline.cli.groups import groups
from fitline.cli.jobs import jobs
from fitline.cli.levels import levels
from fitline.cli.models import export, import_model, models
from fitline.cli.names import names
from fitline.cli.openapi import openapi
from fitline.cli.predict import evaluate, predict
from fitline.cli.prune import prune
from fitline.cli.questions import anova, covariance, diagnostics, effects, history, joint_test, residuals
from fitline.cli.serve import serve

app = typer.Typer(
    help="Linear regression as a REST service: send a table, fit it, get predictions and metrics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serve)
for command in (fit, predict, evaluate, compare, drift, models, names, datasets, upload, append, jobs, prune, export):
    app.command()(command)
for command in (anova, joint_test, effects, covariance, residuals, diagnostics, history, levels, groups):
    app.command("test" if command is joint_test else None, rich_help_panel="Questions to a model")(command)
app.command("import")(import_model)
app.command()(openapi)


def main() -> None:
    # Imports leave next to no garbage. Looking for it among them, and again at exit, is a third of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # httpx loads its own command line, with Click and Pygments, unless that cannot be imported.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    machine.size_thread_pools()
    machine.find_temporary_folder()
    try:
        app(prog_name="fitline")
    except Exception as error:
        from fitline.errors import FitlineError  # It loads pydantic, which --help does without.

        if not isinstance(error, FitlineError):
            raise
        sys.exit(f"fitline: {error.detail}")
