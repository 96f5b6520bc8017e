"""`fitline names`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from fitline.cli.models import Force
from fitline.cli.options import IdempotencyKey, Json, Where, grouped

if TYPE_CHECKING:
    from fitline.client import Name


@grouped
def names(
    where: Where,
    name: Annotated[str | None, Argument(help="A model's name.")] = None,
    rollback: Annotated[bool, Option("--rollback", help="Undo its latest move that is not undone yet.")] = False,
    force: Force = False,
    idempotency_key: IdempotencyKey = None,
    as_json: Json = False,
) -> None:
    """List the names of models, or show one's moves or roll it back."""
    if name is None and rollback:
        raise BadParameter("Say which name.")
    if (force or idempotency_key) and not rollback:
        raise BadParameter("--force and --idempotency-key go with --rollback.")
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        if name is None:
            output.say_list(client.names(), ["NAME", "MODEL", "SINCE", "BY"], _row, as_json)
            return
        found = client.rollback(name, force=force, idempotency_key=idempotency_key) if rollback else client.name(name)
        if as_json:
            output.say_json(found)
        else:
            moves = ([move.model_id, move.at, move.by, "yes" if move.rollback else ""] for move in found.history)
            output.say_table(["MODEL", "AT", "BY", "ROLLBACK"], moves)


def _row(name: "Name") -> list[object]:
    return [name.name, name.model_id, name.history[0].at, name.history[0].by]
