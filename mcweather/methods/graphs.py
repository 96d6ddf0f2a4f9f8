"""The graph between stations, and the graph between instants."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mcweather.core.sites import Sites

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
