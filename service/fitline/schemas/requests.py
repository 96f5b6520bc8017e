"""The bodies and query parameters of requests that store something, or that refer to what is stored."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fitline.schemas.fit import FitSpec
from fitline.schemas.tags import Tags
from fitline.tables.synthetic import LinearSpec, PolynomialSpec

FORCE_DESCRIPTION = "Move the name even from a model of another target or scale."


class Naming(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    name: str | None = Field(None, description="A name to use in place of the id.", examples=["houses"])


class DatasetNaming(Naming):
    if_name_free: bool = Field(False, description="Refuse with 409 `name_taken` if another dataset holds `name`.")


class ModelNaming(Naming):
    name: str | None = Field(None, description="A name to use in place of the id.", examples=["rule-of-thumb"])
    force: bool = Field(False, description=FORCE_DESCRIPTION)


class PolynomialRequest(DatasetNaming, PolynomialSpec):
    """Columns `x`, evenly spaced over -1..1, and `y`, a polynomial of it plus noise."""


class LinearRequest(DatasetNaming, LinearSpec):
    """Columns `x1`..`xk` from N(0, 1), and `y`, their sum with slopes from U(0, 100), plus noise."""


class ExternalRequest(DatasetNaming):
    """Parquet files that stay where they lie."""

    model_config = ConfigDict(extra="forbid")

    uri: str = Field(
        min_length=1,
        max_length=4096,
        description="A Parquet file or a folder of them, as a path or URL at or under one of FITLINE_DATA_ROOTS.",
    )


class FitRequest(FitSpec):
    """What to fit, and how."""

    name: str | None = Field(None, description="Given to the model when the job succeeds.")
    tags: Tags = Field(default_factory=dict, description="Notes of your own, which the model shows and is found by.")

    def spec(self) -> FitSpec:
        """Without the name and tags, which have no bearing on the model. What was not given stays unset."""
        return FitSpec(**{field: getattr(self, field) for field in self.model_fields_set - {"name", "tags"}})


class EvaluateOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    dataset: str | None = Field(None, description="A stored dataset to score on, in place of a body.")


class ScoreOptions(EvaluateOptions):
    scale: Literal["original"] | None = Field(
        None, description="For a target such as `log(price)`, score the predictions of the column itself."
    )
