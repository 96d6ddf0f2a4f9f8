"""The linear algebra of a Gaussian process, where a fill spends most of its time. All is in single precision."""

import ctypes
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import blas

from mcweather.core.arrays import Floats

# The covariance between two slices of the points, of which the first few are known.
Kernel = Callable[[slice, slice], Floats]

# So many rows of a kernel are made at once, which then stay in the processor's cache.
BLOCK = 128

# NumPy's Cholesky factorisation works in double precision, and SciPy's Python wrapper keeps other threads waiting.
_INT = ctypes.POINTER(ctypes.c_int)
_SPOTRF = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _INT, ctypes.c_void_p, _INT, _INT)(
    get_cython_function_address("scipy.linalg.cython_lapack", "spotrf")
)


class Process:
    """With K + diag(`noise`) = LLᵀ over the known points. Raises LinAlgError where the precision runs out."""

    def __init__(self, kernel: Kernel, noise: Floats) -> None:
        self.kernel, self.known = kernel, slice(count := len(noise))
        # K is symmetric, so only its upper triangle is made. To LAPACK, which goes by columns, that is the lower one.
        upper = np.empty((count, count), np.float32)
        for rows in _blocks(slice(0, count)):
            upper[rows, rows.start :] = kernel(rows, slice(rows.start, count))
        upper[np.diag_indices(count)] += noise
        size, failed = ctypes.c_int(count), ctypes.c_int()
        _SPOTRF(b"L", size, upper.ctypes.data, size, failed)
        if failed.value:
            raise np.linalg.LinAlgError("a kernel is not positive definite")
        self._root = upper.T

    def whitened(self, target: Floats) -> Floats:
        """L⁻¹ y, for the values y at the known points."""
        return blas.strsv(self._root, target, lower=True)

    def mean(self, target: Floats, points: slice) -> Floats:
        """K_* (LLᵀ)⁻¹ y, where K_* is the kernel between these points and the known ones."""
        weights = blas.strsv(self._root, self.whitened(target), lower=True, trans=True)
        return np.concatenate([self.kernel(rows, self.known) @ weights for rows in _blocks(points)])

    def explained(self, points: slice) -> Floats:
        """What the known points take off each of these points' variance: ‖L⁻¹ k_*‖²."""
        return (blas.strsm(1, self._root, self.kernel(points, self.known).T, lower=True) ** 2).sum(0)


def _blocks(points: slice) -> list[slice]:
    return [slice(first, min(first + BLOCK, points.stop)) for first in range(points.start, points.stop, BLOCK)]
