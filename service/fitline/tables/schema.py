"""What is known about a table once it has been read."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fitline.errors import Notice

ColumnType = Literal["number", "category", "boolean", "date"]


class Column(BaseModel):
    """A column's type and summary. Booleans are summarised as 0 and 1, dates as days since 1970-01-01 UTC."""

    model_config = ConfigDict(frozen=True)

    name: str
    type: ColumnType
    missing: int
    problem: str | None = Field(None, description="Why the column cannot be used, and the way out.")
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    distinct: int | None = Field(None, description="Counted for categories, and for whole numbers named as ids are.")
    row_index: bool = Field(False, description="The column numbers or labels the rows, as pandas or R writes it.")
    rounded: bool = Field(False, description="It held integers past 2^53, so its values no longer tell ids apart.")


class Summary(BaseModel):
    """A table's shape and columns."""

    model_config = ConfigDict(frozen=True)

    n_rows: int
    columns: list[Column]
    warnings: list[Notice] = []


def is_named_as_id(name: str) -> bool:
    return name.lower() == "id" or name.lower().endswith("_id")
