"""The alphas that cross-validation tries, and the minimisers at all of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fitline.arrays import Floats
from fitline.regression.compiling import compiled
from fitline.regression.linalg.conditioning import largest_eigenvalue
from fitline.regression.solvers.penalized.active_set import minimise
from fitline.regression.solvers.penalized.curvature import damped_root, is_blunt, sharpened
from fitline.regression.solvers.penalized.objective import Objective, Quadratic

_LENGTH = 100
# The share of a coefficient that is left at the path's top, and the most that is taken from it at the bottom.
_ALL_BUT = 1e-3
# The widest ratio of alphas that one eigendecomposition resolves.
_BAND = 1e12
# Float64 cannot follow a penalty down to directions with less curvature than this.
_FAINT = 1e-8
# More directions than this that float64 cannot tell from flat come of having fewer rows than columns, and are flat.
_MOST_UNRESOLVED = 64
# About what one factorisation costs.
_SWEEPS = 100


class ValidatedAlphas(NamedTuple):
    """What cross-validation found along a path. Arrays are (alphas,), and `n_nonzero` is of a fit to all the folds."""

    alpha: Floats
    validation_loss: Floats
    n_nonzero: Floats

    @property
    def best(self) -> float:
        return float(self.alpha[self.validation_loss.argmin()])

    def curves(self, slopes: Floats, loss_unit: float) -> dict[str, Floats]:
        """As a model stores them. Along the path zeros are approximate, and `slopes`, at the best alpha, are exact."""
        counts = np.where(self.alpha == self.best, np.count_nonzero(slopes), self.n_nonzero).astype(np.float64)
        shown = ValidatedAlphas(self.alpha, self.validation_loss * loss_unit, counts)
        return {f"path.{name}": curve for name, curve in shown._asdict().items()}


@dataclass(frozen=True)
class AlphaPath:
    """The alphas that all folds share."""

    l1_ratio: float
    alphas: Floats  # falling geometrically
    precise_below: float  # smaller alphas need double-double

    @classmethod
    def of(cls, whole: Quadratic, l1_ratio: float) -> Self:
        """From an all but empty model to an all but unpenalised one, whatever the columns' units and correlation."""
        # Measured on columns of size 1, so that no trace of their units is left.
        penalised = whole.reach > 0
        sizes = np.sqrt(whole.gram.high.diagonal())
        pulls = np.abs(whole.cross.high / sizes)[penalised]
        if not pulls.any():
            return cls(l1_ratio, np.ones(1), 0.0)
        weakest, strongest, explained = _spectrum(whole, sizes)
        # The closer the fit, the less shrinkage it takes to spoil it.
        shrinkage = np.clip(1e-2 * np.sqrt(max(1 - explained / whole.total, 0)), _ALL_BUT**2, _ALL_BUT)
        # In logarithms: the alphas at which each column's L1 and L2 penalties are 1.
        reach = np.log2((whole.reach / sizes)[penalised]) + whole.exponent[penalised]
        with np.errstate(divide="ignore"):
            l1, l2 = whole.target_exponent - reach - np.log2(l1_ratio), -2 * reach - np.log2(1 - l1_ratio)
        top = min(np.max(l1[pulls > 0] + np.log2(pulls[pulls > 0])), l2.max() + np.log2(strongest / _ALL_BUT))
        unit = min(l1.min() + np.log2(pulls.max()), l2.min())
        bottom = min(unit + np.log2(shrinkage * weakest), top + np.log2(_ALL_BUT))
        faint = unit + np.log2(_FAINT) if weakest < _FAINT else -np.inf
        top, bottom, faint = np.exp2(np.clip([top, bottom, faint], -1020, 1020))
        return cls(l1_ratio, np.geomspace(top, bottom, _LENGTH), faint)

    def minimisers(self, quadratic: Quadratic, tick: Callable[[], None]) -> Floats:
        """A point for each alpha, accurate enough to rank them."""
        points = np.zeros((len(self.alphas), len(quadratic.columns)))
        (self._follow if self.l1_ratio else self._decompose)(quadratic, points, tick)
        return points

    def _decompose(self, quadratic: Quadratic, points: Floats, tick: Callable[[], None]) -> None:
        """Ridge: in a basis where the loss and the penalty are both diagonal, each alpha costs a division."""
        end = len(self.alphas)
        while end:
            least = self.alphas[end - 1]
            band = slice(int(np.sum(self.alphas / _BAND > least)), end)
            objective = quadratic.penalised(least, 0.0)
            tick()
            root = _root(objective)
            tick()
            shares, directions = np.linalg.eigh((root * objective.l2) @ root.T)
            basis = directions.T @ root
            curvatures = 1 + np.outer(self.alphas[band] / least - 1, np.maximum(shares, 0))
            points[band] = (basis @ quadratic.cross.high / curvatures) @ basis
            end = band.start

    def _follow(self, quadratic: Quadratic, points: Floats, tick: Callable[[], None]) -> None:
        """Lasso and elastic net: coordinate descent from the points before, finished exactly where it crawls."""
        sweeps = _SWEEPS
        for index, alpha in enumerate(self.alphas):
            tick()
            objective = quadratic.penalised(alpha, self.l1_ratio)
            point = points[index]
            last, before = points[max(index - 1, 0)], points[max(index - 2, 0)]
            # Between changes of sign, the lasso's path is a straight line in alpha.
            ahead = last + (last - before) * (alpha / self.alphas[max(index - 1, 0)])
            point[:] = np.where(ahead * last > 0, ahead, 0)
            if alpha < self.precise_below:
                point[:] = minimise(objective, last, tick, precise=True)
            elif not _sweep(
                objective.gram.high, objective.negative_gradient(point), objective.l1, objective.l2, point, sweeps
            ):
                point[:] = minimise(objective, point, tick, precise=False)
                # Smaller alphas will be harder still.
                sweeps = _SWEEPS // 10


def _spectrum(whole: Quadratic, sizes: Floats) -> tuple[float, float, float]:
    """The least and greatest curvature on columns of size 1, flat directions aside; and what least squares explains."""
    curvatures, directions = np.linalg.eigh(whole.gram.high / np.outer(sizes, sizes))
    resolved = curvatures > 1e-13 * curvatures[-1]
    if 0 < np.sum(~resolved) <= _MOST_UNRESOLVED:
        root = _root(whole.penalised(0.0, 0.0)) * sizes
        weakest = 1 / largest_eigenvalue(root.T @ root)
    else:
        root = (directions[:, resolved] / np.sqrt(curvatures[resolved])).T
        weakest = curvatures[resolved][0]
    return weakest, curvatures[-1], float(np.sum((root @ (whole.cross.high / sizes)) ** 2))


def _root(objective: Objective) -> Floats:
    """The root of the whole Hessian, less its flat directions."""
    face = np.arange(len(objective.l2))
    hessian = objective.hessian(face)
    root = damped_root(hessian)
    if is_blunt(root, hessian.diagonal()):
        return sharpened(root, objective.precise_hessian(face), keep_flat=False)
    return root


@compiled
def _sweep(gram: Floats, negative_gradient: Floats, l1: Floats, l2: Floats, point: Floats, sweeps: int) -> bool:
    """Coordinate descent in place (Friedman, Hastie and Tibshirani, 2010). Says whether it settled."""
    for _ in range(sweeps):
        settled = True
        for j in range(len(point)):
            curvature = gram[j, j] + l2[j]
            pull = negative_gradient[j] + curvature * point[j]
            pull = pull - l1[j] if pull > l1[j] else pull + l1[j] if pull < -l1[j] else 0.0
            change = pull / curvature - point[j]
            if change != 0:
                point[j] += change
                for i in range(len(point)):
                    negative_gradient[i] -= change * gram[j, i]
                negative_gradient[j] -= change * l2[j]
                if abs(change) * curvature > 1e-4 * (l1[j] + l2[j] * abs(point[j])) + 1e-15:
                    settled = False
        if settled:
            return True
    return False
