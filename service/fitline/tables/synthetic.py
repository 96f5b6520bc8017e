"""Tables drawn from a known model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fitline.errors import InvalidError, TooLargeError
from fitline.limits import Limits
from fitline.tables.schema import Summary
from fitline.tables.storage.writing import DatasetWriter, batch_rows

_Block = tuple[NDArray[np.float64], NDArray[np.float64]]


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0, lt=2**63, description="The same request gives the same table.")


class PolynomialSpec(_Spec):
    """Columns `x`, evenly spaced over -1..1, and `y`, a polynomial of it plus noise."""

    kind: Literal["polynomial"]
    n_rows: int = Field(2001, ge=2)
    degree: int = Field(6, ge=0)
    noise: float = Field(0.1, ge=0, description="The noise's standard deviation.")
    coefficients: list[float] | None = Field(
        None, fail_fast=True, min_length=1, description="Constant first. Drawn from N(0, 10²) if not given."
    )

    @model_validator(mode="after")
    def _one_coefficient_per_power(self) -> Self:
        if self.coefficients and "degree" in self.model_fields_set and len(self.coefficients) != self.degree + 1:
            raise ValueError(f"degree {self.degree} takes {self.degree + 1} coefficients, not {len(self.coefficients)}")
        return self


class LinearSpec(_Spec):
    """Columns `x1`..`xk` from N(0, 1), and `y`, their sum with slopes from U(0, 100), plus noise."""

    kind: Literal["linear"]
    n_rows: int = Field(10_000, ge=1)
    n_features: int = Field(5, ge=1)
    noise: float = Field(50, ge=0, description="The noise's standard deviation.")


SyntheticSpec = Annotated[PolynomialSpec | LinearSpec, Field(discriminator="kind")]


class Generated(Summary):
    truth: dict[str, float] = Field(description="The true coefficients, by term.")


def generate(spec: SyntheticSpec, destination: Path, limits: Limits) -> Generated:
    """Writes and syncs the table at `destination`."""
    check_size(spec, limits)
    model_random, noise_random = np.random.default_rng(spec.seed).spawn(2)
    if isinstance(spec, PolynomialSpec):
        coefficients = np.array(spec.coefficients or model_random.normal(0, 10, spec.degree + 1))
        terms = ["x" if power == 1 else f"x^{power}" for power in range(1, len(coefficients))]
        names = ["x"]
        blocks = _curve(spec.n_rows, coefficients)
    else:
        coefficients = np.concatenate([[0], model_random.uniform(0, 100, spec.n_features)])
        names = terms = [f"x{number}" for number in range(1, spec.n_features + 1)]
        blocks = _plane(spec.n_rows, coefficients[1:], model_random)
    with DatasetWriter(destination, dict.fromkeys([*names, "y"], "number")) as writer, np.errstate(all="ignore"):
        for features, signal in blocks:
            target = signal + spec.noise * noise_random.standard_normal(len(signal))
            if not np.isfinite(target).all():
                raise InvalidError("overflow", "y overflows float64. Give smaller `coefficients` or less `noise`.")
            writer.write([pa.array(column) for column in (*features, target)])
    return Generated(
        n_rows=spec.n_rows,
        columns=[summariser.column() for summariser in writer.summarisers],
        truth=dict(zip(["(Intercept)", *terms], coefficients.tolist(), strict=True)),
    )


def check_size(spec: SyntheticSpec, limits: Limits) -> None:
    if isinstance(spec, PolynomialSpec):
        n_columns = 2
        degree = len(spec.coefficients) - 1 if spec.coefficients else spec.degree
    else:
        n_columns = spec.n_features + 1
        degree = 1
    for what, size, limit in (
        ("degree", degree, "max_degree"),
        ("number of columns", n_columns, "max_columns"),
        ("number of rows", spec.n_rows, "max_rows"),
        ("number of cells", spec.n_rows * n_columns, "max_synthetic_cells"),
    ):
        if size > getattr(limits, limit):
            refusal = InvalidError if limit == "max_degree" else TooLargeError
            raise refusal("limit_exceeded", f"The {what} asked for is over {limits.describe(limit)}.")


def _curve(n_rows: int, coefficients: NDArray[np.float64]) -> Iterator[_Block]:
    step = batch_rows(2)
    for start in range(0, n_rows, step):
        x = (2.0 * np.arange(start, min(start + step, n_rows)) - (n_rows - 1)) / (n_rows - 1)
        yield x[np.newaxis], np.asarray(np.polyval(coefficients[::-1], x), np.float64)


def _plane(n_rows: int, slopes: NDArray[np.float64], random: np.random.Generator) -> Iterator[_Block]:
    step = batch_rows(len(slopes) + 1)
    for start in range(0, n_rows, step):
        features = random.standard_normal((len(slopes), min(step, n_rows - start)))
        # Not BLAS, whose order of summation differs between machines.
        yield features, np.einsum("j,ji->i", slopes, features)
