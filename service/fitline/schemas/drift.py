"""How the rows that a model is asked about differ from its training rows."""

from pydantic import Field

from fitline.schemas.results import Result

KEPT_DAYS = 30


class DriftBins(Result):
    """The rows with a known value, by bin. With neither edges nor levels, all values or several levels share a bin."""

    edges: list[float] = Field(description="For numbers: where each bin but the first starts.")
    levels: list[str] | None = Field(description="Where each bin is one level.")
    rows: list[int]
    training_rows: list[int] = Field(description="Of a sample of the training rows.")
    training_missing: int = Field(description="The rows of that sample without a value.")


class ColumnDrift(Result):
    """One input, or the prediction. Booleans count as 0 and 1, and dates as days since 1970-01-01."""

    name: str
    drifted: bool = Field(description="`psi` exceeds 0.2, and what chance gives with this many rows.")
    psi: float | None = Field(description="The population stability index over training deciles or levels.")
    mean: float | None = Field(description="Null for text.")
    training_mean: float | None
    missing: int = Field(description="The rows without a value.")
    unseen: int = Field(description="The rows with a level that training never had.")
    out_of_range: int = Field(description="The rows beyond the training range.")
    bins: DriftBins


class Drift(Result):
    n_rows: int
    drifted: bool = Field(description="Whether any input has, or the prediction.")
    inputs: list[ColumnDrift]
    prediction: ColumnDrift
