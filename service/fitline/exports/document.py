"""A whole model as a JSON document that another fitline can import. Every number in it is exact."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from fitline.errors import InvalidError, TooLargeError, quoted
from fitline.exports.plain import PlainCoefficients, from_coefficients
from fitline.exports.vetting import check_model
from fitline.exports.vetting_tables import require, unsound
from fitline.limits import Limits
from fitline.prediction.model import Details, FittedModel

FORMAT = "fitline-model"
VERSION = 3

# Three factors of the covariance, at 8 bytes a number and 4 characters for 3 bytes.
_BYTES_PER_COEFFICIENT_PAIR = 32
_ADVICE = 'Give a JSON export, or plain coefficients such as {"intercept": 50, "coefficients": {"area": 2.5}}.'
_Type = Literal["float64", "int64", "uint8"]


class _Keys(msgspec.Struct):
    """The keys that tell an export from plain coefficients."""

    format: msgspec.Raw = msgspec.Raw()
    coefficients: msgspec.Raw = msgspec.Raw()


class _Header(msgspec.Struct):
    """What every version starts with."""

    format: str
    version: int


class _Array(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Little-endian numbers, row by row. JSON holds bytes as base64."""

    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=0, lt=2**28)]], msgspec.Meta(max_length=3)]
    data: bytes
    type: _Type = "float64"


class _Document(_Header, forbid_unknown_fields=True):
    model: msgspec.Raw
    arrays: dict[str, _Array]


def to_json(model: FittedModel, details: Details) -> bytes:
    arrays = {
        name: _Array(
            list(array.shape),
            array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes(),
            cast(_Type, array.dtype.name),
        )
        for name, array in details.arrays.items()
    }
    return msgspec.json.encode(_Document(FORMAT, VERSION, msgspec.Raw(model.model_dump_json()), arrays))


def from_json(body: bytes | Path, limits: Limits) -> tuple[FittedModel, Details]:
    """A model from its export, or from plain coefficients. Nothing in the document is trusted."""
    document = _decode(body, limits)
    if isinstance(document, PlainCoefficients):
        model = from_coefficients(document, limits)
        check_model(model, {}, limits)
        return model, Details()
    if len(document.model) > limits.max_document_bytes:
        raise _too_large(limits)
    try:
        model = FittedModel.model_validate_json(bytes(document.model), strict=True, extra="forbid")
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        raise unsound(f"{quoted('.'.join(map(str, ('model', *fault['loc']))), 120)}: {fault['msg'][:200]}") from None
    arrays = {name: _unpack(name, array) for name, array in document.arrays.items()}
    check_model(model, arrays, limits)
    return model, Details.from_arrays(arrays)


def _decode(body: bytes | Path, limits: Limits) -> _Document | PlainCoefficients:
    size = body.stat().st_size if isinstance(body, Path) else len(body)
    if size > limits.max_document_bytes + _BYTES_PER_COEFFICIENT_PAIR * limits.max_coefficients**2:
        raise _too_large(limits)
    content = body.read_bytes() if isinstance(body, Path) else body
    content = content.removeprefix(b"\xef\xbb\xbf")
    try:
        keys = msgspec.json.decode(content, type=_Keys)
        if keys.coefficients and not keys.format:
            if size > limits.max_document_bytes:
                raise _too_large(limits)
            return msgspec.json.decode(content, type=PlainCoefficients)
        header = msgspec.json.decode(content, type=_Header)
        if header.format != FORMAT:
            raise InvalidError("invalid_model", f"The format {quoted(header.format)} is not {FORMAT}. {_ADVICE}")
        if not 1 <= header.version <= VERSION:
            detail = f"The document has version {quoted(header.version)}, and this fitline reads up to {VERSION}."
            raise InvalidError("unsupported_version", f"{detail} Import it into a later release.")
        return msgspec.json.decode(content, type=_Document)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        detail = f"The document is not a model: {str(error)[:200]}. {_ADVICE}"
        raise InvalidError("invalid_model", detail) from None


def _unpack(name: str, array: _Array) -> NDArray[Any]:
    dtype = np.dtype(array.type).newbyteorder("<")
    fits = math.prod(array.shape) * dtype.itemsize == len(array.data)
    require(fits, f"the data of array {quoted(name)} do not fill its shape")
    # A memoryview takes only the native form of a type, even where that is little-endian too.
    return np.frombuffer(array.data, dtype).astype(array.type, copy=False).view(array.type).reshape(array.shape)


def _too_large(limits: Limits) -> TooLargeError:
    detail = f"Apart from its covariance, the model has more bytes than {limits.describe('max_document_bytes')}."
    return TooLargeError("limit_exceeded", detail)
