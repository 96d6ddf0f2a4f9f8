"""The GRALS solver (Rao et al. 2015), for the objective of Loucheur, Absil and Journée:

    ½‖P_Ω(M − ABᵀ)‖² + ½ tr(Aᵀ R_time A) + ½ tr(Bᵀ R_space B),   R = λ_L · Laplacian + λ · I

Each step minimises it over one part, so it never rises.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from mcweather.arrays import Floats
from mcweather.methods.anomalies import network_level


def objective(values: Floats, a: Floats, b: Floats, time: sparse.csr_array, space: sparse.csr_array) -> float:
    return float(np.nansum((values - a @ b.T) ** 2) + np.vdot(a, time @ a) + np.vdot(b, space @ b)) / 2


def first_factors(filled: Floats, rank: int) -> tuple[Floats, Floats]:
    """The truncated SVD, shared evenly between the factors."""
    power, directions = np.linalg.eigh(filled.T @ filled)
    scale, directions = np.maximum(power[::-1][:rank], 1e-9) ** 0.25, directions[:, ::-1][:, :rank]
    return filled @ directions / scale, directions * scale


def sweeps(
    values: Floats, time: sparse.csr_array, space: sparse.csr_array, *, rank: int
) -> Iterator[tuple[Floats, Floats]]:
    """A and B after each sweep, without end. `time` and `space` are the two R, positive definite."""
    seen, known = np.isfinite(values), np.nan_to_num(values)
    a, b = first_factors(np.where(seen, values, np.add.outer(*network_level(values))), rank)
    while True:
        a, b = _balance(a, b, time, space)
        a = _solve_instants(seen, known @ b, b, time)
        a, b = _balance(a, b, time, space)
        b = _solve_stations(seen, known.T @ a, a, b, space)
        yield a, b


def _balance(a: Floats, b: Floats, time: sparse.csr_array, space: sparse.csr_array) -> tuple[Floats, Floats]:
    """Among all AG and BG⁻ᵀ, which fit equally well, the pair with the least penalty.

    Plain alternation creeps along this valley for hundreds of sweeps.
    """
    penalties = np.array([a.T @ (time @ a), b.T @ (space @ b)])
    sizes = np.linalg.eigvalsh(penalties)
    if (sizes[:, 0] <= 1e-10 * sizes[:, -1]).any():
        return a, b  # a component has died out, and the valley has no floor along it
    left, right = np.linalg.cholesky(penalties)
    u, strength, vt = np.linalg.svd(left.T @ right)
    return a @ (right @ vt.T / np.sqrt(strength)), b @ (left @ u / np.sqrt(strength))


def _solve_instants(seen: Floats, target: Floats, b: Floats, time: sparse.csr_array) -> Floats:
    """Ordered by time, the system for A is banded: one Cholesky factorisation solves it exactly."""
    steps, rank = target.shape
    reach = int(sparse.dia_array(time).offsets.max(initial=0))
    # In LAPACK's lower band storage, entry (k, d) of a station's block is b[k] · b[k + d].
    shifted = np.lib.stride_tricks.sliding_window_view(np.pad(b, ((0, 0), (0, rank))), rank + 1, axis=1)[:, :rank]
    band = (seen @ (b[:, :, None] * shifted).reshape(len(b), -1)).reshape(steps, rank, rank + 1)
    if reach > 1:
        band = np.pad(band, ((0, 0), (0, 0), (0, (reach - 1) * rank)))
    for lag in range(reach + 1):
        band[: steps - lag, :, lag * rank] += time.diagonal(lag)[:, None]
    solution = linalg.solveh_banded(
        band.reshape(steps * rank, -1).T, target.ravel(), lower=True, overwrite_ab=True, check_finite=False
    )
    return solution.reshape(steps, rank)


def _solve_stations(seen: Floats, target: Floats, a: Floats, b: Floats, space: sparse.csr_array) -> Floats:
    """Conjugate gradients from the present B, preconditioned by each station's own block."""
    stations, rank = b.shape
    blocks = np.tile(a.T @ a, (stations, 1, 1))
    for block, present in zip(blocks, seen.T, strict=True):
        absent = a[~present]
        block -= absent.T @ absent
    inverses = np.linalg.inv(blocks + space.diagonal()[:, None, None] * np.eye(rank))

    def system(x: Floats) -> Floats:
        return (blocks @ x.reshape(stations, rank, 1)).ravel() + (space @ x.reshape(stations, rank)).ravel()

    def precondition(x: Floats) -> Floats:
        return (inverses @ x.reshape(stations, rank, 1)).ravel()

    system_operator, preconditioner = (LinearOperator((b.size, b.size), f, dtype=float) for f in (system, precondition))
    solution, _ = cg(system_operator, target.ravel(), b.ravel(), rtol=1e-7, maxiter=100, M=preconditioner)
    return solution.reshape(stations, rank)
