"""The preconditioner that evens out a Hessian's curvature.

A root of the Hessian H is a matrix W with W·H·Wᵀ ≈ I, so that WᵀW times the negative gradient is Newton's step. One
from float64 resolves curvatures down to 1e-14 of the largest. Factoring W·H·Wᵀ again, formed in double-double, resolves
the rest at BLAS speed (after Rump, "Inversion of extremely ill-conditioned matrices in floating-point", 2009).
"""

import numpy as np
from scipy.linalg import lapack

from fitline.arrays import Floats
from fitline.regression.linalg.double_double import DoubleDouble
from fitline.regression.solvers.penalized.objective import power_of_two

_DAMPING = 1e-14
# As a share of the damping: less curvature than this is rounding in double-double.
_FLAT = 1e-13


def damped_root(hessian: Floats) -> Floats:
    """The root of a Hessian with just enough added to its diagonal for it to have one. Overwrites `hessian`."""
    damping = _DAMPING * hessian.diagonal()
    while len(hessian):
        hessian.flat[:: len(hessian) + 1] += damping
        factor, failed = lapack.dpotrf(hessian.T, lower=False)
        if not failed:
            return np.asarray(lapack.dtrtri(factor, lower=False, overwrite_c=True)[0]).T
        damping *= 10
    return hessian


def is_blunt(root: Floats, diagonal: Floats) -> bool:
    """Whether damping and rounding leave a Hessian's damped root with under about six digits."""
    return bool((np.einsum("ij,ij->j", root, root) * diagonal > 1e8).any())


def sharpened(root: Floats, hessian: DoubleDouble, keep_flat: bool) -> Floats:
    """A damped root without its damping. Directions with no curvature get a huge step if kept, and otherwise none."""
    scales = power_of_two(np.sqrt(hessian.high.diagonal()))
    scaled = root * scales
    whitened = DoubleDouble.of(scaled) @ hessian.scaled(1 / np.outer(scales, scales)) @ scaled.T
    curvatures, directions = np.linalg.eigh(whitened.high)
    # No curvature is truly negative, so one that seems so measures the rounding in the moments.
    floor = min(max(_FLAT, -10 * curvatures[0]), 0.5)
    kept = keep_flat | (curvatures > floor)
    return np.asarray((directions[:, kept] / np.sqrt(np.maximum(curvatures[kept], floor))).T @ root)
