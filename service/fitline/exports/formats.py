"""The choice between the formats."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fitline.errors import InvalidError
from fitline.exports.dialects import DialectName
from fitline.exports.document import to_json
from fitline.exports.sql import to_sql
from fitline.prediction.model import Details, FittedModel
from fitline.schemas.predict import SCALE_DESCRIPTION, ScaleName

MEDIA_TYPES = {"json": "application/json", "onnx": "application/octet-stream", "sql": "text/plain"}


class ExportOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["json", "onnx", "sql"] = "json"
    dialect: DialectName | None = Field(None, description="For `sql`: `sqlite` unless given.")
    scale: ScaleName | None = Field(None, description=f"For `sql` and `onnx`. {SCALE_DESCRIPTION}")

    @model_validator(mode="after")
    def _keep_options_to_their_formats(self) -> Self:
        if self.dialect and self.format != "sql":
            raise ValueError("dialect applies only to format=sql")
        if self.scale and self.format == "json":
            raise ValueError("scale applies only to format=sql and format=onnx; JSON predicts on every scale")
        return self


def export(model: FittedModel, load_details: Callable[[], Details], options: ExportOptions) -> bytes:
    if options.format == "json":
        return to_json(model, load_details())
    details = load_details() if model.internals.table_bytes else None
    if options.format == "sql":
        return to_sql(model, options.dialect or "sqlite", options.scale, details).encode() + b"\n"
    if find_spec("onnx") is None:
        detail = "The package onnx is not installed. Install fitline with its extra: pip install '.[onnx]'."
        raise InvalidError("onnx_not_installed", detail)
    from fitline.exports.graph import to_onnx  # It is optional, and too large for the server process.

    return to_onnx(model, options.scale, details)
