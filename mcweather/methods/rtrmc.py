"""RTRMC (Boumal and Absil, 2015), optionally with graph regularisation. With Z = WUᵀ and UᵀU = I,

    minimise ½‖P_Ω(M − Z)‖² + ½ λ²‖P_Ω̄(Z)‖² + ½ λ_time tr ZᵀL_time Z + ½ λ_space tr Z L_space Zᵀ

by a trust region over the span of U (stations × rank), with W solved exactly for each U.
The graphs act on Z, not on the factors, so that the cost depends on the span alone.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

from mcweather.core.arrays import Floats, Mask
from mcweather.methods.base import Estimate, Problem
from mcweather.methods.graphs import GraphOptions, GraphPenalty, graph_penalty
from mcweather.methods.lowrank.anomalies import complete_anomalies, components, supported_rank
from mcweather.methods.lowrank.grassmann import minimise


class Options(GraphOptions):
    rank: int = Field(default=10, ge=1)
    # λ: how strongly an unobserved anomaly is drawn to zero, where an observation draws with strength 1.
    regularisation: float = Field(default=0.3, ge=1e-6)
    iterations: int = Field(default=50, ge=1)
    tolerance: float = Field(default=1e-3, ge=0)


PRESETS = {"graph": {"lambda_time": 0.5, "lambda_space": 0.01}}
SEARCH = {
    "rank": tuple(range(2, 21)),
    "regularisation": (0.1, 0.2, 0.3, 0.45),
    "lambda_time": (0, 0.1, 0.5, 2),
    "lambda_space": (0, 0.003, 0.01, 0.03),
}


def estimate(problem: Problem, options: Options) -> Estimate:
    return complete_anomalies(problem, partial(solve, penalty=graph_penalty(problem, options), options=options))


def solve(values: Floats, observed: Mask, penalty: GraphPenalty, options: Options) -> Floats:
    """A minimiser Z, for `values` that are zero where not `observed`."""
    objective = Objective(values, np.where(observed, 1, options.regularisation**2), penalty)
    start = components(values)[1][:, : supported_rank(options.rank, observed)]
    fit = minimise(partial(Fit, objective), start, iterations=options.iterations, tolerance=options.tolerance)
    return fit.scores @ fit.basis.T


@dataclass(frozen=True)
class Objective:
    """The cost as a quadratic in Z: ½⟨Z, QZ⟩ − ⟨Z, values⟩ + ½‖values‖²."""

    values: Floats
    weights: Floats
    penalty: GraphPenalty

    def curve(self, matrix: Floats) -> Floats:
        """Q applied to `matrix`."""
        return self.weights * matrix + self.penalty.gradient(matrix)


class Fit:
    """The best W for one U, with the derivatives of the cost on the Grassmannian."""

    def __init__(self, objective: Objective, basis: Floats) -> None:
        self.objective, self.basis = objective, basis
        self._factor = cholesky_banded(self._bands(), lower=True, check_finite=False)
        self.scores = self._solve(objective.values @ basis)
        completed = self.scores @ basis.T
        self._residual = objective.curve(completed) - objective.values
        # Rounding must not take an exact fit below zero.
        self.cost = max(float(np.vdot(objective.values, objective.values - completed)) / 2, 0)
        self.gradient = self._tangent(self._residual.T @ self.scores)

    def hessian(self, direction: Floats) -> Floats:
        turned = self.objective.curve(self.scores @ direction.T)
        scores = -self._solve(turned @ self.basis + self._residual @ direction)
        residual = turned + self.objective.curve(scores @ self.basis.T)
        return self._tangent(residual.T @ self.scores + self._residual.T @ scores)

    @cached_property
    def scaling(self) -> Floats:
        """(WᵀW)^-½, the paper's preconditioner."""
        squares, vectors = components(self.scores)
        return (vectors / np.sqrt(squares + 1e-10 * squares[0])) @ vectors.T

    def _tangent(self, matrix: Floats) -> Floats:
        return matrix - self.basis @ (self.basis.T @ matrix)

    def _solve(self, right: Floats) -> Floats:
        return cho_solve_banded((self._factor, True), right.ravel(), check_finite=False).reshape(right.shape)

    def _bands(self) -> Floats:
        """The lower bands of the normal equations for W: a block per instant, linked by the temporal graph."""
        basis, penalty = self.basis, self.objective.penalty
        rank, links = basis.shape[1], sparse.tril(penalty.time).tocoo()
        lags = links.row - links.col
        bands = np.zeros((max(rank, rank * lags.max(initial=0) + 1), len(self.objective.values), rank))
        spatial = basis.T @ (penalty.space @ basis)
        for band in range(rank):
            products = basis[:, band:] * basis[:, : rank - band]
            bands[band, :, : rank - band] = self.objective.weights @ products + np.diagonal(spatial, band)
        bands[lags * rank, links.col] += links.data[:, None]
        return bands.reshape(len(bands), -1)
