"""The graph between stations, the graph between instants, and the penalty on what is rough over them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from mcweather.core.arrays import Floats
from mcweather.core.sites import Sites
from mcweather.methods.base import MethodOptions, Problem

SHORTEST_KM = 0.05
# How far down the list of nearest stations to look for a link within the altitude limit.
CANDIDATES = 64


def neighbour_graph(
    sites: Sites, *, neighbours: int = 4, weighted: bool = True, altitude_limit: float | None = None
) -> sparse.csr_array:
    """Link each station to its `neighbours` nearest, weighted 1/km if `weighted`, else 1.

    No link spans more than `altitude_limit` metres: the next nearest takes its place. The result is symmetric.
    """
    km, other = sites.nearest(neighbours if altitude_limit is None else max(neighbours, CANDIDATES))
    allowed = other >= 0
    if altitude_limit is not None:
        allowed &= ~(np.abs(sites.altitude[:, None] - sites.altitude[other]) > altitude_limit)
    chosen = allowed & (allowed.cumsum(1) <= neighbours)
    weights = 1 / np.maximum(km[chosen], SHORTEST_KM) if weighted else np.ones(chosen.sum())
    graph = sparse.csr_array((weights, (np.nonzero(chosen)[0], other[chosen])), shape=(len(sites), len(sites)))
    return sparse.csr_array(graph.maximum(graph.T))


def lag_graph(steps: int, *, lags: Sequence[int] = (1,), decay: bool = True) -> sparse.csr_array:
    """Link each instant to those `lags` steps away, weighted 1/lag if `decay`, else 1."""
    graph = sparse.csr_array((steps, steps))
    for lag in {lag for lag in lags if lag < steps}:
        graph += sparse.eye_array(steps, k=lag) * (1 / lag if decay else 1)
    return sparse.csr_array(graph + graph.T)


class GraphOptions(MethodOptions):
    """The weights of the two graphs, which are off by default, and how they are built."""

    lambda_time: float = Field(default=0, ge=0)
    lambda_space: float = Field(default=0, ge=0)
    neighbours: int = Field(default=4, ge=1, le=1000)
    weighted: bool = True
    altitude_limit: float | None = Field(default=None, ge=0)
    lags: tuple[PositiveInt, ...] = (1,)
    lag_decay: bool = True


class GraphPenalty(NamedTuple):
    """½ (tr ZᵀTZ + tr ZSZᵀ) for a matrix Z (instants, stations), with T = λ_time L_time and S = λ_space L_space."""

    time: sparse.csr_array
    space: sparse.csr_array

    def gradient(self, matrix: Floats) -> Floats | float:
        return (self.time @ matrix if self.time.nnz else 0) + (matrix @ self.space if self.space.nnz else 0)


def graph_penalty(problem: Problem, options: GraphOptions, *, unit_links: bool = True) -> GraphPenalty:
    """With `unit_links` the stations' links have mean weight 1, whatever the network's size in kilometres."""
    time = lag_graph(len(problem.times), lags=options.lags, decay=options.lag_decay)
    space = neighbour_graph(
        problem.sites, neighbours=options.neighbours, weighted=options.weighted, altitude_limit=options.altitude_limit
    )
    if unit_links and space.nnz:
        space = space / space.data.mean()
    return GraphPenalty(_laplacian(options.lambda_time * time), _laplacian(options.lambda_space * space))


def _laplacian(graph: sparse.csr_array) -> sparse.csr_array:
    matrix = sparse.csr_array(laplacian(graph))
    matrix.eliminate_zeros()
    return matrix
