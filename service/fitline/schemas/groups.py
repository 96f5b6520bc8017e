"""The groups of a model that was fitted with `group_by`."""

from pydantic import Field

from fitline.schemas.label_pages import LabelPageQuery
from fitline.schemas.results import Coefficient, Metrics, Result

GROUP_DESCRIPTION = "One group of a model that was fitted with `group_by`, by its label."


class GroupsQuery(LabelPageQuery):
    group: str | None = Field(None, description=GROUP_DESCRIPTION)


class Group(Result):
    """One group's fit, and its scores on that group's rows."""

    group: str = Field(description="Its label, written as the levels of a category are.")
    n_rows: int = Field(description="Its training rows.")
    pooled: bool = Field(description="It has too few rows for a fit of its own, and takes the model's coefficients.")
    coefficients: list[Coefficient]
    metrics: Metrics

    @property
    def estimates(self) -> dict[str, float | None]:
        """The coefficients by term. A collinear one is None."""
        return {coefficient.term: coefficient.estimate for coefficient in self.coefficients}
