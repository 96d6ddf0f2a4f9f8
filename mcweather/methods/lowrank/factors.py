"""The GRALS solver (Rao et al. 2015), for the objective of Loucheur, Absil and Journée:

    ½‖P_Ω(M − ABᵀ)‖² + ½ tr(Aᵀ R_time A) + ½ tr(Bᵀ R_space B),   R = λ_L · Laplacian + λ · I

Each step is a descent on one part of it, so it never rises.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from mcweather.core.arrays import Floats, Mask
from mcweather.core.compiled import compiled
from mcweather.methods.lowrank.anomalies import components, network_level

# A factor is improved until its gradient has shrunk by this much, or for this many steps.
REDUCTION, MOST_STEPS = 0.1, 25


def objective(values: Floats, a: Floats, b: Floats, time: sparse.csr_array, space: sparse.csr_array) -> float:
    return float(np.nansum((values - a @ b.T) ** 2) + np.vdot(a, time @ a) + np.vdot(b, space @ b)) / 2


def first_factors(values: Floats, rank: int) -> tuple[Floats, Floats]:
    """The truncated SVD, with the gaps at the network's level, shared evenly between the factors."""
    filled = np.where(np.isfinite(values), values, np.add.outer(*network_level(values)))
    squares, vectors = components(filled)
    scale, directions = np.maximum(squares[:rank], 1e-9) ** 0.25, vectors[:, :rank]
    return filled @ directions / scale, directions * scale


def sweeps(
    values: Floats, time: sparse.csr_array, space: sparse.csr_array, *, rank: int
) -> Iterator[tuple[Floats, Floats]]:
    """A and B after each sweep, without end. `time` and `space` are the two R, positive definite."""
    seen, known = np.isfinite(values), np.where(np.isfinite(values), values, 0)
    instants, stations = _Factor(seen, known, time, ordered=True), _Factor(seen.T, known.T, space, ordered=False)
    a, b = first_factors(values, rank)
    while True:
        a, b = _balance(a, b, time, space)
        a = instants.improve(a, b)
        b = stations.improve(b, a)
        yield a, b


def _balance(a: Floats, b: Floats, time: sparse.csr_array, space: sparse.csr_array) -> tuple[Floats, Floats]:
    """Among all AG and BG⁻ᵀ, which fit equally well, the pair with the least penalty.

    Plain alternation creeps along this valley for many sweeps.
    """
    penalties = np.array([a.T @ (time @ a), b.T @ (space @ b)])
    sizes = np.linalg.eigvalsh(penalties)
    if (sizes[:, 0] <= 1e-10 * sizes[:, -1]).any():
        return a, b  # a component has died out, and the valley has no floor along it
    left, right = np.linalg.cholesky(penalties)
    u, singular, vt = np.linalg.svd(left.T @ right)
    return a @ (right @ vt.T / np.sqrt(singular)), b @ (left @ u / np.sqrt(singular))


class _Factor:
    """The least-squares problem for one factor, given the other, by preconditioned conjugate gradients.

    If the gaps of each row were spread evenly over its columns, the system would fall apart, in the eigenvectors of
    the other factor's Gram matrix, into one chain per component. Those chains are the preconditioner.
    """

    def __init__(self, seen: Mask, known: Floats, penalty: sparse.csr_array, *, ordered: bool) -> None:
        self.known, self.gaps, self.coverage = known, np.argwhere(~seen).copy("C"), seen.mean(1)
        self.penalty = penalty.indptr.astype(np.int64), penalty.indices.astype(np.int64), penalty.data
        self.diagonal, self.link = penalty.diagonal(), 0.0
        if ordered:
            # One link between neighbouring instants stands in for those at every lag.
            rows, columns = penalty.tocoo().coords
            self.link = float((penalty.data * (rows - columns) ** 2).sum() / (2 * len(seen)))
            self.diagonal = penalty.sum(1) - 2 * self.link
            self.diagonal[[0, -1]] += self.link

    def improve(self, factor: Floats, other: Floats) -> Floats:
        eigenvalues, basis = np.linalg.eigh(other.T @ other)
        x, other = factor @ basis, other @ basis
        chains = _factorise(self.coverage, eigenvalues.clip(0), self.diagonal, self.link)
        _descend(x, self.known @ other, (other, eigenvalues, self.gaps, self.penalty), chains, self.link)
        return x @ basis.T


# These loops run along time with all components at once, and over the gaps alone: BLAS and LAPACK can do neither.
_compiled = compiled(fastmath=True, error_model="numpy")


@_compiled
def _descend(x: Floats, target: Floats, system: tuple, pivots: Floats, link: float) -> None:
    residual = target - _multiply(x, system)
    direction = _solve_chains(residual, pivots, link)
    size = first = _dot(residual, direction)
    for _ in range(MOST_STEPS):
        if size <= REDUCTION**2 * first:
            break
        pushed = _multiply(direction, system)
        curvature = _dot(direction, pushed)
        if curvature <= 0:
            break
        _add(x, size / curvature, direction)
        _add(residual, -size / curvature, pushed)
        preconditioned = _solve_chains(residual, pivots, link)
        size, last = _dot(residual, preconditioned), size
        _add(preconditioned, size / last, direction)
        direction = preconditioned


@_compiled
def _dot(left: Floats, right: Floats) -> float:
    return float(np.vdot(left.ravel(), right.ravel()))


@_compiled
def _add(total: Floats, scale: float, term: Floats) -> None:
    flat_total, flat_term = total.ravel(), term.ravel()
    for at in range(len(flat_total)):
        flat_total[at] += scale * flat_term[at]


@_compiled
def _multiply(x: Floats, system: tuple) -> Floats:
    """The Hessian times x: that of a matrix without gaps, less the gaps' part, plus the penalty's."""
    other, eigenvalues, gaps, (starts, columns, weights) = system
    product, rank = np.empty_like(x), x.shape[1]
    for row in range(len(x)):
        for k in range(rank):
            product[row, k] = x[row, k] * eigenvalues[k]
        for at in range(starts[row], starts[row + 1]):
            linked, weight = columns[at], weights[at]
            for k in range(rank):
                product[row, k] += weight * x[linked, k]
    for gap in range(len(gaps)):
        row, column, fitted = gaps[gap, 0], gaps[gap, 1], 0.0
        for k in range(rank):
            fitted += x[row, k] * other[column, k]
        for k in range(rank):
            product[row, k] -= fitted * other[column, k]
    return product


@_compiled
def _factorise(coverage: Floats, eigenvalues: Floats, diagonal: Floats, link: float) -> Floats:
    """The inverse pivots of each component's tridiagonal matrix, after a row of zeros."""
    pivots = np.zeros((len(diagonal) + 1, len(eigenvalues)))
    for row in range(len(diagonal)):
        for k in range(len(eigenvalues)):
            pivots[row + 1, k] = 1 / (coverage[row] * eigenvalues[k] + diagonal[row] - link * link * pivots[row, k])
    return pivots


@_compiled
def _solve_chains(right: Floats, pivots: Floats, link: float) -> Floats:
    rows, rank = right.shape
    solution = np.zeros((rows + 2, rank))
    for row in range(1, rows + 1):
        for k in range(rank):
            solution[row, k] = (right[row - 1, k] - link * solution[row - 1, k]) * pivots[row, k]
    for row in range(rows, 0, -1):
        for k in range(rank):
            solution[row, k] -= link * pivots[row, k] * solution[row + 1, k]
    return solution[1:-1]
