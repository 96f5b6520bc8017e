"""What to prune, and what was pruned."""

from pydantic import Field

from fitline.schemas.fit import Options
from fitline.schemas.results import Result


class PruneRequest(Options):
    """What may go. A model that holds a name never does."""

    older_than_days: float = Field(30, ge=0, le=36_500, description="Anything younger stays.")
    keep: int = Field(5, ge=0, lt=2**31, description="This many of each name's latest holders stay, to roll back to.")
    dry_run: bool = Field(False, description="Say what would be deleted, and delete nothing.")


class Pruned(Result):
    """What was deleted, or in a dry run would be."""

    models: list[str]
    datasets: list[str]
    jobs: int
    bytes: int = Field(description="Freed in the data folder. Rows that a remaining dataset shares do not count.")
    dry_run: bool
