"""Requests of the Open Inference Protocol: from JSON and binary tensors to a batch."""

import base64
import math
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic_core import from_json

from fitline.errors import InvalidError, TooLargeError, listed, quoted
from fitline.execution import cost
from fitline.execution.cost import Budget
from fitline.limits import Limits
from fitline.tables.batch import InputBatch
from fitline.tables.quick.columns import number_array
from fitline.tables.reader import BatchReader

Array = NDArray[Any]

DATATYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
_ELEMENTS: dict[str, Any] = {
    "b": list[bool | None],
    "u": list[int | None],
    "i": list[int | None],
    "O": list[str | None],
}


class InputTensor(msgspec.Struct, gc=False):
    name: str
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=0, lt=2**40)]], msgspec.Meta(min_length=1, max_length=2)]
    # These two are checked later, where a refusal can name the tensor.
    datatype: Annotated[str, msgspec.Meta(extra_json_schema={"enum": list(DATATYPES)})]
    data: Annotated[Any, msgspec.Meta(extra_json_schema={"type": "array", "items": {}})] = None
    parameters: dict[str, Any] | None = None


class RequestedOutput(msgspec.Struct, gc=False):
    name: str
    parameters: dict[str, Any] | None = None


class InferenceRequest(msgspec.Struct, gc=False):
    """Unknown fields are ignored. `parameters` may hold `interval`, `level`, `explain` and `invalid`."""

    inputs: Annotated[list[InputTensor], msgspec.Meta(min_length=1)]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[RequestedOutput] | None = None


def parse(
    body: bytes | Path, header_length: bytes | None, limits: Limits
) -> tuple[InferenceRequest, bytes | memoryview]:
    """The request's JSON, and the binary tensors that follow it."""
    size = len(body) if isinstance(body, bytes) else body.stat().st_size
    length = size if header_length is None else _json_length(header_length, size)
    if length > limits.max_document_bytes or size > limits.max_batch_bytes:
        limit = limits.describe("max_document_bytes" if length > limits.max_document_bytes else "max_batch_bytes")
        raise TooLargeError("limit_exceeded", f"The request has more bytes than {limit}. Send fewer rows at once.")
    content = body if isinstance(body, bytes) else body.read_bytes()
    try:
        request = msgspec.convert(_decode(content[:length]), InferenceRequest)
    except msgspec.ValidationError as error:
        raise _invalid(f"The body is not an inference request: {str(error)[:200]}.") from None
    return request, b"" if length == size else memoryview(content)[length:]


def to_batch(
    request: InferenceRequest, binary: bytes | memoryview, reader: BatchReader, limits: Limits, budget: Budget
) -> InputBatch:
    """One [n, p] tensor holds the reader's columns in order. Otherwise each tensor is a column, matched by name."""
    tensors = request.inputs
    columns = reader.columns
    if len(tensors) > limits.max_columns:
        raise TooLargeError("limit_exceeded", f"There are more tensors than {limits.describe('max_columns')}.")
    arrays = _arrays(tensors, binary, limits)
    # MLServer's codec marks a data frame, whose names mean something even if it has only one.
    is_named = request.parameters is not None and request.parameters.get("content_type") == "pd"
    first = arrays[0]
    if len(arrays) == 1 and first.shape[1] == len(columns) and not is_named:
        if first.dtype.kind == "f" and all(map("number".__eq__, columns.values())) and not _has_infinity(first):
            return InputBatch(first.astype(np.float64, copy=False), (), {})
        by_name = {name: first[:, at] for at, name in enumerate(columns)}
    else:
        _check_columns(tensors, list(columns), is_named)
        by_name = {tensor.name: array[:, 0] for tensor, array in zip(tensors, arrays, strict=True)}
    n_parsed = sum(
        values.dtype.kind == "O" and columns.get(name, "category") != "category" for name, values in by_name.items()
    )
    budget.claim(cost.of_table(len(first), len(by_name)).cells + cost.of_parsing(len(first), n_parsed).cells, "columns")
    return reader.from_columns({name: _column(values) for name, values in by_name.items()})


def _json_length(header: bytes, size: int) -> int:
    if not (header.isdigit() and len(header) < 20 and int(header) <= size):
        given = quoted(header.decode("latin-1"))
        raise _invalid(f"Inference-Header-Content-Length is {given}, and the body has {size:,} bytes.")
    return int(header) or size


def _decode(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        return from_json(text, allow_inf_nan=True)  # Python's clients write a missing number as NaN.
    except ValueError as error:
        advice = "With binary tensors, give the JSON's length in the header Inference-Header-Content-Length."
        raise InvalidError("malformed_json", f"The body is not JSON: {error}. {advice}") from None


def _arrays(tensors: list[InputTensor], binary: bytes | memoryview, limits: Limits) -> list[Array]:
    """Each tensor's values, as an array of shape (rows, columns)."""
    arrays = []
    for tensor in tensors:
        dtype = DATATYPES.get(tensor.datatype)
        n_rows = tensor.shape[0]
        size = math.prod(tensor.shape)
        if dtype is None:
            raise _bad_tensor(tensor, f"has the datatype {quoted(tensor.datatype)}, not one of {', '.join(DATATYPES)}")
        if n_rows > limits.max_rows:
            raise TooLargeError("limit_exceeded", f"The request has more rows than {limits.describe('max_rows')}.")
        if n_rows and not size:
            raise _bad_tensor(tensor, "has rows but no columns")
        n_bytes = tensor.parameters.get("binary_data_size") if tensor.parameters else None
        if n_bytes is None or (n_bytes == 0 and tensor.data == []):
            array = _from_list(tensor, dtype, size)
        elif tensor.data is not None:
            raise _bad_tensor(tensor, "has both data and a binary_data_size")
        elif type(n_bytes) is int and 0 <= n_bytes <= len(binary):
            array = _from_bytes(tensor, dtype, size, binary[:n_bytes])
            binary = binary[n_bytes:]
        else:
            raise _bad_tensor(tensor, f"has the binary_data_size {quoted(n_bytes)}, and {len(binary):,} bytes are left")
        if dtype.kind == "O" and tensor.parameters and tensor.parameters.get("content_type") == "base64":
            array = _from_base64(tensor, array)
        arrays.append(array.reshape(n_rows, tensor.shape[1] if len(tensor.shape) == 2 else 1))
    if binary:
        raise _invalid(f"The body has {len(binary):,} bytes more than its tensors' binary_data_size add up to.")
    return arrays


def _from_list(tensor: InputTensor, dtype: np.dtype[Any], size: int) -> Array:
    values = tensor.data
    if type(values) is not list:
        raise _bad_tensor(tensor, "needs an array as its data, or a binary_data_size")
    if values and type(values[0]) is list:
        if not all(type(row) is list and [len(values), len(row)] == tensor.shape for row in values):
            raise _bad_tensor(tensor, f"has nested data that are not of its shape {tensor.shape}")
        values = list(chain.from_iterable(values))
    if len(values) != size:
        raise _bad_tensor(tensor, f"has {len(values):,} values, but its shape {tensor.shape} needs {size:,}")
    try:
        if dtype.kind == "f":  # JSON's digits are all kept, whatever the datatype.
            return number_array(values)
        values = msgspec.convert(values, _ELEMENTS[dtype.kind])
        return np.array(values, object if None in values else dtype)
    except (msgspec.ValidationError, OverflowError, RecursionError) as error:
        raise _bad_tensor(tensor, f"has a value that is not {tensor.datatype}: {str(error)[:200]}") from None


def _from_bytes(tensor: InputTensor, dtype: np.dtype[Any], size: int, raw: bytes | memoryview) -> Array:
    if dtype.kind == "O":
        return np.array(_texts(tensor, size, bytes(raw)), object)
    if len(raw) != size * dtype.itemsize:
        needed = f"{size * dtype.itemsize:,} as {tensor.datatype}"
        raise _bad_tensor(tensor, f"has {len(raw):,} bytes, but its shape {tensor.shape} needs {needed}")
    if dtype.kind == "b":
        return np.frombuffer(raw, np.uint8).astype(dtype)
    # The copy is aligned, wherever the JSON happened to end.
    return np.frombuffer(raw, dtype).astype(np.float64 if dtype.kind == "f" else dtype)


def _texts(tensor: InputTensor, size: int, raw: bytes) -> list[str]:
    """Each is its length in 4 bytes, then its UTF-8."""
    texts: list[str] = []
    end = 0
    try:
        while end < len(raw) and len(texts) < size:
            start = end + 4
            end = start + int.from_bytes(raw[end:start], "little")
            texts.append(raw[start:end].decode())
    except UnicodeDecodeError:
        raise _bad_tensor(tensor, f"has bytes that are not UTF-8 in element {len(texts):,}") from None
    if end != len(raw) or len(texts) != size:
        raise _bad_tensor(tensor, f"has bytes that are not the {size:,} texts of its shape {tensor.shape}")
    return texts


def _from_base64(tensor: InputTensor, texts: Array) -> Array:
    try:
        return np.array([text and base64.b64decode(text, validate=True).decode() for text in texts], object)
    except ValueError:
        raise _bad_tensor(tensor, "has the content_type base64, and a value that is not UTF-8 text in base64") from None


def _has_infinity(array: Array) -> bool:
    return bool(np.count_nonzero(np.isinf(array)))


def _column(values: Array) -> Array | list[Any]:
    column: Array | list[Any] = values.tolist() if values.dtype.kind == "O" else values
    return column


def _check_columns(tensors: list[InputTensor], names: list[str], is_named: bool) -> None:
    seen: set[str] = set()
    for tensor in tensors:
        # A lone tensor under a name of its own was meant to hold every column.
        is_misshapen_matrix = len(tensors) == 1 and names and tensor.name not in names and not is_named
        if tensor.shape[1:] not in ([], [1]) or is_misshapen_matrix:
            forms = f"one tensor of shape [n, {len(names)}] with the columns {listed(names)}, or one tensor a column"
            raise _bad_tensor(tensor, f"has the shape {tensor.shape}. This model takes {forms}")
        if tensor.name in seen:
            raise _bad_tensor(tensor, "is given twice")
        seen.add(tensor.name)


def _bad_tensor(tensor: InputTensor, cause: str) -> InvalidError:
    return _invalid(f"Tensor {quoted(tensor.name)} {cause}.")


def _invalid(detail: str) -> InvalidError:
    return InvalidError("invalid_tensor", detail)
