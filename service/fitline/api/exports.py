"""Models in and out: the summary, exports and imports."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, PlainTextResponse

from fitline.api import formats
from fitline.api.bodies import read_table
from fitline.api.call import CurrentCall, CurrentServices
from fitline.api.datasets import Naming
from fitline.api.guards import PREDICT_KEY
from fitline.api.models import Model
from fitline.api.parameters import ModelReference
from fitline.api.routing import Route, direct
from fitline.exports.document import from_json
from fitline.exports.formats import MEDIA_TYPES, ExportOptions, export_to
from fitline.exports.summary import summarize
from fitline.store.names import check_name

router = APIRouter(route_class=Route, tags=["exports"])

# Beyond this many coefficients, an export is made in a worker process.
_LIGHT_COEFFICIENTS = 300

_FILE = {"type": "string", "format": "binary"}
_EXPORTS: dict[str, Any] = {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}
_DOCUMENT = {
    "description": "What `export?format=json` gave. To pick a file, choose `multipart/form-data`.",
    "required": True,
    "content": {
        formats.JSON: {"schema": {"type": "object", "required": ["format", "version", "model", "arrays"]}},
        "multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": {"file": _FILE}}},
    },
}


@router.get("/models/{id}/summary", response_class=PlainTextResponse, openapi_extra=PREDICT_KEY)
async def get_summary(services: CurrentServices, id: ModelReference) -> str:
    """The coefficients, scores and warnings as a plain-text table."""
    return await asyncio.to_thread(summarize, (await services.store.serve(id)).model)


@router.get("/models/{id}/export", response_class=Response, responses={200: _EXPORTS}, openapi_extra=PREDICT_KEY)
@direct
async def export_model(call: CurrentCall, id: ModelReference, options: Annotated[ExportOptions, Query()]) -> Response:
    """The model without the service: JSON for another fitline, an ONNX graph, or a SQL expression."""
    served = await call.services.store.serve(id)
    file = await call.scratch()
    heavy = options.format == "onnx" or len(served.model.coefficients) > _LIGHT_COEFFICIENTS
    await call.run(export_to, file, served.model, served.details.load, options, heavy=heavy)
    return FileResponse(
        file,
        headers={"X-Model-ID": served.id, "Cache-Control": "no-cache"},
        media_type=MEDIA_TYPES[options.format],
        filename=f"{served.id}.{options.format}",
        content_disposition_type="attachment" if options.format == "onnx" else "inline",
    )


@router.post("/models/import", status_code=201, response_model=Model, openapi_extra={"requestBody": _DOCUMENT})
@direct
async def import_model(call: CurrentCall, naming: Annotated[Naming, Query()]) -> Response:
    """Add a model that a fitline exported as JSON. It gets a new id, and all but its diagnostics work."""
    check_name(naming.name)
    body, _ = await read_table(call)
    # Always in a worker: even a small document may take long to refuse.
    model, details = await call.run(from_json, body, call.services.limits, heavy=True)
    record = await call.services.store.add_model(model, details, naming.name)
    return Response(Model.of(record).model_dump_json(), 201, {"Location": f"/models/{record.id}"}, formats.JSON)
