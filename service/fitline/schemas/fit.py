"""What a user asks of a fit."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

Seed = Annotated[int, Field(ge=0, lt=2**63)]
FamilyName = Literal["gaussian", "binomial", "poisson", "gamma", "huber", "quantile"]
Decay = Annotated[float, Field(ge=0, lt=1)]


class Options(BaseModel):
    """Part of a request: unknown fields and values of the wrong type are refused, not ignored or converted."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class ClosedForm(Options):
    """The exact minimiser: from one pass over the rows for least squares, and from a few for other families."""

    method: Literal["closed_form"]


_OPTIMIZER_DEFAULTS: dict[str, dict[str, Any]] = {
    "auto": {},
    "sgd": {"learning_rate": None, "epochs": 1000, "momentum": 0.0, "weight_decay": 0.0},
    "adam": {"learning_rate": None, "epochs": 1000, "betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0},
    "adamw": {"learning_rate": None, "epochs": 1000, "betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.01},
}


class GradientDescent(Options):
    """Descent on the mean squared error. With no other setting it reaches the closed form's answer."""

    method: Literal["gd"]
    optimizer: Literal["auto", "sgd", "adam", "adamw"] | None = Field(
        None, description="`auto`, or `sgd` where a learning rate is given."
    )
    learning_rate: float | None = Field(None, gt=0, description="Chosen from the data unless given.")
    momentum: Decay | None = None
    betas: list[Decay] | None = Field(None, min_length=2, max_length=2)
    eps: float | None = Field(None, ge=0)
    weight_decay: float | None = Field(None, ge=0)
    batch_size: int | None = Field(None, ge=1, lt=2**63, description="All rows unless given.")
    shuffle: bool = True
    epochs: int | None = Field(None, ge=1, description="`auto` runs until converged, the others 1,000.")
    tolerance: float | None = Field(None, ge=0, description="Unit-free; 0 runs every epoch.")
    init: Literal["zeros", "uniform", "kaiming_uniform"] = "zeros"
    standardize: bool = True

    def filled(self) -> Self:
        """With the defaults of its optimizer filled in."""
        optimizer = self.optimizer or ("auto" if self.learning_rate is None else "sgd")
        defaults = {key: value for key, value in _OPTIMIZER_DEFAULTS[optimizer].items() if getattr(self, key) is None}
        return self.model_copy(update={**defaults, "optimizer": optimizer})

    @model_validator(mode="after")
    def _refuse_settings_without_effect(self) -> Self:
        optimizer = self.filled().optimizer
        for setting in ("learning_rate", "momentum", "betas", "eps", "weight_decay"):
            takers = [name for name, defaults in _OPTIMIZER_DEFAULTS.items() if setting in defaults]
            if getattr(self, setting) is not None and optimizer not in takers:
                raise ValueError(f"{setting} does not apply to optimizer {optimizer}; choose {' or '.join(takers)}")
        return self


class Validation(Options):
    """Where validation rows come from. Give one of these, and `by` with `last`."""

    fraction: float | None = Field(None, gt=0, lt=1, description="The share of rows held out at random.")
    dataset: str | None = Field(None, description="A second dataset, by id or name.")
    folds: int | None = Field(None, ge=2, description="The number of random folds.")
    fold_column: str | None = Field(None, description="A column whose values name each row's fold.")
    last: float | None = Field(None, gt=0, lt=1, description="The share of rows held out as the latest, with any ties.")
    by: str | None = Field(None, description="For `last`: the column of dates or numbers that orders the rows.")

    @model_validator(mode="after")
    def _take_one(self) -> Self:
        if (self.last is None) != (self.by is None):
            raise ValueError("last and by go together: the share of rows to hold out, and the column that orders them")
        # The client reads specs from newer services too, and keeps the fields that it does not know.
        if len(self.model_dump(exclude_none=True, exclude={"by"})) != 1 and not self.model_extra:
            raise ValueError("give exactly one of fraction, dataset, folds, fold_column and last")
        return self


class Weights(Options):
    column: str
    kind: Literal["precision", "frequency"] = Field(
        "precision", description="`precision` as in R's lm; `frequency` as if rows were repeated."
    )


class Covariance(Options):
    """How standard errors are estimated."""

    type: Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"] = "classical"
    column: str | None = Field(None, description="The column that names each row's cluster.")
    columns: list[str] | None = Field(
        None, min_length=1, max_length=2, description="In place of `column`. With two, rows are clustered two ways."
    )
    lags: int | None = Field(
        None, ge=0, le=10_000, description="Newey-West's, for `HAC`. 4·(n / 100)^(2/9), rounded down, unless given."
    )

    @property
    def clusters(self) -> list[str]:
        """The columns that name each row's clusters, however they were given."""
        return self.columns or ([] if self.column is None else [self.column])

    @model_validator(mode="after")
    def _pair_settings_with_type(self) -> Self:
        if (self.type == "cluster") != bool(self.clusters):
            raise ValueError("type cluster needs a column or columns, and no other type takes them")
        if self.columns and (self.column is not None or len(set(self.columns)) < len(self.columns)):
            raise ValueError("give either column, or columns that differ")
        if self.lags is not None and self.type != "HAC":
            raise ValueError("only type HAC takes lags")
        return self


PENALTY_ADVICE = 'With "penalty": {"alpha": "cv"} its strength is chosen for you.'


class Penalty(Options):
    """Ridge (`l1_ratio` 0), lasso (1) or elastic net."""

    alpha: Annotated[float, Field(ge=0)] | Literal["cv"]
    l1_ratio: float = Field(0.0, ge=0, le=1)
    standardize: bool = True


class FitSpec(Options):
    """Everything that, with the data, determines a model."""

    dataset: str = Field(description="A dataset's id or name.")
    formula: str | None = Field(
        None,
        description="As in R: `log(price) ~ area * city`. It stands for `target`, `features` and `intercept`, which a "
        "model's spec has in its place.",
    )
    target: str = Field(
        "", validate_default=True, description="A column, or an expression such as `log(price)`. Or give `formula`."
    )
    features: list[str] | None = Field(
        None, fail_fast=True, description="Terms. Every other useful column unless given."
    )
    exclude: list[str] = Field([], fail_fast=True, description="Columns to leave out of the default features.")
    intercept: bool = True
    absorb: list[str] = Field(
        [],
        max_length=100,
        fail_fast=True,
        description="Categories of any size, or products such as `store:week`. Each level gets an effect, which is "
        "kept apart from the coefficients. The effects take the place of the intercept.",
    )
    where: str | None = Field(
        None, description="Fit only the dataset's rows where this is true: `size == 1 and sold >= '2024-01-01'`."
    )
    family: FamilyName = Field(
        "gaussian",
        description="`binomial` for yes or no, `poisson` for counts, `gamma` for positive and skewed amounts, "
        "`huber` for a mean that outliers do not drag, and `quantile` for a median or another quantile.",
    )
    quantile: float | None = Field(None, gt=0, lt=1, description="For family `quantile`: 0.5 unless given.")
    offset: str | None = Field(None, description="A term with the coefficient 1, such as `log(exposure)`.")
    solver: ClosedForm | GradientDescent = Field(ClosedForm(method="closed_form"), discriminator="method")
    validation: Validation | None = None
    missing: Literal["drop", "error", "impute"] | None = Field(
        None, description="Unless given, incomplete rows are dropped, but never over half of them."
    )
    unseen: Literal["error", "average"] = Field(
        "error", description="`average` predicts a row with a level that training never had, at the average level."
    )
    timezone: str | None = Field(
        None,
        max_length=100,
        description="Of `quarter`, `month`, `weekday` and `hour`: `Europe/Oslo`. UTC unless given.",
    )
    group_by: str | None = Field(None, description="A column. Each of its values gets a fit of its own rows.")
    seed: Seed = 0
    weights: Weights | None = None
    covariance: Covariance = Covariance()
    penalty: Penalty | None = None

    @field_validator("target")
    @classmethod
    def _require_target_or_formula(cls, target: str, info: ValidationInfo) -> str:
        if not target and info.data.get("formula", "") is None:
            raise PydanticCustomError("missing", "Field required")
        return target

    @model_validator(mode="after")
    def _keep_formula_from_what_it_stands_for(self) -> Self:
        given = {"target": self.target, "features": self.features is not None, "intercept": not self.intercept}
        if self.formula is not None and any(given.values()):
            both = " and ".join(name for name in given if given[name])
            raise ValueError(f"formula stands for {both}, so give one or the other")
        return self

    @model_validator(mode="after")
    def _keep_quantile_to_its_family(self) -> Self:
        if self.quantile is not None and self.family != "quantile":
            raise ValueError("quantile applies only to family quantile")
        return self
