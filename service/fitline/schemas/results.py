"""What people read of a fit: its inputs, coefficients, scores and diagnostics."""

import math
import operator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fitline.errors import Notice
from fitline.schemas.fit import FitSpec
from fitline.tables.schema import ColumnFormat, ColumnType

Precision = Literal["float64", "double-double"]


class Result(BaseModel):
    """Every number in a result is finite; an undefined one is None."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Input(Result):
    """A column that predictions need. Booleans count as 0 and 1, dates as days since 1970-01-01 UTC."""

    name: str
    type: ColumnType
    min: float | None = Field(None, description="The least training value, where the column is used as a number.")
    max: float | None = None
    fill: float | None = Field(None, description="What stands in for a missing number, where the fit imputed.")
    levels: list[str] | None = Field(None, description="The training levels, where it is used as a category.")
    format: ColumnFormat | None = Field(None, description="How the training data wrote it, and later rows are read.")


class Coefficient(Result):
    """One coefficient, with 95% limits. A collinear column has no estimate."""

    term: str
    estimate: float | None
    std_error: float | None = None
    t_value: float | None = None
    p_value: float | None = None
    ci_lower: float | None = None
    ci_upper: float | None = None


class Training(Result):
    method: Literal["closed_form", "gd", "newton", "irls", "interior_point"]
    epochs: int | None = Field(None, description="The epochs of descent, or the iterations of another method.")
    converged: bool = True
    alpha: float | None = None
    precision: Precision


class Scores(Result):
    n: int
    mse: float | None
    rmse: float | None
    mae: float | None
    r2: float | None
    loss: float | None = Field(
        None,
        description="The family's: the mean squared error, the log loss, the mean deviance, or the mean Huber or "
        "pinball loss.",
    )
    auc: float | None = Field(None, description="For `binomial`: the area under the ROC curve.")
    accuracy: float | None = Field(None, description="For `binomial`, where a chance above 0.5 predicts yes.")


class Evaluation(Scores):
    """Scores on a table of the user's choice."""

    rows_dropped: int
    warnings: list[Notice]


class Statistics(Result):
    sigma2_mle: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    df_residual: int | None = None
    residual_std_error: float | None = None
    adjusted_r2: float | None = None
    r2_uncentered: float | None = None
    r2_within: float | None = Field(None, description="The share that features explain of what absorbed effects leave.")
    f_statistic: float | None = None
    f_p_value: float | None = None
    condition_number: float | None = None
    durbin_watson: float | None = None
    deviance: float | None = None
    null_deviance: float | None = Field(None, description="Of the fit with only the intercept and the offset.")
    dispersion: float | None = Field(None, description="For `gamma`: the variance over the squared mean.")


class Metrics(Result):
    train: Scores | None = Field(description="Null for a model that was imported as plain coefficients.")
    validation: Scores | None
    statistics: Statistics


class ValidationPath(Result):
    """The alphas that cross-validation tried, from the strongest penalty down. The one of least loss was chosen."""

    alpha: list[float]
    validation_loss: list[float | None] = Field(description="The score `loss`, pooled over the folds that chose alpha.")
    n_nonzero: list[int] = Field(description="The coefficients other than the intercept that are not 0.")


class History(Result):
    """The family's loss by epoch or iteration, in the target's units. Epoch 0 is the starting point."""

    epoch: list[int] = []
    train_loss: list[float | None] = []
    validation_loss: list[float | None] = []
    validation_r2: list[float | None] = []
    path: ValidationPath | None = Field(None, description="Where alpha was chosen by cross-validation.")


class Progress(Result):
    fraction: float = 0.0
    epoch: int | None = None
    train_loss: float | None = None
    validation_loss: float | None = None
    validation_r2: float | None = None
    message: str | None = Field(None, description="What the job is waiting for, if anything.")
    history: History | None = Field(
        None, exclude_if=operator.not_, description="Up to 100 epochs from all so far. A model has the whole history."
    )


class ChiSquared(Result):
    statistic: float | None
    p_value: float | None
    df: int


class JarqueBera(ChiSquared):
    skewness: float | None
    kurtosis: float | None


class Influence(Result):
    row: int = Field(description="The row's number in the dataset, from 0.")
    residual: float | None
    leverage: float
    cooks_distance: float | None


class Pearson(ChiSquared):
    dispersion: float | None = Field(
        description="The statistic over its degrees of freedom: near 1 if the family fits."
    )


class Roc(Result):
    """Points of the ROC curve: the rates of error and of success where chances from `threshold` up count as yes."""

    threshold: list[float]
    false_positive_rate: list[float]
    true_positive_rate: list[float]


class CalibrationBin(Result):
    weight: float = Field(description="Its rows, or the sum of their weights.")
    predicted: float = Field(description="Their mean chance of yes.")
    observed: float = Field(description="Their share of yes.")


class Diagnostics(Result):
    """Checks of a model's assumptions on its training rows. Those that do not suit its family or fit are null."""

    vif: dict[str, float | None] = Field(description="Variance inflation factors by term; null for a collinear one.")
    breusch_pagan: ChiSquared | None = None
    durbin_watson: float | None = None
    jarque_bera: JarqueBera | None = None
    leave_one_out: Scores | None = None
    leverage: list[Influence] | None = Field(None, description="The rows of greatest leverage.")
    cooks_distance: list[Influence] | None = Field(None, description="The rows of greatest Cook's distance.")
    pearson: Pearson | None = Field(None, description="The test of overdispersion, for counts and shares of trials.")
    roc: Roc | None = None
    calibration: list[CalibrationBin] | None = Field(None, description="By tenths of the rows, the least likely first.")
    share_downweighted: float | None = Field(None, description="For `huber`: of the rows. Normal noise gives 0.18.")
    share_below: float | None = Field(None, description="For `quantile`: of the rows, at or below their prediction.")


class Description(Result):
    """The part of a model that people read. What tells of its fit is null if it was imported as plain coefficients."""

    spec: FitSpec
    inputs: list[Input]
    n_rows: int | None
    rows_dropped: int | None
    coefficients: list[Coefficient]
    training: Training | None
    warnings: list[Notice]


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
