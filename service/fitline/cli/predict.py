"""`fitline predict` and `fitline evaluate`."""

import sys
from typing import Annotated, Literal

from typer import Argument, Option

from fitline.cli.options import Json, ModelArgument, Output, ReadFlags, Where, grouped


@grouped
def predict(
    model: ModelArgument,
    data: Annotated[str, Argument(help="A file (- for standard input), or a stored dataset's id or name.")],
    reading: ReadFlags,
    where: Where,
    keep: Annotated[list[str] | None, Option(help="A column to return as it is, or '*' for all. Repeatable.")] = None,
    interval: Annotated[
        Literal["confidence", "prediction"] | None, Option(help="Add limits for the mean, or for a new row.")
    ] = None,
    level: Annotated[float, Option(help="The interval's coverage.")] = 0.95,
    explain: Annotated[bool, Option("--explain", help="Add each feature's contribution.")] = False,
    invalid: Annotated[Literal["error", "null"], Option(help="null leaves a bad row's prediction empty.")] = "error",
    scale: Annotated[
        Literal["original", "link"] | None, Option(help="original undoes the target's log or sqrt; link, its family's.")
    ] = None,
    path: Output = None,
    as_json: Json = False,
) -> None:
    """Predict each row of a file or a stored dataset, as CSV, or as Arrow to an --output named .arrow."""
    from fitline.cli import output
    from fitline.cli.session import file_or_input, for_table, session
    from fitline.client.options import PredictKeywords

    with session(where, as_json, preload=for_table(data)) as client:
        output.check_apart(data, path)
        rows = file_or_input(data)
        options: PredictKeywords = {
            "interval": interval,
            "level": level,
            "explain": explain,
            "invalid": invalid,
            "scale": scale,
        }
        read = reading.as_options()
        # JSON holds its warnings, and a terminal needs users' text escaped, so both take the answer whole.
        if as_json or (path is None and sys.stdout.isatty()):
            with output.working("Predicting"):
                answer = client.predict_as(
                    "json" if as_json else "csv", model, rows, keep=keep or (), read=read, **options
                )
            output.save(answer + b"\n" if as_json else answer, path)
        else:
            client.predict_to(path or sys.stdout.buffer, model, rows, keep=keep or (), read=read, **options)


@grouped
def evaluate(
    model: ModelArgument,
    data: Annotated[str, Argument(help="A file (- for standard input), or a stored dataset's id or name.")],
    reading: ReadFlags,
    where: Where,
    scale: Annotated[Literal["original"] | None, Option(help="Undo the target's log or sqrt.")] = None,
    as_json: Json = False,
) -> None:
    """Score a model on rows that hold its target."""
    from fitline.cli import output
    from fitline.cli.session import file_or_input, for_table, session

    with session(where, as_json, preload=for_table(data)) as client:
        with output.working("Scoring"):
            scores = client.evaluate(model, file_or_input(data), read=reading.as_options(), scale=scale)
        if as_json:
            output.say_json(scores)
        else:
            shown = {"ROWS": scores.n, "MSE": scores.mse, "RMSE": scores.rmse, "MAE": scores.mae, "R2": scores.r2}
            of_family = {"LOSS": scores.loss, "AUC": scores.auc, "ACCURACY": scores.accuracy}
            shown |= {name: value for name, value in of_family.items() if value is not None}
            output.say_table(list(shown), [list(shown.values())])
