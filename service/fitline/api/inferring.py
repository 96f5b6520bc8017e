"""From a request of the Open Inference Protocol to its encoded answer. Worker processes import this."""

from pathlib import Path
from typing import Any, NamedTuple

import orjson
from pydantic import ValidationError

from fitline.api import tensors
from fitline.errors import InvalidError, quoted
from fitline.limits import Limits
from fitline.modeling.predict import Predictions, PredictOptions, Predictor
from fitline.modeling.terms import listed

OUTPUT = "predictions"
DEFAULTS = PredictOptions()

_OPTIONS = frozenset(PredictOptions.model_fields)


class Question(NamedTuple):
    model_name: str
    model_id: str
    body: bytes | Path
    header_length: bytes | None
    limits: Limits


class Answer(NamedTuple):
    """`header_length` is the JSON's length, where binary tensors follow it."""

    content: bytes
    n_rows: int
    header_length: int | None


def infer(question: Question, options: PredictOptions | None, predictor: Predictor) -> Answer | PredictOptions:
    """Without `options`, returns any that the request's parameters give, since they decide where it should run."""
    name, model_id, body, header_length, limits = question
    request, binary = tensors.parse(body, header_length, limits)
    if options is None and request.parameters and not _OPTIONS.isdisjoint(request.parameters):
        return _options(request.parameters)
    options = options or DEFAULTS
    frame = tensors.to_frame(request, binary, predictor.reader(options), limits)
    predictions = predictor.predict(frame, options)

    outputs, blocks = _outputs(request, predictions)
    document: dict[str, Any] = {"model_name": name, "model_version": model_id, "outputs": outputs}
    if request.id is not None:
        document["id"] = request.id
    if predictions.warnings:  # The protocol's parameters are scalars.
        document["parameters"] = {"warnings": orjson.dumps([vars(each) for each in predictions.warnings]).decode()}
    content = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    if not blocks:
        return Answer(content, len(frame.numbers), None)
    return Answer(b"".join([content, *blocks]), len(frame.numbers), len(content))


def _options(parameters: dict[str, Any]) -> PredictOptions:
    try:
        return PredictOptions.model_validate({name: parameters[name] for name in _OPTIONS & parameters.keys()})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidError("invalid_request", f"parameters.{fault['loc'][0]}: {fault['msg']}.") from None


def _outputs(request: tensors.Request, predictions: Predictions) -> tuple[list[dict[str, Any]], list[bytes]]:
    """The output tensors, and the bytes of those that were asked for in binary."""
    columns = predictions.columns
    if predictions.baseline is not None:
        table = predictions.as_table()
        columns = columns | {name: table[name].to_numpy() for name in table.column_names[len(columns) :]}
    all_binary = request.parameters is not None and request.parameters.get("binary_data_output")
    if request.outputs:
        wanted = {each.name: (each.parameters or {}).get("binary_data", all_binary) for each in request.outputs}
    else:
        wanted = dict.fromkeys(columns, all_binary)
    outputs, blocks = [], []
    for name, is_binary in wanted.items():
        if (values := columns.get(name)) is None:
            detail = f"There is no output {quoted(name)}. With these parameters there are {listed(list(columns))}."
            raise InvalidError("invalid_request", detail)
        output: dict[str, Any] = {"name": name, "datatype": "FP64", "shape": values.shape}
        if is_binary is True:
            blocks.append(values.astype("<f8", copy=False).tobytes())
            output["parameters"] = {"binary_data_size": values.nbytes}
        else:
            output["data"] = values
        outputs.append(output)
    return outputs, blocks
