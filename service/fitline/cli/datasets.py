"""`fitline datasets`, `upload` and `append`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from fitline.cli.options import IdempotencyKey, Json, Limit, ReadFlags, Where, grouped

if TYPE_CHECKING:
    from fitline.client import DatasetItem

_HEADER = ["ID", "NAMES", "CREATED", "ROWS", "COLUMNS", "BYTES"]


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
            output.say_list(client.datasets(limit=limit or None), _HEADER, _row, as_json)
        elif delete:
            client.delete_dataset(dataset)
        elif as_json:
            output.say_json(client.dataset(dataset))
        else:
            rows = ([each.name, each.type, each.missing, each.problem] for each in client.dataset(dataset).columns)
            output.say_table(["COLUMN", "TYPE", "MISSING", "PROBLEM"], rows)


@grouped
def upload(
    data: Annotated[str, Argument(help="A file, or - for standard input.")],
    reading: ReadFlags,
    where: Where,
    name: Annotated[str | None, Option(help="A name for the dataset. One that is in use moves to it.")] = None,
    if_name_free: Annotated[bool, Option("--if-name-free", help="Refuse a name that is in use.")] = False,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Store a file as a dataset, to fit, score or append to later."""
    from fitline.cli import output
    from fitline.cli.session import file_or_input, for_table, session

    with session(where, as_json, preload=for_table(data)) as client:
        with output.working("Uploading"):
            dataset = client.upload(
                file_or_input(data),
                name,
                read=reading.as_options(),
                if_name_free=if_name_free,
                idempotency_key=idempotency_key,
            )
        _show(dataset, as_json)


@grouped
def append(
    dataset: Annotated[str, Argument(help="A dataset's id, or its name, which then moves to the new dataset.")],
    data: Annotated[str, Argument(help="A file, or - for standard input.")],
    reading: ReadFlags,
    where: Where,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Store a new dataset: an old one's rows, and then a file's."""
    from fitline.cli import output
    from fitline.cli.session import file_or_input, for_table, session

    with session(where, as_json, preload=for_table(data)) as client:
        with output.working("Appending"):
            appended = client.append(
                dataset, file_or_input(data), read=reading.as_options(), idempotency_key=idempotency_key
            )
        _show(appended, as_json)


def _show(dataset: "DatasetItem", as_json: bool) -> None:
    from fitline.cli import output

    if as_json:
        output.say_json(dataset)
    else:
        output.say_table(_HEADER, [_row(dataset)])


def _row(dataset: "DatasetItem") -> list[object]:
    return [dataset.id, ",".join(dataset.names), dataset.created_at, dataset.n_rows, dataset.n_columns, dataset.bytes]
