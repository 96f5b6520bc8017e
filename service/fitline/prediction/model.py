"""The immutable result of a fit, as plain data. It holds no training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fitline.arrays import Floats
from fitline.prediction.profile import Profile
from fitline.regression.families import FAMILIES, Family
from fitline.schemas.fit import FamilyName
from fitline.schemas.results import Description, History, Input, Metrics, Result, ValidationPath, finite
from fitline.tables.schema import ColumnFormat
from fitline.terms.contrasts import contrasted_categories
from fitline.terms.format1 import terms_from_text
from fitline.terms.levels import Levels
from fitline.terms.term import ModelTerms, Ranges
from fitline.terms.weights import are_frequencies

# What the stored name of each of a model's tables starts with.
_TABLE = "table."
# The stored names of a model's curves: by epoch, and by alpha.
EPOCH_CURVES = tuple(name for name in History.model_fields if name != "path")
PATH_CURVES = tuple(f"path.{name}" for name in ValidationPath.model_fields)
CURVES = EPOCH_CURVES + PATH_CURVES


class Collinearity(Result):
    """A sum of (coefficient's position, factor) terms that is 0 in every training row, and the terms' typical size."""

    factors: list[tuple[int, float]]
    size: float


class Absorption(Result):
    """What a model with absorbed effects has beside their tables."""

    n_levels: list[int] = Field(description="By set.")
    constant: float = Field(description="The first set's mean effect in training, in the target's units.")
    null_vector: list[float] | None = Field(description="By coefficient, if the data leave some predictions open.")


class Internals(Result):
    """What predictions need beyond the estimates. Numbers are in the design's working units."""

    family: FamilyName = "gaussian"
    scale: float | None = Field(None, ge=0, description="Of the residuals, where the family's loss depends on it.")
    smearing: float | None = Field(
        None, ge=0, description="Over training residuals r: the mean of exp(r) for a log target, and of r² for a root."
    )
    terms: ModelTerms | None = Field(None, description="Absent in format 1, which holds the terms as text alone.")
    target: Input
    literal_texts: dict[str, list[str]] = Field(
        {}, description="By column that is compared or pooled: training values that look missing, as NA does."
    )
    target_sources: list[Input] = Field([], description="What the target's column is computed from, if it is.")
    computed: list[Input] = Field([], description="The features' columns that are computed from the inputs.")
    weights: Input | None = None
    level_values: dict[str, list[str | float | None]] = Field(description="By input. None is the missing level.")
    level_counts: dict[str, list[float]] | None = Field(None, description="By input: each level's training rows.")
    corrections: list[float] = Field(description="By coefficient: what rounding its estimate to float64 lost.")
    means: list[tuple[float, float]] = Field(
        description="By coefficient: its column's mean, as a sum of two numbers. Empty for plain coefficients."
    )
    offset_mean: float = Field(0.0, ge=-(2.0**64), le=2.0**64, description="The training mean of any offset.")
    collinearities: list[Collinearity]
    df: int | None = Field(description="The degrees of freedom of intervals, where the model has them.")
    profile: Profile | None = Field(None, description="The training bins, in the data's units, for measuring drift.")
    absorption: Absorption | None = None
    table_bytes: int = Field(0, description="The size of `Details.tables`, without which such a model cannot predict.")

    def collinearity_factors(self) -> Floats:
        """(coefficients, collinearities)."""
        factors = np.zeros((len(self.corrections), len(self.collinearities)))
        for column, collinearity in zip(factors.T, self.collinearities, strict=True):
            for at, factor in collinearity.factors:
                column[at] = factor
        return factors


class FittedModel(Description):
    metrics: Metrics
    internals: Internals

    @property
    def is_plain(self) -> bool:
        """Whether it was imported as plain coefficients, so that nothing is known of its training rows."""
        return self.training is None

    @property
    def family(self) -> Family:
        repeats = are_frequencies(self.spec.weights)
        return FAMILIES[self.internals.family].configured(self.spec.quantile, self.internals.scale, repeats)

    @property
    def why_no_covariance(self) -> str:
        """For a model without `internals.df`: the cause, and the way out."""
        if self.training is None:
            return "it was imported as plain coefficients. Fit it here"
        if all(each.estimate is None for each in self.coefficients):
            return "no coefficient has an estimate. Fit it with other features"
        if self.training.alpha:
            return "it is penalised. Fit it without a penalty"
        if not self.training.converged:
            return "its descent did not converge. Fit it with more epochs, or in closed form"
        if any(notice.code == "zero_scale" for notice in self.warnings):
            return "it passes through too many rows to measure the noise. Fit it with another family"
        if self.metrics.statistics.df_residual:
            return "its robust errors are undefined. Fit it with another covariance"
        return "it has no rows to spare for measuring the noise. Fit it on more rows"

    @property
    def target_columns(self) -> list[Input]:
        """What a table must have beside the inputs, to be scored."""
        return self.internals.target_sources or [self.internals.target]

    @property
    def columns(self) -> list[Input]:
        """The inputs, and then what is computed from them."""
        return [*self.inputs, *self.internals.computed]

    def column(self, name: str) -> Input:
        return next(column for column in self.columns if column.name == name)

    @property
    def numbers(self) -> list[Input]:
        """The columns of `DesignInputs.numbers`: the inputs that are no text, and then the computed numbers."""
        inputs = [column for column in self.inputs if column.type != "category"]
        return inputs + [column for column in self.internals.computed if column.min is not None]

    def levels(self) -> dict[str, Levels]:
        """By category."""
        columns = {column.name: column for column in self.columns}
        literal = self.internals.literal_texts
        pooled = {name: literal.get(name, []) for name, each in self.terms().categories.items() if each.least_rows}
        return {
            name: Levels(columns[name].type, values, columns[name].format, pooled.get(name))
            for name, values in self.internals.level_values.items()
        }

    def text_reader(self, column: Input) -> Levels:
        """Tells which texts are missing in a column that an expression compares."""
        return Levels("category", self.internals.literal_texts.get(column.name, []), column.format)

    def references(self) -> dict[str, str]:
        """By category, the level that its coefficients are measured from, where they leave one out."""
        if not self.internals.level_values:
            return {}
        try:
            features = self.terms().features
        except ValueError:  # A damaged model is still described.
            return {}
        contrasted = {name for _, name in contrasted_categories(features, self.spec.intercept)}
        return {each.name: each.levels[0] for each in self.columns if each.name in contrasted and each.levels}

    def terms(self) -> ModelTerms:
        """Raises ValueError where a model of format 1 is damaged."""
        if self.internals.terms:
            return self.internals.terms
        types = {column.name: column.type for column in (self.internals.target, *self.inputs)}
        return terms_from_text(self.spec.target, self.spec.features or (), types).learned(self.ranges())

    def formats(self) -> dict[str, ColumnFormat]:
        """By column, how the training data wrote it. A model of format 1 has none."""
        columns = (*self.inputs, *self.target_columns, self.internals.weights)
        return {column.name: column.format for column in columns if column and column.format}

    def ranges(self) -> Ranges:
        columns = (self.internals.target, *self.columns)
        return {each.name: (each.min, each.max) for each in columns if each.min is not None and each.max is not None}


@dataclass(frozen=True)
class CovarianceFactors:
    """The covariance of p coefficients of rank k, in working units: Wᵀ·W·noise, or Wᵀ·Rᵀ·R·W where errors are robust.

    whitener: W, (k, p). whitener_low: its second halves, where intervals need double-double. sandwich_root: R, (k, k).
    """

    whitener: Floats
    noise: Floats
    whitener_low: Floats | None = None
    sandwich_root: Floats | None = None


@dataclass(frozen=True)
class Details:
    """The bulky parts of a model, which load on demand.

    curves: the fields of `History`, by their names in CURVES, where descent ran or alpha was chosen.
    tables: what a model holds for each of very many groups or levels, as float64, int64 or uint8.
    """

    covariance: CovarianceFactors | None = None
    curves: Mapping[str, Floats] = field(default_factory=dict)
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def table_bytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    @property
    def arrays(self) -> dict[str, Floats]:
        """By the names under which they are stored and exported."""
        factors = vars(self.covariance) if self.covariance else {}
        tables = {_TABLE + name: table for name, table in self.tables.items()}
        return {name: array for name, array in {**factors, **self.curves, **tables}.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Self:
        curves = {name: array for name, array in arrays.items() if name in CURVES}
        tables, others = split_tables(arrays)
        factors = {name: array for name, array in others.items() if name not in curves}
        return cls(CovarianceFactors(**factors) if factors else None, curves, tables)

    def history(self) -> History:
        curves = {name: list(map(finite, curve.tolist())) for name, curve in self.curves.items()}
        path = {name.removeprefix("path."): curves.pop(name) for name in PATH_CURVES if name in curves}
        return History.model_validate({**curves, "path": path or None})

    def write(self, file: BinaryIO) -> None:
        np.savez(file, allow_pickle=False, **self.arrays)

    @classmethod
    def read(cls, file: BinaryIO) -> Self:
        with np.load(file, allow_pickle=False) as arrays:
            return cls.from_arrays(dict(arrays))


def split_tables(arrays: Mapping[str, NDArray[Any]]) -> tuple[dict[str, NDArray[Any]], dict[str, Floats]]:
    """Of a model's stored arrays, its tables by their own names, and all the others."""
    tables = {name.removeprefix(_TABLE): array for name, array in arrays.items() if name.startswith(_TABLE)}
    return tables, {name: array for name, array in arrays.items() if not name.startswith(_TABLE)}
