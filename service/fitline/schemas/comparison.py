"""Several models, scored on the same rows."""

from pydantic import Field

from fitline.errors import Notice
from fitline.schemas.fit import Options
from fitline.schemas.results import Result, Scores

MAX_COMPARED = 100


class CompareRequest(Options):
    models: list[str] = Field(
        min_length=2, max_length=MAX_COMPARED, description="Ids or names. Differences are from the first."
    )
    dataset: str = Field(description="The rows to score on, by id or name.")


class ComparedModel(Scores):
    model_id: str
    difference: float | None = Field(description="Its `loss` less the first model's: below 0 is better.")
    std_error: float | None = Field(description="Of `difference`, from the rows' paired differences.")


class Comparison(Result):
    """Scores on the rows that every model can score."""

    n: int
    target: str = Field(description="What was scored: the target's own column, where the models' scales differ.")
    models: list[ComparedModel]
    best: str = Field(description="The model with the least `loss`; of equals, the first.")
    rows_dropped: int
    warnings: list[Notice]
