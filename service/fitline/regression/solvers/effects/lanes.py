"""Eight float64 as one value in compiled code. Numba's loops over so few are not vectorised, and take 4 times as long.

A table of them is a C-ordered array (levels, LANES).
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

from fitline.arrays import Floats

# So many fill one line of the processor's cache.
LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(numba.types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def lanes_table(n_levels: int) -> Floats:
    """A table of zeros, with no row across two lines of the cache."""
    spare = np.zeros((n_levels + 1) * LANES)
    start = -spare.ctypes.data // 8 % LANES
    return spare[start : start + n_levels * LANES].reshape(n_levels, LANES)


def padded(values: Floats) -> Floats:
    """Up to LANES values, and then zeros."""
    return np.pad(values, (0, LANES - len(values)))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    assert (kind.layout, kind.dtype) == ("C", numba.float64)
    data = context.make_array(kind)(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [values[1]])


def _zeros(_typing: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR([0.0] * LANES)


def _load(_typing: Any, table: Any, row: Any) -> Any:
    """table[row]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES(table, numba.int64), emit


def _store(_typing: Any, table: Any, row: Any, value: Any) -> Any:
    """table[row] = value"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return numba.void(table, numba.int64, _LANES), emit


def _plus(_typing: Any, value: Any, factor: Any, other: Any) -> Any:
    """value + factor · other"""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        factors = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, values[1], ir.IntType(32)(lane))
        return builder.fadd(values[0], builder.fmul(factors, values[2]))

    return _LANES(_LANES, numba.float64, _LANES), emit


zeros = intrinsic(_zeros)
load = intrinsic(_load)
store = intrinsic(_store)
plus = intrinsic(_plus)
