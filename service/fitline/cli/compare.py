"""`fitline compare`."""

from typing import Annotated

from typer import Argument, Option

from fitline.cli.options import Json, ReadFlags, Where, grouped


@grouped
def compare(
    models: Annotated[list[str], Argument(help="Two or more ids or names. Differences are from the first.")],
    data: Annotated[str, Option("--on", help="A file (- for standard input), or a stored dataset's id or name.")],
    reading: ReadFlags,
    where: Where,
    as_json: Json = False,
) -> None:
    """Score several models on the rows that all of them can score."""
    from fitline.cli import output
    from fitline.cli.session import file_or_input, for_table, session

    with session(where, as_json, preload=for_table(data)) as client:
        with output.working("Comparing"):
            comparison = client.compare(models, file_or_input(data), read=reading.as_options())
        if as_json:
            output.say_json(comparison)
            return
        rows = (
            [each.model_id, each.n, each.loss, each.difference, each.std_error, each.rmse, each.r2]
            for each in comparison.models
        )
        output.say_table(["MODEL", "ROWS", "LOSS", "DIFFERENCE", "STD ERROR", "RMSE", "R2"], rows)
        output.say(f"\nBest: {comparison.best}", aside=True)
