"""A page of a model's absorbed effects."""

from pydantic import Field

from fitline.schemas.label_pages import LabelPageQuery
from fitline.schemas.results import Result


class LevelsQuery(LabelPageQuery):
    column: str | None = Field(None, description="An entry of the model's `absorb`. Needed where it has several.")
    limit: int = Field(100, ge=1, le=10_000, description="The most items in a page.")


class LevelEffect(Result):
    """What a level adds to a prediction. The first set's effects hold the constant, and each other set averages 0."""

    level: str = Field(description="Its label. Those of a product's columns are joined by colons.")
    labels: dict[str, str] = Field(description="The same, by column.")
    effect: float
    n_rows: int = Field(description="Its training rows. A frequency weight counts as so many.")
