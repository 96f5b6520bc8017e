"""What descent is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from fitline.regression.doubled import Floats
from fitline.regression.penalized import ElasticNet
from fitline.regression.spread import Line, Rows, Spread

# Takes the fraction done, the epoch, the training loss, the validation loss and the validation R²; raises to stop.
Report = Callable[[float, int, float, float, float], None]


@dataclass(frozen=True)
class Settings:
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
class Problem:
    training: Spread
    intercept: bool
    penalty: ElasticNet | None
    minimiser: Line  # judges convergence, and never steers a step
    validation: Spread | None  # in the working units of `training`
    rows: Callable[[], Rows]  # called once, and only for mini-batches
    n_rows: int
    max_epochs: int


@dataclass(frozen=True)
class Descended:
    line: Line
    epochs: int
    converged: bool
    learning_rate: float | None
    tolerance: float
    # epoch, train_loss, validation_loss and validation_r2: in the data's units, of one length, NaN where undefined
    curves: dict[str, Floats]
