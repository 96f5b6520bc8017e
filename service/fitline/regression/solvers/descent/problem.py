"""What descent is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from fitline.arrays import Floats
from fitline.regression.linalg.mean_covariance import CentredRows, Coefficients, MeanCovariance
from fitline.regression.solvers.penalized import ElasticNet

# Takes the fraction done, the epoch, the training loss, the validation loss and the validation R²; raises to stop.
Report = Callable[[float, int, float, float, float], None]


@dataclass(frozen=True)
class DescentSettings:
    """None where the optimizer has no such setting, or where the choice is left to descent."""

    optimizer: Literal["auto", "sgd", "adam", "adamw"]
    learning_rate: float | None
    momentum: float | None
    betas: Sequence[float] | None
    eps: float | None
    weight_decay: float | None
    batch_size: int | None
    shuffle: bool
    epochs: int | None
    tolerance: float | None
    init: Literal["zeros", "uniform", "kaiming_uniform"]
    standardize: bool
    seed: int


@dataclass(frozen=True)
class DescentProblem:
    training: MeanCovariance
    intercept: bool
    penalty: ElasticNet | None
    minimiser: Coefficients  # serves to test convergence, and never steers a step
    validation: MeanCovariance | None  # in the working units of `training`
    rows: Callable[[], CentredRows]  # called once, and only for mini-batches
    n_rows: int
    max_epochs: int


@dataclass(frozen=True)
class DescentResult:
    coefficients: Coefficients
    epochs: int
    converged: bool
    learning_rate: float | None
    tolerance: float
    # epoch, train_loss, validation_loss and validation_r2: in the data's units, of one length, NaN where undefined
    curves: dict[str, Floats]
