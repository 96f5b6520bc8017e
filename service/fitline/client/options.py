"""Options as keyword arguments, and as they are sent. The service validates their values.

A type checker cannot derive keywords from a model, so these repeat the fields of schemas/. A test holds them equal.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict

from pydantic import BaseModel

from fitline.schemas.fit import ClosedForm, Covariance, FamilyName, GradientDescent, Penalty, Validation, Weights
from fitline.tables.options import ReadOptions

Fields = Mapping[str, Any]
# A group, as its table has it or as its label is written.
Label = str | float | date | None
Read = ReadOptions | Fields | None


class FitKeywords(TypedDict, total=False):
    formula: str | None
    features: Iterable[str] | None
    exclude: Iterable[str]
    intercept: bool
    absorb: Iterable[str]
    where: str | None
    family: FamilyName
    quantile: float | None
    offset: str | None
    solver: ClosedForm | GradientDescent | Fields
    validation: Validation | Fields | None
    missing: Literal["drop", "error", "impute"] | None
    unseen: Literal["error", "average"]
    timezone: str | None
    group_by: str | None
    seed: int
    weights: Weights | Fields | None
    covariance: Covariance | Fields
    penalty: Penalty | Fields | None


class PredictKeywords(TypedDict, total=False):
    interval: Literal["confidence", "prediction"] | None
    level: float
    explain: bool
    invalid: Literal["error", "null"]
    scale: Literal["original", "link"] | None


class SyntheticKeywords(TypedDict, total=False):
    n_rows: int
    noise: float
    seed: int
    degree: int
    coefficients: Sequence[float] | None
    n_features: int
    if_name_free: bool


def as_label(group: Label) -> str | None:
    return None if group is None else str(group)


def read_query(read: Read) -> dict[str, Any]:
    """Read options as query parameters. `types` may also map columns to their types."""
    query = dict(read or {})
    if isinstance(types := query.get("types"), Mapping):
        query["types"] = [f"{column}:{kind}" for column, kind in types.items()]
    return query


def as_json(request: Fields) -> bytes:
    """NaN goes as NaN, to be refused by name. As null it would mean the default."""
    return json.dumps(request, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays, and pandas' Index.
        return value.tolist()
    if isinstance(value, Iterable):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"An option cannot be a {type(value).__name__}.")
