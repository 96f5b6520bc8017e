"""`fitline drift`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fitline.cli.options import Json, ModelArgument, ReadFlags, Where, grouped

if TYPE_CHECKING:
    from fitline.schemas.drift import ColumnDrift


@grouped
def drift(
    model: ModelArgument,
    reading: ReadFlags,
    where: Where,
    data: Annotated[str | None, Argument(help="A file or a stored dataset, in place of the predicted rows.")] = None,
    days: Annotated[int | None, Option(help="How many days of predicted rows, before today's. 7 unless given.")] = None,
    as_json: Json = False,
) -> None:
    """Compare the rows that a model was asked to predict with its training rows."""
    from fitline.cli import output
    from fitline.cli.session import file_or_input, for_table, session

    with session(where, as_json, preload=for_table(data)) as client:
        found = client.drift(model, file_or_input(data) if data else None, days=days, read=reading.as_options())
        if as_json:
            output.say_json(found)
            return
        header = ["COLUMN", "DRIFTED", "PSI", "MEAN", "IN TRAINING", "ROWS", "MISSING", "UNSEEN", "OUT OF RANGE"]
        labelled = [*((each.name, each) for each in found.inputs), ("(prediction)", found.prediction)]
        output.say_table(header, (_row(label, column, found.n_rows) for label, column in labelled))


def _row(label: str, column: "ColumnDrift", n_rows: int) -> list[object]:
    counts = [n_rows, column.missing, column.unseen, column.out_of_range]
    return [label, "yes" if column.drifted else "no", column.psi, column.mean, column.training_mean, *counts]
