"""The station model's kernel and its linear system, where a fill spends most of its time. All is single precision."""

import ctypes
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import blas

from mcweather.core.arrays import Floats, Ints
from mcweather.core.compiled import compiled

# So many rows of the kernel are made at once, which then stay in the processor's cache.
BLOCK = 128

# NumPy's Cholesky factorisation works in double precision, and SciPy's Python wrapper keeps other threads waiting.
_INT = ctypes.POINTER(ctypes.c_int)
_SPOTRF = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _INT, ctypes.c_void_p, _INT, _INT)(
    get_cython_function_address("scipy.linalg.cython_lapack", "spotrf")
)


@dataclass(frozen=True)
class Points:
    """Instants, with their features u and v. The kernel between two is, with c a function of the lag,

    k(t, t') = (1 + u_t·u_t') (1 + 1 / √(1 + ‖v_t − v_t'‖²)) + c(|t − t'|)
    """

    instants: Ints
    u: Floats
    v: Floats

    def __getitem__(self, rows: Ints | slice) -> "Points":
        return Points(self.instants[rows], self.u[rows], self.v[rows])

    def weights(self, target: Floats, noise: Floats, by_lag: Floats) -> Floats:
        """(K + diag(noise))⁻¹ target. Raises LinAlgError where the precision runs out."""
        count = len(self.instants)
        # K is symmetric, so only its upper triangle is made. To LAPACK, which goes by columns, that is the lower one.
        matrix = np.empty((count, count), np.float32)
        for first in range(0, count, BLOCK):
            rows, columns = slice(first, first + BLOCK), slice(first, None)
            matrix[rows, columns] = self._block(rows, self, columns, by_lag)
        matrix[np.diag_indices(count)] += noise
        size, failed = ctypes.c_int(count), ctypes.c_int()
        _SPOTRF(b"L", size, matrix.ctypes.data, size, failed)
        if failed.value:
            raise np.linalg.LinAlgError("the kernel is not positive definite")
        return blas.strsv(matrix.T, blas.strsv(matrix.T, target, lower=True), lower=True, trans=True)

    def times(self, known: "Points", weights: Floats, by_lag: Floats) -> Floats:
        """K_* weights, where K_* is the kernel between these points and the `known` ones."""
        blocks = (slice(first, first + BLOCK) for first in range(0, len(self.instants), BLOCK))
        return np.concatenate([self._block(rows, known, slice(None), by_lag) @ weights for rows in blocks])

    def _block(self, rows: slice, other: "Points", columns: slice, by_lag: Floats) -> Floats:
        block, inner = self.u[rows] @ other.u[columns].T, self.v[rows] @ other.v[columns].T
        lengths = self._lengths[rows], other._lengths[columns]
        _combine(block, inner, *lengths, self.instants[rows], other.instants[columns], by_lag)
        return block

    @cached_property
    def _lengths(self) -> Floats:
        return np.einsum("ij,ij->i", self.v, self.v)


@compiled(fastmath=True, error_model="numpy")
def _combine(
    linear: Floats, inner: Floats, lengths: Floats, others: Floats, rows: Ints, columns: Ints, by_lag: Floats
) -> None:
    """Turn u·u' into k, given v·v' and both sides' ‖v‖²."""
    one, two = np.float32(1), np.float32(2)
    for row in range(len(rows)):
        for column in range(len(columns)):
            reach = one + lengths[row] + others[column] - two * inner[row, column]
            linear[row, column] = (one + linear[row, column]) * (one + one / np.sqrt(max(reach, one)))
        for column in range(len(columns)):
            linear[row, column] += by_lag[np.uint64(abs(rows[row] - columns[column]))]
