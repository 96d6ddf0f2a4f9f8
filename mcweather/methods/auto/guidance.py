"""What a background adds to the network's prediction: it knows how the weather differs between far stations."""

from collections.abc import Iterator

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.methods.auto.features import Surroundings
from mcweather.methods.base import TINY
from mcweather.methods.similarity import ratio

# It is used only if it takes this share off the squared error of days that it was not fitted on.
LEAST_GAIN = 0.05
# The days are dealt into so many folds, in blocks of so many.
FOLDS, BLOCK_DAYS = 4, 2
RIDGE = 0.01


def corrections(surroundings: Surroundings, stations: Ints, expected: Floats) -> Iterator[tuple[int, Floats]]:
    """Where it helps, (T,): the regression of y − g on b − g, and on b minus its mean at the neighbours.

    g is `expected` (T, N).
    """
    problem = surroundings.problem
    if (model := problem.background.get(problem.variable.name)) is None or len(problem.sites) < 2:
        return
    weights = surroundings.weights[stations].astype(float)
    means = ratio(weights @ np.nan_to_num(model.T), weights @ np.isfinite(model.T).astype(float))
    fold = (problem.days // BLOCK_DAYS % FOLDS).astype(int)
    for station, around in zip(stations.tolist(), means, strict=True):
        own, network = model[:, station], expected[:, station]
        x = np.array([own - network, own - around])
        if (change := _regression(x[np.isfinite(x).any(1)], problem.values[:, station] - network, fold)) is not None:
            yield station, change


def _regression(x: Floats, residual: Floats, fold: Ints) -> Floats | None:
    """On the rows of x (predictors, T)."""
    known = np.isfinite(x.sum(0) + residual)
    if not len(x) or np.count_nonzero(np.bincount(fold := fold[known])) < FOLDS:
        return None
    x = np.nan_to_num(x - x.compress(known, 1).mean(1, keepdims=True))
    seen, residual = x.compress(known, 1), residual[known] - residual[known].mean()

    def fitted(chosen: Mask | bool) -> Floats:
        gram = (taken := seen * chosen) @ seen.T
        return np.linalg.solve(gram + np.diag(RIDGE * np.diag(gram) + TINY), taken @ residual)

    left = sum(((residual - fitted(fold != at) @ seen) ** 2) @ (fold == at) for at in range(FOLDS))
    return fitted(True) @ x if left < (1 - LEAST_GAIN) * (residual**2).sum() else None
