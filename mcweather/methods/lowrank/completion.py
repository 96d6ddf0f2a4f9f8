"""What PCA, SoftImpute and RTRMC share: anomalies of unit size, their components, and a penalty on rough matrices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from mcweather.core.arrays import Floats, Mask
from mcweather.methods.base import Estimate, MethodOptions, Problem
from mcweather.methods.graphs import lag_graph, neighbour_graph
from mcweather.methods.linear import interpolate
from mcweather.methods.lowrank.anomalies import network_level


def complete_anomalies(problem: Problem, solve: Callable[[Floats, Mask], Floats]) -> Estimate:
    """Remove each instant's mean and each station's offset, and let `solve(anomalies, observed)` complete the rest.

    The anomalies have unit mean square, and are zero where not observed, so that no option depends on the units.
    A low-rank model says nothing of an instant without observations: that is interpolated in time.
    """
    values, observed = problem.values.astype(float), problem.observed
    centre = np.add.outer(*network_level(values))
    anomalies = np.where(observed, values - centre, 0)
    scale = np.sqrt(np.mean(anomalies[observed] ** 2))
    if scale > 1e-9 * np.abs(centre).max():
        centre += scale * solve(anomalies / scale, observed)
    completed = np.where(observed, values, centre)
    completed[~observed.any(1)] = np.nan
    return Estimate(interpolate(completed))


def components(matrix: Floats) -> tuple[Floats, Floats]:
    """Squared singular values, largest first, and right singular vectors. Quicker than an SVD of a tall matrix."""
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    return np.maximum(squares[::-1], 0), vectors[:, ::-1]


def supported_rank(rank: int, observed: Mask) -> int:
    """At most a third of the stations that report at a usual instant: more would fit them well, and predict badly."""
    reporting = observed.sum(1)
    return max(1, min(rank, int(np.median(reporting[reporting > 0])) // 3))


class GraphOptions(MethodOptions):
    """The weights of the two graphs, which are off by default, and how they are built."""

    lambda_time: float = Field(default=0, ge=0)
    lambda_space: float = Field(default=0, ge=0)
    neighbours: int = Field(default=4, ge=1)
    weighted: bool = True
    altitude_limit: float | None = Field(default=None, gt=0)
    lags: tuple[PositiveInt, ...] = Field(default=(1,), min_length=1)


@dataclass(frozen=True)
class Roughness:
    """The penalty ½ (tr ZᵀTZ + tr ZSZᵀ) on a completed matrix Z, where T and S are the weighted Laplacians."""

    time: sparse.csr_array
    space: sparse.csr_array

    @classmethod
    def of(cls, problem: Problem, options: GraphOptions) -> "Roughness":
        space = neighbour_graph(
            problem.sites,
            neighbours=options.neighbours,
            weighted=options.weighted,
            altitude_limit=options.altitude_limit,
        )
        # Links of mean weight 1 make the penalty independent of the network's size in kilometres.
        space = space * (options.lambda_space / space.data.mean() if space.nnz else 0)
        time = lag_graph(len(problem.times), lags=options.lags) * options.lambda_time
        return cls(_laplacian(time), _laplacian(space))

    def gradient(self, matrix: Floats) -> Floats | float:
        return (self.time @ matrix if self.time.nnz else 0) + (matrix @ self.space if self.space.nnz else 0)

    @property
    def curvature(self) -> float:
        """A bound on the largest eigenvalue: twice the largest degree of each graph."""
        return float(2 * (self.time.diagonal().max() + self.space.diagonal().max()))


def _laplacian(graph: sparse.csr_array) -> sparse.csr_array:
    matrix = sparse.csr_array(laplacian(graph))
    matrix.eliminate_zeros()
    return matrix
