"""`fitline datasets`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from fitline.cli.options import Json, Limit, Where, grouped

if TYPE_CHECKING:
    from fitline.client import DatasetItem


@grouped
def datasets(
    where: Where,
    dataset: Annotated[str | None, Argument(help="A dataset's id or name.")] = None,
    limit: Limit = 20,
    delete: Annotated[bool, Option("--delete", help="Delete the dataset. Its models go on predicting.")] = False,
    as_json: Json = False,
) -> None:
    """List the datasets, or show or delete one. Each fit of a file stores it as one."""
    if dataset is None and delete:
        raise BadParameter("Say which dataset.")
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        if dataset is None:
            header = ["ID", "NAMES", "CREATED", "ROWS", "COLUMNS"]
            output.say_list(client.datasets(limit=limit or None), header, _row, as_json)
        elif delete:
            client.delete_dataset(dataset)
        elif as_json:
            output.say_json(client.dataset(dataset))
        else:
            rows = ([each.name, each.type, each.missing, each.problem] for each in client.dataset(dataset).columns)
            output.say_table(["COLUMN", "TYPE", "MISSING", "PROBLEM"], rows)


def _row(dataset: "DatasetItem") -> list[object]:
    return [dataset.id, ",".join(dataset.names), dataset.created_at, dataset.n_rows, dataset.n_columns]
