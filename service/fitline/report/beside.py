"""What a report sets beside its model's coefficients: another model's, and the true ones of synthetic data."""

from collections.abc import Mapping
from typing import Any

from fitline.prediction.model import FittedModel


def beside(model: FittedModel, other: FittedModel | None, truth: Mapping[str, float] | None) -> list[dict[str, Any]]:
    """Each has its own `estimates`, as pairs of a term and a number."""
    columns: list[dict[str, Any]] = []
    if other:
        about = other.model_dump(mode="json", include={"spec", "training", "metrics"})
        columns.append({"model": about, "estimates": [(each.term, each.estimate) for each in other.coefficients]})
    if truth and model.spec.target == "y":
        columns.append({"model": None, "estimates": list(truth.items())})
    return columns
