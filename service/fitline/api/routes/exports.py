"""Models in and out: the summary, exports and imports."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from fitline.api.codecs import media_types
from fitline.api.http.bodies import read_table
from fitline.api.http.call import CurrentCall
from fitline.api.http.guards import PREDICT_KEY
from fitline.api.http.parameters import ModelReference
from fitline.api.http.routing import Route, direct
from fitline.api.routes.models import shown
from fitline.execution import cost
from fitline.execution.executor import plain
from fitline.exports.document import from_json
from fitline.exports.formats import MEDIA_TYPES, ExportOptions, export
from fitline.exports.summary import summarize
from fitline.schemas.requests import ModelNaming
from fitline.schemas.resources import Model
from fitline.store.names import check_name

router = APIRouter(route_class=Route, tags=["exports"])

_FILE = {"type": "string", "format": "binary"}
_EXPORTS: dict[str, Any] = {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}
_DOCUMENT = {
    "description": "What `export?format=json` gave. To pick a file, choose `multipart/form-data`.",
    "required": True,
    "content": {
        media_types.JSON: {"schema": {"type": "object", "required": ["format", "version", "model", "arrays"]}},
        "multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": {"file": _FILE}}},
    },
}


@router.get("/models/{id}/summary", response_class=PlainTextResponse, openapi_extra=PREDICT_KEY)
async def get_summary(call: CurrentCall, id: ModelReference) -> str:
    """The coefficients, scores and warnings as a plain-text table."""
    model = (await call.services.store.serve(id)).model
    return await call.run(plain(summarize, model), cost.of_model(model))


@router.get("/models/{id}/export", response_class=Response, responses={200: _EXPORTS}, openapi_extra=PREDICT_KEY)
@direct
async def export_model(call: CurrentCall, id: ModelReference, options: Annotated[ExportOptions, Query()]) -> Response:
    """The model without the service: JSON for another fitline, an ONNX graph, or a SQL expression."""
    served = await call.services.store.serve(id)
    is_onnx = options.format == "onnx"
    size = cost.of_model(served.model, with_covariance=options.format == "json")._replace(isolated=is_onnx)
    content = await call.run(plain(export, served.model, served.details.load, options), size)
    disposition = f'{"attachment" if is_onnx else "inline"}; filename="{served.id}.{options.format}"'
    return call.respond(
        content,
        MEDIA_TYPES[options.format] + "; charset=utf-8" * (options.format == "sql"),
        (b"x-model-id", served.id.encode()),
        (b"cache-control", b"no-cache"),
        (b"content-disposition", disposition.encode()),
    )


@router.post("/models/import", status_code=201, response_model=Model, openapi_extra={"requestBody": _DOCUMENT})
@direct
async def import_model(call: CurrentCall, naming: Annotated[ModelNaming, Query()]) -> Response:
    """Add a model that a fitline exported as JSON. It gets a new id, and all but its diagnostics work."""
    check_name(naming.name)
    body, _ = await read_table(call)
    # Always in a worker: even a small document may take long to refuse.
    model, details = await call.run(
        plain(from_json, body, call.services.limits), cost.of_body(body)._replace(isolated=True)
    )
    record = await call.services.store.add_model(model, details, naming.name, naming.force)
    return Response(shown(record).model_dump_json(), 201, {"Location": f"/models/{record.id}"}, media_types.JSON)
