"""What a user asks of a fitted model, and the answers."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fitline.errors import Notice
from fitline.schemas.fit import Options
from fitline.schemas.groups import GROUP_DESCRIPTION
from fitline.schemas.results import Coefficient, Result

JSON_PAGE_ROWS = 100
Statement = Annotated[str, Field(max_length=200_000)]


class Hypotheses(Options):
    """What to test jointly. Give one of these."""

    hypotheses: list[Statement] | None = Field(
        None,
        min_length=1,
        fail_fast=True,
        description="Linear equations in the coefficients' names, such as `2*city[Oslo] - rooms = 1`.",
    )
    terms: list[Statement] | None = Field(
        None, min_length=1, fail_fast=True, description="Features, to test that all their coefficients are 0."
    )

    @model_validator(mode="after")
    def _take_one(self) -> Self:
        if (self.hypotheses is None) == (self.terms is None):
            raise ValueError("give exactly one of hypotheses and terms")
        return self


class WaldTest(Result):
    df: int = Field(description="The number of independent restrictions.")
    statistic: float | None = Field(description="F, or chi-squared where `df_denominator` is null.")
    p_value: float | None


_Denominator = Annotated[int | None, Field(description="The second degrees of freedom of F; null for chi-squared.")]


class JointTest(WaldTest):
    df_denominator: _Denominator
    estimates: list[Coefficient] = Field(description="Each hypothesis's left side less its right.")


class TermTest(WaldTest):
    """With `df` 0, the other features determine this one. A test without a variance to go by is null."""

    term: str


class Anova(Result):
    """Tests of type II: of each feature after all the others, but for the interactions that contain it."""

    terms: list[TermTest]
    df_denominator: _Denominator


class CovarianceMatrix(Result):
    """The covariance of the coefficients. A collinear one has null in its row and column."""

    terms: list[str]
    matrix: list[list[float | None]]


class Effects(Result):
    """What each input does to the prediction, on average over the training rows."""

    effects: list[Coefficient]
    warnings: list[Notice]


class ResidualOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    offset: int = Field(0, ge=0, lt=2**63, description="How many of the listed rows to skip.")
    limit: int | None = Field(
        None, ge=0, lt=2**63, description=f"Unless given, {JSON_PAGE_ROWS} in JSON, and all in CSV and Arrow."
    )
    group: str | None = Field(None, description=GROUP_DESCRIPTION)
    keep: tuple[str, ...] = Field((), description="A column of the dataset to add, or `*` for all. Repeatable.")


class Residual(Result):
    """A row that the model was trained on or held out, with any columns asked for. A held-out row has no influence."""

    model_config = ConfigDict(extra="allow")

    row: int = Field(description="The row's number in the dataset, from 0.")
    prediction: float | None
    residual: float | None = Field(description="The target less the prediction.")
    leverage: float | None
    studentized: float | None = Field(description="The residual over its standard error in a fit without this row.")
    cooks_distance: float | None
    held_out: bool


class Residuals(Result):
    """A page of rows. It is the last if it has fewer than `limit`."""

    rows: list[Residual]
    offset: int
