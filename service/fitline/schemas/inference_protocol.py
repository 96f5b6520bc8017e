"""The answers of the Open Inference Protocol."""

from pydantic import BaseModel, Field


class ProtocolError(BaseModel):
    error: str


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class Liveness(BaseModel):
    live: bool


class Readiness(BaseModel):
    ready: bool


class ModelReadiness(Readiness):
    name: str


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata] = Field(description="In the order of the columns of an `[n, p]` tensor.")
    outputs: list[TensorMetadata]


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]

    @classmethod
    def of(cls, tensor: TensorMetadata) -> "TensorConfig":
        data_type = "TYPE_STRING" if tensor.datatype == "BYTES" else f"TYPE_{tensor.datatype}"
        return cls(name=tensor.name, data_type=data_type, dims=tensor.shape)


class ModelConfiguration(BaseModel):
    """The model's metadata as Triton's configuration spells it."""

    name: str
    platform: str
    backend: str
    max_batch_size: int = Field(description="0, since `dims` includes the rows.")
    input: list[TensorConfig]
    output: list[TensorConfig]


class OutputTensor(TensorMetadata):
    data: list[float | None]


class Inference(BaseModel):
    model_name: str
    model_version: str = Field(description="The id of the model that answered.")
    id: str | None = None
    parameters: dict[str, str] | None = Field(None, description="`warnings`, as JSON, if there are any.")
    outputs: list[OutputTensor]
