"""What a user asks of a prediction."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class PredictOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    interval: Literal["confidence", "prediction"] | None = Field(
        None, description="Add `lower` and `upper`: limits for the mean (`confidence`) or for a new row (`prediction`)."
    )
    level: float = Field(0.95, gt=0, lt=1, description="The interval's coverage.")
    explain: bool = Field(False, description="Add `baseline` and each feature's `contributions`.")
    invalid: Literal["error", "null"] = Field("error", description="`null` answers a bad row with null, not a 422.")
