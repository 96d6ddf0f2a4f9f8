"""The graph between instants."""

from collections.abc import Sequence

from scipy import sparse


def lag_graph(steps: int, *, lags: Sequence[int] = (1,), decay: bool = True) -> sparse.csr_array:
    """Link each instant to those `lags` steps away, weighted 1/lag if `decay`, else 1."""
    graph = sparse.csr_array((steps, steps))
    for lag in {lag for lag in lags if lag < steps}:
        graph += sparse.eye_array(steps, k=lag) * (1 / lag if decay else 1)
    return sparse.csr_array(graph + graph.T)
