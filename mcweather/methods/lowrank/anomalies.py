"""Split a matrix into what all stations share and the anomalies that are left, and find their components."""

from collections.abc import Callable

import numpy as np

from mcweather.core.arrays import Floats, Mask
from mcweather.methods.base import Estimate, Problem
from mcweather.methods.linear import interpolate


def network_level(values: Floats) -> tuple[Floats, Floats]:
    """Each instant's network mean and each station's offset from it, fitted together by least squares.

    Fitted together, the mean does not jump when a cold station drops out. Empty instants are interpolated.
    """
    seen = np.isfinite(values)
    known, reporting = np.where(seen, values, 0), np.count_nonzero(seen, axis=1)
    weight = 1 / np.sqrt(np.maximum(reporting, 1))
    share, total = seen * weight[:, None], known.sum(1, float) * weight
    # With the means eliminated, the offsets solve a small system; the ridge pins their free constant.
    system = np.diag(np.count_nonzero(seen, axis=0) + 1e-6) - share.T @ share
    offset = np.linalg.solve(system, known.sum(0, float) - total @ share)
    return interpolate(np.where(reporting > 0, (total - share @ offset) * weight, np.nan)), offset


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
