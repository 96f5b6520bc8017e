"""The Open Inference Protocol (REST), as KServe, MLServer and Triton speak it."""

from importlib.metadata import version as installed_version
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from fitline.api.codecs import media_types
from fitline.api.codecs.tensor import HEADER_LENGTH, OUTPUT, TensorCodec
from fitline.api.http.bodies import read_table
from fitline.api.http.call import Call, CurrentCall, CurrentServices
from fitline.api.http.guards import PREDICT_KEY, PUBLIC
from fitline.api.http.openapi import example, json_body
from fitline.api.http.parameters import ModelReference
from fitline.api.http.responses import EncodedResponse
from fitline.api.http.routing import Route, direct, with_shortcut
from fitline.api.http.services import Services
from fitline.api.operations import predictions
from fitline.errors import NotFoundError, quoted
from fitline.execution import cost
from fitline.schemas.inference_protocol import (
    Inference,
    Liveness,
    ModelConfiguration,
    ModelMetadata,
    ModelReadiness,
    ProtocolError,
    Readiness,
    ServerMetadata,
    TensorConfig,
    TensorMetadata,
)
from fitline.schemas.problems import Problem
from fitline.store.served import ServedModel

Version = Annotated[str, Path(description="`1`, or the model's id.", openapi_examples=example("1"))]

_DATATYPE_OF = {"number": "FP64", "boolean": "BOOL", "category": "BYTES", "date": "BYTES"}
_EXTENSIONS = ["binary_tensor_data", "model_configuration"]
_EXAMPLE = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [120, 4]}]}
_BODY = {"required": True, "content": json_body("InferenceRequest", example=_EXAMPLE)}
_ERROR: dict[str, Any] = {"model": ProtocolError, "description": "The request cannot be honoured."}
_INFER: dict[str, Any] = {
    "response_model": Inference,
    "responses": {200: {"content": {media_types.BINARY: {}}}},
    "openapi_extra": PREDICT_KEY | {"requestBody": _BODY},
}

router = APIRouter(
    prefix="/v2", route_class=Route, tags=["Open Inference Protocol"], responses={"4XX": _ERROR, "5XX": _ERROR}
)


def as_error(problem: Problem) -> Response:
    return Response(ProtocolError(error=problem.detail).model_dump_json(), problem.status, media_type=media_types.JSON)


@router.get("", openapi_extra=PREDICT_KEY)
async def server_metadata() -> ServerMetadata:
    return ServerMetadata(name="fitline", version=installed_version("fitline"), extensions=_EXTENSIONS)


@router.get("/health/live", openapi_extra=PUBLIC)
async def server_live() -> Liveness:
    return Liveness(live=True)


@router.get("/health/ready", openapi_extra=PUBLIC)
async def server_ready() -> Readiness:
    return Readiness(ready=True)


@router.get("/models/{id}", openapi_extra=PREDICT_KEY)
async def model_metadata(services: CurrentServices, id: ModelReference) -> ModelMetadata:
    return _metadata(id, await services.store.serve(id))


@router.get("/models/{id}/ready", openapi_extra=PREDICT_KEY)
async def model_ready(services: CurrentServices, id: ModelReference) -> ModelReadiness:
    await services.store.serve(id)
    return ModelReadiness(name=id, ready=True)


@router.get("/models/{id}/config", openapi_extra=PREDICT_KEY)
async def model_config(services: CurrentServices, id: ModelReference) -> ModelConfiguration:
    return _configuration(_metadata(id, await services.store.serve(id)))


def _infer_shortcut(id: str, call: Call, body: bytes) -> EncodedResponse | None:
    if (served := call.services.store.served(id)) is None:
        return None
    codec = TensorCodec(id, served.id, body, call.headers.get(HEADER_LENGTH), call.services.limits)
    return predictions.predict_on_loop(call.services, id, served, codec, body)


@router.post("/models/{id}/infer", **_INFER)
@direct
@with_shortcut(_infer_shortcut)
async def infer(call: CurrentCall, id: ModelReference) -> Response:
    """Predict from one `[n, p]` tensor, or from one tensor a column. Tensors may be binary."""
    return await _infer(call, id, await call.services.store.serve(id))


@router.get("/models/{id}/versions/{version}", openapi_extra=PREDICT_KEY)
async def version_metadata(services: CurrentServices, id: ModelReference, version: Version) -> ModelMetadata:
    return _metadata(id, await _serve_version(services, id, version))


@router.get("/models/{id}/versions/{version}/ready", openapi_extra=PREDICT_KEY)
async def version_ready(services: CurrentServices, id: ModelReference, version: Version) -> ModelReadiness:
    await _serve_version(services, id, version)
    return ModelReadiness(name=id, ready=True)


@router.get("/models/{id}/versions/{version}/config", openapi_extra=PREDICT_KEY)
async def version_config(services: CurrentServices, id: ModelReference, version: Version) -> ModelConfiguration:
    return _configuration(_metadata(id, await _serve_version(services, id, version)))


@router.post("/models/{id}/versions/{version}/infer", **_INFER)
@direct
async def infer_with_version(call: CurrentCall, id: ModelReference, version: Version) -> Response:
    return await _infer(call, id, await _serve_version(call.services, id, version))


async def _serve_version(services: Services, name: str, version: str) -> ServedModel:
    """A model never changes, so it has one version. Its id pins it, and 1 is what Triton's users send."""
    served = await services.store.serve(name)
    if version not in ("1", served.id):
        detail = f"The model {quoted(name)} has no version {quoted(version)}. It is {served.id}, or 1."
        raise NotFoundError("version_not_found", detail)
    return served


def _metadata(name: str, served: ServedModel) -> ModelMetadata:
    inputs = [TensorMetadata(name=c.name, datatype=_DATATYPE_OF[c.type], shape=[-1]) for c in served.model.inputs]
    output = TensorMetadata(name=OUTPUT, datatype="FP64", shape=[-1])
    return ModelMetadata(name=name, versions=[served.id], platform="fitline", inputs=inputs, outputs=[output])


def _configuration(metadata: ModelMetadata) -> ModelConfiguration:
    return ModelConfiguration(
        name=metadata.name,
        platform=metadata.platform,
        backend=metadata.platform,
        max_batch_size=0,
        input=[TensorConfig.of(tensor) for tensor in metadata.inputs],
        output=[TensorConfig.of(tensor) for tensor in metadata.outputs],
    )


async def _infer(call: Call, name: str, served: ServedModel) -> Response:
    body, _ = await read_table(call, is_stored=False)
    codec = TensorCodec(name, served.id, body, call.headers.get(HEADER_LENGTH), call.services.limits)
    return await predictions.predict(call, name, served, codec, cost.of_body(body))
