"""The compiled inner loops. They stay in one file, since Numba's cache notices changes only to a kernel's own."""

import math
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from fitline.arrays import Floats
from fitline.regression.compiling import compiled

SGD, ADAM, PROXIMAL = range(3)

# The rows of a state, each with one entry per coefficient. A step's gradient is that of its batch + RIDGE·THETA + PULL.
# VELOCITY is momentum's buffer or Adam's first moment. PROXIMAL steps shrink ANCHOR + THETA by LASSO.
STATE_ROWS = 8
THETA, BATCH, RIDGE, PULL, VELOCITY, SQUARES, ANCHOR, LASSO = range(STATE_ROWS)

_ROWS_AHEAD = 8
_CACHE_LINE = 8

# Reassociation lets sums run in vector registers. Infinities and NaN keep their meaning.
_kernel: Any = partial(compiled, fastmath={"reassoc", "contract"})
_inlined: Any = numba.njit(inline="always")


class Rule(NamedTuple):
    """How a gradient becomes a step."""

    kind: int
    rate: float
    momentum: float = 0.0  # also Adam's first beta
    beta2: float = 0.0
    eps: float = 0.0
    retained: float = 1.0  # what AdamW's decay leaves of a coefficient at each step


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask the processor to fetch an array's element, by its flat offset, ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        builder.call(prefetch, [address, for_reading, keep_close, is_data])

    return numba.void(array, offset), emit


@_inlined  # type: ignore[untyped-decorator]
def _unbiased(beta: float, step: int) -> float:
    """Adam's correction 1 - beta^step, without the cost of the power once it no longer shows."""
    return 1.0 if step * (1 - beta) > 40 else 1 - math.pow(beta, float(step))


@_inlined  # type: ignore[untyped-decorator]
def _update(state: Floats, rule: Rule, scale: float, step: int) -> None:
    """Take step number `step`, from 1, on the sum in BATCH times `scale`, and clear that sum."""
    size = state.shape[1]
    for j in range(size):
        state[BATCH, j] = scale * state[BATCH, j] + state[RIDGE, j] * state[THETA, j] + state[PULL, j]
    if rule.kind == SGD:
        for j in range(size):
            state[VELOCITY, j] = rule.momentum * state[VELOCITY, j] + state[BATCH, j]
            state[THETA, j] -= rule.rate * state[VELOCITY, j]
    elif rule.kind == ADAM:
        rate, root = rule.rate / _unbiased(rule.momentum, step), math.sqrt(_unbiased(rule.beta2, step))
        for j in range(size):
            gradient = state[BATCH, j]
            state[VELOCITY, j] += (1 - rule.momentum) * (gradient - state[VELOCITY, j])
            state[SQUARES, j] = rule.beta2 * state[SQUARES, j] + (1 - rule.beta2) * gradient * gradient
            size_of_gradient = math.sqrt(state[SQUARES, j]) / root + rule.eps
            move = rate * state[VELOCITY, j] / size_of_gradient if size_of_gradient != 0 else 0.0
            state[THETA, j] = rule.retained * state[THETA, j] - move
    else:
        for j in range(size):
            value, limit = state[ANCHOR, j] + state[THETA, j] - rule.rate * state[BATCH, j], rule.rate * state[LASSO, j]
            value = value - limit if value > limit else value + limit if value < -limit else 0.0
            state[THETA, j] = value - state[ANCHOR, j]
    for j in range(size):
        state[BATCH, j] = 0.0


@_kernel  # type: ignore[untyped-decorator]
def full_batch_epochs(hessian: Floats, state: Floats, rule: Rule, done: int, ends: Floats) -> None:
    """After `done` epochs, run one more for each row of `ends`, and leave its coefficients there."""
    size = len(hessian)
    for epoch in range(len(ends)):
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += hessian[i, j] * state[THETA, j]
            state[BATCH, i] = total
        _update(state, rule, 1.0, done + epoch + 1)
        for j in range(size):
            ends[epoch, j] = state[THETA, j]


@_inlined  # type: ignore[untyped-decorator]
def _shuffle(order: NDArray[np.uint32], start: int, stop: int, counter: int) -> None:
    """Part of a Fisher-Yates shuffle, drawing from SplitMix64 by position, so that it can be resumed anywhere."""
    for i in range(start, stop):
        bits = np.uint64(counter + i) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = np.uint64(i) + ((bits >> np.uint64(32)) * np.uint64(len(order) - i) >> np.uint64(32))
        order[i], order[other] = order[other], order[i]


@_kernel  # type: ignore[untyped-decorator]
def mini_batch_rows(
    rows: Floats,
    weights: Floats,
    order: NDArray[np.uint32],
    intercept: float,
    batch_size: int,
    seed: int,
    state: Floats,
    rule: Rule,
    visited: int,
    count: int,
    ends: Floats,
) -> None:
    """After `visited` rows, visit `count` more, and leave the coefficients at each epoch's end in `ends`.

    `rows` has the target last, `weights` is empty or averages 1, `intercept` is 1 or 0, and a negative seed keeps the
    order.
    """
    n, p = rows.shape[0], rows.shape[1] - 1
    first = visited // n
    for epoch in range(first, (visited + count - 1) // n + 1):
        start, stop = max(visited - epoch * n, 0), min(visited + count - epoch * n, n)
        if seed >= 0:
            _shuffle(order, start, stop, seed + epoch * n)
        step, filled = epoch * ((n - 1) // batch_size + 1) + start // batch_size, start % batch_size
        for at in range(start, stop):
            # Shuffled rows are bound by the latency of memory, not by arithmetic.
            ahead = order[min(at + _ROWS_AHEAD, n - 1)]
            for j in range(0, p + _CACHE_LINE, _CACHE_LINE):
                _prefetch(rows, ahead * (p + 1) + j)
            i = order[at]
            error = state[THETA, p] - rows[i, p]
            for j in range(p):
                error += rows[i, j] * state[THETA, j]
            if len(weights):
                _prefetch(weights, np.int64(ahead))
                error *= weights[i]
            for j in range(p):
                state[BATCH, j] += error * rows[i, j]
            state[BATCH, p] += error * intercept
            filled += 1
            if filled == batch_size or at == n - 1:
                step += 1
                _update(state, rule, 2 / filled, step)
                filled = 0
        if stop == n:
            for j in range(p + 1):
                ends[epoch - first, j] = state[THETA, j]
