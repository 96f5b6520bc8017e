"""A model's name, and how it has moved."""

from datetime import datetime

from pydantic import Field

from fitline.schemas.results import Result


class Move(Result):
    """A name going to a model, or being removed."""

    model_id: str | None = Field(description="Null where the name was removed. The model may since have been deleted.")
    at: datetime | None = Field(description="Null for a move from before the store recorded their times.")
    by: str | None = Field(description="The label of the key that asked for it. Null where the service has no keys.")
    rollback: bool = Field(False, description="Whether it undid an earlier move.")


class Name(Result):
    """A name, the model that holds it, and every move of it, newest first."""

    name: str
    model_id: str
    history: list[Move]
