"""The exact minimiser, by an active-set method (after Osborne, Presnell and Turlach, 2000).

A face is a choice of nonzero coefficients and their signs, on which the objective is a plain quadratic. Preconditioned
steps find its minimum, letting go of coefficients that reach 0; then those that would lower the objective join. Every
step descends, and correlation between the columns does not slow it. Without an L1 penalty there is only one face.
"""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from fitline.arrays import Floats, Integers
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.solvers.penalized.curvature import damped_root, is_blunt, sharpened
from fitline.regression.solvers.penalized.objective import Objective


def minimise(objective: Objective, start: Floats, tick: Callable[[], None], precise: bool) -> Floats:
    return deque(ActiveSet(objective, start, tick, precise).steps(), maxlen=1)[0]


class ActiveSet:
    """A search from `start`. A `precise` one refines in double-double; any other keeps what float64 gives."""

    def __init__(self, objective: Objective, start: Floats, tick: Callable[[], None], precise: bool) -> None:
        self._objective = objective
        self._tick = tick
        self._precise = precise
        self._point = DoubleDouble.of(start.copy())
        self._smooth = objective.l1 == 0
        self._signs = np.where(self._smooth, 0, np.sign(start)).astype(np.int8)

    def steps(self) -> Iterator[Floats]:
        """The point after each step: at least one, and the minimiser last."""
        visited = set()
        while True:
            yield from self._settle()
            # Only rounding can lead back to a face.
            if (face := self._signs.tobytes()) in visited or not self._admit():
                return
            visited.add(face)

    def _settle(self) -> Iterator[Floats]:
        """Step to the minimum of this face, or of the part of it that the steps leave."""
        while True:
            face = np.flatnonzero(self._smooth | (self._signs != 0))
            hessian = self._objective.hessian(face)
            root = damped_root(hessian)
            intact = self._step(face, root)
            yield self._point.high.copy()
            if not self._precise:
                return
            if intact and is_blunt(root, hessian.diagonal()):
                self._tick()
                root = sharpened(root, self._objective.precise_hessian(face), keep_flat=bool(self._signs.any()))
            previous = np.inf
            while intact:
                before = self._point[face]
                intact = self._step(face, root)
                yield self._point.high.copy()
                moved = np.abs((self._point[face] - before).high).max(initial=0.0)
                if intact and not 1e-16 * np.abs(before.high).max(initial=0.0) < moved < previous / 2:
                    return
                previous = moved

    def _step(self, face: Integers, root: Floats) -> bool:
        """Take Newton's step, bending it wherever a coefficient reaches 0. Says if none did, and so `root` holds."""
        self._tick()
        whitened = root @ self._negative_gradient()[face]
        point = self._point[face]
        signs = self._signs[face]
        step = whitened @ root
        intact = True
        while len(crossing := np.flatnonzero((signs * step < 0) & (np.abs(step) >= np.abs(point.high)))):
            self._tick()
            shares = np.abs(point.high[crossing] / step[crossing])
            share = shares.min()
            leaving = crossing[shares.argmin()]
            point = point + share * step
            point.high[leaving] = point.low[leaving] = signs[leaving] = 0
            # Projecting out its column leaves a root for the others, with no new factorisation.
            normal = root[:, leaving] / np.linalg.norm(root[:, leaving])
            root -= np.outer(normal, normal @ root)
            root[:, leaving] = 0
            whitened = (1 - share) * (whitened - normal * (normal @ whitened))
            step = whitened @ root
            intact = False
        self._point[face] = point + step
        self._signs[face] = signs
        return intact

    def _negative_gradient(self) -> Floats:
        """The negative gradient on the face; elsewhere, that of all but the L1 term."""
        pull = self._objective.l1 * self._signs
        if self._precise:
            return (self._objective.precise_negative_gradient(self._point) - pull).high
        return self._objective.negative_gradient(self._point.high) - pull

    def _admit(self) -> bool:
        """Let the zero coefficients that pull hardest against their penalty join the face. Says whether any did."""
        outside = ~self._smooth & (self._signs == 0)
        if not outside.any():
            return False
        negative_gradient = self._negative_gradient()
        rounding = (1e-28 if self._precise else 1e-14) * np.abs(self._point.high).max()
        excess = np.where(outside, np.abs(negative_gradient) - self._objective.l1 * (1 + 1e-13) - rounding, 0)
        # Most of a crowd would only leave again, one at a time.
        joining = np.argsort(-excess, kind="stable")[: 8 + np.count_nonzero(self._signs) // 2]
        joining = joining[excess[joining] > 0]
        self._signs[joining] = np.sign(negative_gradient[joining])
        return len(joining) > 0
