"""The codec of the Open Inference Protocol."""

from pathlib import Path
from typing import Any

import msgspec
import orjson
from pydantic import ValidationError

from fitline.api.codecs import media_types, output, tensor_requests
from fitline.api.codecs.base import EncodedPredictions
from fitline.arrays import Floats
from fitline.errors import InvalidError, listed, quoted
from fitline.execution import cost
from fitline.execution.cost import Budget
from fitline.limits import Limits
from fitline.prediction.predicted import PredictedBatch
from fitline.prediction.predictor import Predictor
from fitline.schemas.predict import PredictOptions
from fitline.tables.batch import InputBatch

OUTPUT = "predictions"
HEADER_LENGTH = b"inference-header-content-length"

# What MLServer's runtimes, KServe and Triton call a model's only output.
_USUAL_OUTPUTS = frozenset({"predict", "output-0", "output-1", "output__0"})
_DEFAULTS = PredictOptions()
_OPTIONS = frozenset(PredictOptions.model_fields)


class TensorCodec(msgspec.Struct, gc=False):
    """`/v2`: tensors in and out. `header_length` is the JSON's length, where binary tensors follow it."""

    name: str
    model_id: str
    body: bytes | Path
    header_length: bytes | None
    limits: Limits
    # What `decode` learns of the answer. `binary_by_output` is None unless the request picks its outputs.
    media_type: str = media_types.JSON
    request_id: str | None = None
    is_binary: bool = False
    binary_by_output: dict[str, bool] | None = None

    def decode(self, predictor: Predictor, budget: Budget) -> tuple[InputBatch, PredictOptions]:
        if isinstance(self.body, bytes):
            budget.claim(len(self.body) // cost.BYTES_PER_CELL, "tensors")
        request, binary = tensor_requests.parse(self.body, self.header_length, self.limits)
        self.request_id = request.id
        self.is_binary = request.parameters is not None and request.parameters.get("binary_data_output") is True
        if request.outputs:
            self.binary_by_output = {
                each.name: (each.parameters or {}).get("binary_data", self.is_binary) is True
                for each in request.outputs
            }
        if all(self.binary_by_output.values()) if self.binary_by_output else self.is_binary:
            self.media_type = media_types.BINARY
        options = _options(request.parameters) if request.parameters else _DEFAULTS
        return tensor_requests.to_batch(request, binary, predictor.reader(options), self.limits, budget), options

    def encode(self, predictions: PredictedBatch, n_rows: int, spool: Path | None) -> EncodedPredictions:
        outputs, blocks = self._outputs(predictions)
        document: dict[str, Any] = {"model_name": self.name, "model_version": self.model_id, "outputs": outputs}
        if self.request_id is not None:
            document["id"] = self.request_id
        if predictions.warnings:  # The protocol's parameters are scalars.
            warnings = orjson.dumps([notice.as_json() for notice in predictions.warnings])
            document["parameters"] = {"warnings": warnings.decode()}
        content = output.as_json(document, spool)
        if not blocks:
            return EncodedPredictions(content, media_types.JSON, n_rows)
        header = (HEADER_LENGTH, b"%d" % output.size_of(content))
        return EncodedPredictions(output.with_arrays(content, blocks), media_types.BINARY, n_rows, (header,))

    def _outputs(self, predictions: PredictedBatch) -> tuple[list[dict[str, Any]], list[Floats]]:
        """The output tensors, and the values of those that were asked for in binary."""
        columns = predictions.columns
        if predictions.baseline is not None:
            table = predictions.as_table()
            columns = columns | {name: table[name].to_numpy() for name in table.column_names[len(columns) :]}
        outputs = []
        blocks = []
        for name, is_binary in (self.binary_by_output or dict.fromkeys(columns, self.is_binary)).items():
            if (values := columns.get(OUTPUT if name in _USUAL_OUTPUTS else name)) is None:
                detail = f"There is no output {quoted(name)}. With these parameters there are {listed(list(columns))}."
                raise InvalidError("invalid_request", detail)
            tensor: dict[str, Any] = {"name": name, "datatype": "FP64", "shape": values.shape}
            if is_binary:
                blocks.append(values)
                tensor["parameters"] = {"binary_data_size": values.nbytes}
            else:
                tensor["data"] = values
            outputs.append(tensor)
        return outputs, blocks


def _options(parameters: dict[str, Any]) -> PredictOptions:
    """Those parameters that are options of `/predict`. Clients send others of their own."""
    if _OPTIONS.isdisjoint(parameters):
        return _DEFAULTS
    try:
        return PredictOptions.model_validate({name: parameters[name] for name in _OPTIONS & parameters.keys()})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidError("invalid_request", f"parameters.{fault['loc'][0]}: {fault['msg']}.") from None
