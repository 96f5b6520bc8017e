"""What a user asks of a prediction, and the answer in JSON."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fitline.errors import Notice
from fitline.schemas.results import Result

ScaleName = Literal["original", "link"]
SCALE_DESCRIPTION = (
    "`original`: for a target such as `log(price)`, the mean in the column's own units. `link`: the linear predictor."
)


class PredictOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    interval: Literal["confidence", "prediction"] | None = Field(
        None, description="Add `lower` and `upper`: limits for the mean (`confidence`) or for a new row (`prediction`)."
    )
    level: float = Field(0.95, gt=0, lt=1, description="The interval's coverage.")
    explain: bool = Field(False, description="Add `baseline` and each feature's `contributions`.")
    invalid: Literal["error", "null"] = Field("error", description="`null` answers a bad row with null, not a 422.")
    scale: ScaleName | None = Field(None, description=SCALE_DESCRIPTION)


class BatchOptions(BaseModel):
    """Which rows `/predict` answers, and what of them comes back."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    keep: tuple[str, ...] = Field((), description="A column to return as it was sent, or `*` for all. Repeatable.")
    dataset: str | None = Field(None, description="A dataset's id or name, in place of a body. It needs the full key.")


class Predictions(Result):
    """One value for each row, in order."""

    model_id: str
    target: str
    predictions: list[float | None]
    lower: list[float | None] | None = None
    upper: list[float | None] | None = None
    baseline: float | None = Field(None, description="The mean training prediction.")
    contributions: dict[str, list[float | None]] | None = Field(
        None, description="By feature. With `baseline` they add up to each prediction."
    )
    kept: dict[str, list[Any]] | None = Field(None, description="The columns that `keep` names, as they were sent.")
    warnings: list[Notice]
