"""`fitline levels`."""

from typing import Annotated

from typer import Argument

from fitline.cli.options import Json, Limit, ModelArgument, Where, grouped


@grouped
def levels(
    model: ModelArgument,
    where: Where,
    column: Annotated[str | None, Argument(help="What the model absorbs. Needed where that is several sets.")] = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List the effects of a model that was fitted with --absorb."""
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        output.say_list(
            client.levels(model, column, limit=limit or None),
            ["LEVEL", "EFFECT", "ROWS"],
            lambda each: [each.level, each.effect, each.n_rows],
            as_json,
        )
