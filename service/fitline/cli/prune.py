"""`fitline prune`."""

from typing import Annotated

from typer import Option

from fitline.cli.options import Json, Where, grouped


@grouped
def prune(
    where: Where,
    older_than_days: Annotated[float, Option(help="Anything younger stays.")] = 30,
    keep: Annotated[int, Option(help="This many of each name's latest holders stay.")] = 5,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be deleted, and delete nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Delete old jobs, models and datasets that no name, running job or remaining model needs."""
    from fitline.cli import output
    from fitline.cli.session import session

    with session(where, as_json) as client:
        pruned = client.prune(older_than_days=older_than_days, keep=keep, dry_run=dry_run)
        if as_json:
            output.say_json(pruned)
            return
        for record_id in (*pruned.models, *pruned.datasets):
            output.say(record_id)
        counts = f"{len(pruned.models):,} models, {len(pruned.datasets):,} datasets and {pruned.jobs:,} jobs"
        output.say(f"{'Would delete' if dry_run else 'Deleted'} {counts}: {pruned.bytes:,} bytes.", aside=True)
