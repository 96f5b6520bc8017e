"""`fitline groups`."""

from fitline.cli.options import GroupLabel, Json, Limit, ModelArgument, Where, grouped


@grouped
def groups(
    model: ModelArgument, where: Where, group: GroupLabel = None, limit: Limit = 20, as_json: Json = False
) -> None:
    """List the groups of a model that was fitted with --group-by, or show one's summary."""
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        if group is not None and not as_json:
            output.say(client.summary(model, group=group).rstrip("\n"))
            return
        terms = list(client.model(model).estimates)
        output.say_list(
            client.groups(model, group=group, limit=limit or None),
            ["GROUP", "ROWS", "POOLED", "R2", *terms],
            lambda each: [
                each.group,
                each.n_rows,
                "yes" if each.pooled else "no",
                each.metrics.train and each.metrics.train.r2,
                *map(each.estimates.get, terms),
            ],
            as_json,
        )
