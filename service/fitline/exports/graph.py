"""A model as an ONNX graph, in float64. It gives NaN for a row that the service would refuse."""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from fitline.exports.dialects import without_zones
from fitline.exports.equation import Coding, Lookup, Number, equation
from fitline.expressions import Constant, Expression, InZone, Operation, Operator, Power, apply
from fitline.prediction.model import Details, FittedModel
from fitline.prediction.scales import scale_of
from fitline.schemas.predict import ScaleName
from fitline.schemas.results import Input
from fitline.terms.language.calendar import month_of

_ML = "ai.onnx.ml"
# The earliest versions in which LabelEncoder takes float64 keys.
_OPSETS = {"": 19, _ML: 4}
_IR_VERSION = 9
_REFUSED = 2**30
_MOST_ENTRIES = 2_000_000
_OPERATORS: dict[Operator, str] = {
    "+": "Sum",
    "-": "Sub",
    "/": "Div",
    "=": "Equal",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "abs": "Abs",
    "exp": "Exp",
    "floor": "Floor",
    "ln": "Log",
    "not": "Not",
    "power": "Pow",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "where": "Where",
}
# ONNX takes these two operands at a time.
_CHAINED: dict[Operator, str] = {"*": "Mul", "and": "And", "or": "Or"}
_MEANINGS = {
    "number": "NaN where missing",
    "boolean": "0 or 1, NaN where missing",
    "date": "days since 1970-01-01 UTC, NaN where missing",
    "category": "text, empty where missing",
}


def to_onnx(model: FittedModel, scale: ScaleName | None = None, details: Details | None = None) -> bytes:
    builder = _Builder(model.inputs)
    inputs = [
        helper.make_tensor_value_info(
            column.name,
            TensorProto.STRING if column.type == "category" else TensorProto.DOUBLE,
            ["rows"],
            _MEANINGS[column.type],
        )
        for column in model.inputs
    ]
    shape: list[str | int] = ["rows" if inputs else 1]
    output = helper.make_tensor_value_info(
        builder.output(equation(model, scale, details, _MOST_ENTRIES)),
        TensorProto.DOUBLE,
        shape,
        scale_of(model, scale).target,
    )
    graph = helper.make_graph(builder.nodes, "linear regression", inputs, [output], builder.constants)
    opsets = [helper.make_opsetid(domain, number) for domain, number in _OPSETS.items()]
    about = {"producer_name": "fitline", "producer_version": version("fitline")}
    content: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, **about).SerializeToString()
    return content


class _Builder:
    """Each method adds what computes a value, unless the graph has it already, and returns the value's name."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._known: dict[object, str] = {}
        self._taken = {column.name for column in inputs}
        self._free_names = (name for number in itertools.count() if (name := f"_{number}") not in self._taken)

    def output(self, prediction: Expression) -> str:
        total = self._render(prediction)
        name = "prediction"
        while name in self._taken:
            name += "_"
        # Adding total - total turns an infinity into NaN.
        self.nodes.append(helper.make_node("Add", [total, self._node("Sub", total, total)], [name]))
        return name

    def _render(self, node: Expression) -> str:
        match node:
            case Constant(value):
                # With one axis, so that a model without inputs gives one row.
                return self._constant([value])
            case Number():
                return self._number(node)
            case Lookup():
                return self._coefficient(node)
            case InZone(_, zone):
                raise without_zones("ONNX", zone)
            case Operation("month", (days,)):
                return self._render(month_of(days))
            case Operation("logistic", (linear,)):
                # ONNX Runtime's Sigmoid loses the digits of a small chance.
                return self._render(Constant(1.0) / (apply("exp", linear * -1.0) + 1.0))
            case Power(base, exponent):
                return self._operation("*", [self._render(base)] * exponent)
            case Operation(operator, operands):
                return self._operation(operator, list(map(self._render, operands)))
        raise TypeError(node)

    def _operation(self, operator: Operator, operands: list[str]) -> str:
        if operator in _CHAINED:
            return reduce(partial(self._node, _CHAINED[operator]), operands)
        if operator == "in":
            return self._operation("or", [self._node("Equal", operands[0], each) for each in operands[1:]])
        if operator == "nullif":
            return self._node("Where", self._node("Equal", *operands), self._constant(math.nan), operands[0])
        if operator == "where" and len(operands) == 2:
            operands.append(self._constant(math.nan))
        return self._node(_OPERATORS[operator], *operands)

    def _coefficient(self, lookup: Lookup) -> str:
        """A refused level's code takes the place past the last coefficient, which holds NaN."""
        table = lookup.coefficients
        if not lookup.categories:
            return self._constant(table)
        past = self._constant(table.size)
        place = self._node("Min", self._codes(lookup.categories[0]), past)
        for category, n_levels in zip(lookup.categories[1:], table.shape[1:], strict=True):
            before = self._node("Mul", place, self._constant(n_levels))
            place = self._node("Min", self._node("Add", before, self._codes(category)), past)
        return self._node("Gather", self._constant([*table.flat, math.nan]), place)

    def _codes(self, category: Coding) -> str:
        subject = category.input
        value = subject.column.name if isinstance(subject, Number) else self._render(subject.value)
        key = (value, tuple(category.codes.items()), category.missing, category.unseen)
        if key not in self._known:
            is_text = isinstance(subject, Number) and subject.column.type == "category"
            markers = subject.markers if isinstance(subject, Number) else []
            missing: Sequence[str | float] = category.missing_texts if is_text else [math.nan, *markers]
            codes = dict.fromkeys(missing, _REFUSED if category.missing is None else category.missing)
            codes.update(category.codes)
            keys = np.array(list(codes), dtype=object if is_text else np.float64)
            default = _REFUSED if category.unseen is None else category.unseen
            tables = {"keys": keys, "values": np.array(list(codes.values())), "default": np.array([default])}
            attributes: dict[str, Any] = {f"{part}_tensor": numpy_helper.from_array(t) for part, t in tables.items()}
            self._known[key] = name = next(self._free_names)
            self.nodes.append(helper.make_node("LabelEncoder", [value], [name], domain=_ML, **attributes))
            if not isinstance(subject, Number) and category.missing is not None:
                # NaN from sources that are all there, as of 1 / 0, is not the missing level.
                gaps = [self._node("IsNaN", self._number(source)) for source in subject.sources]
                has_code = self._operation("or", [self._node("Equal", value, value), *gaps])
                self._known[key] = self._node("Where", has_code, name, self._constant(_REFUSED))
        return self._known[key]

    def _number(self, number: Number) -> str:
        column = number.column
        name = column.name
        for marker in number.markers:
            name = self._node(
                "Where", self._node("Equal", name, self._constant(marker)), self._constant(math.nan), name
            )
        value = name
        if column.type == "boolean":
            is_boolean = self._node("Or", *(self._node("Equal", name, self._constant(flag)) for flag in (0.0, 1.0)))
            value = self._node("Where", is_boolean, name, self._constant(math.nan))
        if column.fill is not None:
            value = self._node("Where", self._node("IsNaN", name), self._constant(column.fill), value)
        return value

    def _node(self, operator: str, *inputs: str) -> str:
        if (key := (operator, inputs)) not in self._known:
            self._known[key] = name = next(self._free_names)
            self.nodes.append(helper.make_node(operator, inputs, [name]))
        return self._known[key]

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            self._known[key] = name = next(self._free_names)
            self.constants.append(numpy_helper.from_array(array, name))
        return self._known[key]
