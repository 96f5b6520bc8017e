"""`fitline models`, `export` and `import`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from fitline.cli.options import IdempotencyKey, Json, Limit, ModelArgument, Output, ReadFlags, Where, grouped, tags_of

if TYPE_CHECKING:
    from fitline.client import Client, Model, ModelItem

Force = Annotated[bool, Option("--force", help="Move the name even from a model of another target or scale.")]


@grouped
def models(
    where: Where,
    reading: ReadFlags,
    model: Annotated[str | None, Argument(help="A model's id or name.")] = None,
    name: Annotated[str | None, Option(help="List only those that hold this name, or once held it.")] = None,
    tag: Annotated[list[str] | None, Option(help="List only those with this KEY:VALUE or KEY. Repeatable.")] = None,
    limit: Limit = 20,
    give_name: Annotated[str | None, Option(help="Move this name to the model.")] = None,
    if_better_on: Annotated[
        str | None, Option(help="Move it only if the model beats its holder on this dataset or file.")
    ] = None,
    delete: Annotated[bool, Option("--delete", help="Delete the model.")] = False,
    force: Annotated[bool, Option("--force", help="Even if it holds a name, or the name's target changes.")] = False,
    as_json: Json = False,
) -> None:
    """List the models, or show, name or delete one."""
    if model is None and (delete or give_name is not None):
        raise BadParameter("Say which model.")
    if delete and give_name is not None:
        raise BadParameter("Give --give-name or --delete, not both.")
    if model is not None and name is not None:
        raise BadParameter("--name filters the list. To name a model, use --give-name.")
    if model is not None and tag:
        raise BadParameter("--tag filters the list. A model gets its tags from `fitline fit`.")
    if if_better_on is not None and give_name is None:
        raise BadParameter("--if-better-on goes with --give-name.")
    if if_better_on is None and reading != ReadFlags():
        raise BadParameter("The flags for reading a file go with --if-better-on.")
    from fitline.cli import output
    from fitline.cli.session import file_or_input, session

    with session(where, as_json) as client:
        if model is None:
            header = ["ID", "NAMES", "CREATED", "ROWS", "R2", "VALIDATION R2", "TARGET"]
            output.say_list(client.models(name=name, tags=tags_of(tag), limit=limit or None), header, _row, as_json)
        elif delete:
            client.delete_model(model, force=force)
        elif give_name is not None:
            rows = if_better_on and file_or_input(if_better_on)
            named = client.give_name(model, give_name, force=force, if_better_on=rows, read=reading.as_options())
            show_model(client, named, as_json)
        else:
            show_model(client, client.model(model), as_json)


@grouped
def export(
    model: ModelArgument,
    where: Where,
    format: Annotated[
        Literal["json", "onnx", "sql", "html"] | None,
        Option(help="html is the report.", show_default="the file's extension, or json"),
    ] = None,
    dialect: Annotated[str | None, Option(help="The database that SQL is for.", show_default="sqlite")] = None,
    scale: Annotated[
        Literal["original", "link"] | None, Option(help="What SQL or ONNX predicts, as in predict.")
    ] = None,
    beside: Annotated[str | None, Option(help="Another model, for the report to compare it with.")] = None,
    path: Output = None,
    as_json: Json = False,
) -> None:
    """Write a model in a form that works without the service."""
    by_suffix: dict[str, Literal["onnx", "sql", "html"]] = {".onnx": "onnx", ".sql": "sql", ".html": "html"}
    kind = format or by_suffix.get(path.suffix.lower() if path else "") or "json"
    if kind in ("onnx", "html") and path is None and sys.stdout.isatty():
        raise BadParameter(f"{kind} is not for a terminal. Give --output FILE.")
    if kind == "html" and dialect:
        raise BadParameter("it applies only to SQL.", param_hint="--dialect")
    if kind == "html" and scale:
        raise BadParameter("it applies only to SQL and ONNX.", param_hint="--scale")
    if kind != "html" and beside:
        raise BadParameter("it applies only to the report.", param_hint="--beside")
    from fitline.cli import output
    from fitline.cli.session import TASKS, session

    preload = {"onnx": ["fitline.exports.graph"], "html": TASKS}.get(kind, ())
    with session(where, as_json, preload=preload) as client:
        output.save(
            client.report(model, beside=beside).encode()
            if kind == "html"
            else client.export(model, kind, dialect=dialect, scale=scale),
            path,
        )


@grouped
def import_model(
    file: Annotated[str, Argument(help="A JSON export or plain coefficients, or - for standard input.")],
    where: Where,
    name: Annotated[str | None, Option(help="A name for the model.")] = None,
    force: Force = False,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """Store a model from elsewhere, and print its id."""
    from fitline.cli import output
    from fitline.cli.session import file_or_input, session

    with session(where, as_json, preload=["fitline.exports.document"]) as client:
        model = client.import_model(file_or_input(file), name, force=force, idempotency_key=idempotency_key)
        if as_json:
            output.say_json(model)
        else:
            output.say(model.id)


def show_model(client: "Client", model: "Model", as_json: bool) -> None:
    from fitline.cli import output

    if as_json:
        output.say_json({**model.model_dump(mode="json"), "metrics": client.metrics(model)})
    else:
        output.say(client.summary(model).rstrip("\n"))


def _row(model: "ModelItem") -> list[object]:
    scores = [part and part.r2 for part in (model.metrics.train, model.metrics.validation)]
    return [model.id, ",".join(model.names), model.created_at, model.n_rows, *scores, model.spec.target]
