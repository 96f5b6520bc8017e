"""Models in and out: the summary, exports and imports."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from fitline.api.http.call import CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.openapi import FORM, IDEMPOTENT, json_body
from fitline.api.http.parameters import GroupLabel, ModelReference, created
from fitline.api.http.routing import Route, direct
from fitline.api.operations import models
from fitline.exports.formats import MEDIA_TYPES, ExportOptions
from fitline.schemas.requests import ModelNaming
from fitline.schemas.resources import Model

router = APIRouter(route_class=Route, tags=["exports"])

_EXPORTS: dict[str, Any] = {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}
_RULE_OF_THUMB = {"target": "price", "intercept": 50_000, "coefficients": {"area": 2500}}
_IMPORT = {
    "description": "A JSON export, or plain coefficients. To pick a file, choose `multipart/form-data`.",
    "required": True,
    "content": json_body("ModelDocument", "PlainCoefficients", example=_RULE_OF_THUMB) | FORM,
}


@router.get("/models/{id}/summary", response_class=PlainTextResponse, openapi_extra=PREDICT_KEY)
async def get_summary(call: CurrentCall, id: ModelReference, group: GroupLabel = None) -> str:
    """The coefficients, scores and warnings as a plain-text table."""
    return await models.summary(call, id, group)


@router.get("/models/{id}/export", response_class=Response, responses={200: _EXPORTS}, openapi_extra=PREDICT_KEY)
@direct
async def export_model(call: CurrentCall, id: ModelReference, options: Annotated[ExportOptions, Query()]) -> Response:
    """The model without the service: JSON for another fitline, an ONNX graph, or a SQL expression."""
    model_id, content = await models.export(call, id, options)
    disposition = f'{"attachment" if options.format == "onnx" else "inline"}; filename="{model_id}.{options.format}"'
    return call.respond(
        content,
        MEDIA_TYPES[options.format] + "; charset=utf-8" * (options.format == "sql"),
        (b"x-model-id", model_id.encode()),
        (b"cache-control", b"no-cache"),
        (b"content-disposition", disposition.encode()),
    )


@router.post(
    "/models/import", status_code=201, response_model=Model, openapi_extra=IDEMPOTENT | {"requestBody": _IMPORT}
)
@direct
async def import_model(call: CurrentCall, naming: Annotated[ModelNaming, Query()]) -> Response:
    """Add a model that a fitline exported as JSON, or one from elsewhere as its coefficients. It gets a new id."""
    return created("/models", await models.import_document(call, naming))
