"""What a report sets beside its model's coefficients: another model's, and the true ones of synthetic data."""

from collections.abc import Mapping
from typing import Any

from fitline.prediction.model import FittedModel


def beside(model: FittedModel, other: FittedModel | None, truth: Mapping[str, float] | None) -> list[dict[str, Any]]:
    """Each has `estimates` in the order of the model's own terms, and None for a term that it lacks."""

    def aligned(estimates: Mapping[str, float | None]) -> list[float | None]:
        return [estimates.get(coefficient.term) for coefficient in model.coefficients]

    columns: list[dict[str, Any]] = []
    if other:
        about = other.model_dump(mode="json", include={"spec", "training", "metrics"})
        columns.append(
            {"model": about, "estimates": aligned({each.term: each.estimate for each in other.coefficients})}
        )
    if truth and model.spec.target == "y":
        columns.append({"model": None, "estimates": aligned(truth)})
    return columns
