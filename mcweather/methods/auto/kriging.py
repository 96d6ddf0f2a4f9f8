"""Carry a station's miss into its gaps, with the memory that its own history shows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from mcweather.core.arrays import Floats, Ints, Mask

# The observations used on each side of a gap, counted from its edge.
SUPPORT = np.array([0, 1, 2, 3, 5, 8, 13, 21, 34, 55])
LONGEST_LAG_HOURS = 48


def _shapes(lags: Floats, steps_per_hour: float) -> Floats:
    """Correlations by lag, a column each: white noise, two smooth processes, and rough ones of growing memory."""
    lag = np.abs(lags)[:, None]
    smooth = lag / np.array([0.7, 2])
    rough = lag / np.geomspace(1, LONGEST_LAG_HOURS * steps_per_hour, 5)
    return np.column_stack([lag == 0, (1 + smooth) * np.exp(-smooth), np.exp(-rough)])


def autocovariances(misses: Floats, steps_per_hour: float) -> Floats:
    """Each column's covariance at every lag, fitted to its variogram; a column with few pairs borrows the others'."""
    longest = max(min(LONGEST_LAG_HOURS * steps_per_hour, len(misses) / 3), 1)
    lags = np.unique(np.geomspace(1, longest, 14).round().astype(int))
    squares, pairs = np.empty((2, len(lags) + 1, misses.shape[1]))
    seen, known = np.isfinite(misses), np.nan_to_num(misses).astype(np.float32)
    for at, lag in enumerate(lags):
        both = seen[lag:] & seen[:-lag]
        change = (known[lag:] - known[:-lag]) * both
        squares[at], pairs[at] = np.einsum("tc,tc->c", change, change) / 2, both.sum(0)
    squares[-1], pairs[-1] = (known**2).sum(0), seen.sum(0)
    pooled = (squares.sum(1) + 1e-12) / np.maximum(pairs.sum(1), 1)
    doubt = 24 * steps_per_hour * pairs.mean(1) / len(misses) + 1e-9
    variograms = (squares + (doubt * pooled)[:, None]) / (pairs + doubt[:, None])
    design = _shapes(np.zeros(1), steps_per_hour) - _shapes(np.r_[lags, 1e9], steps_per_hour)
    # Short lags have the most independent pairs, and decide the most.
    trust = np.sqrt(pairs.sum(1) / np.r_[lags, longest])
    weights = [nnls(design * (trust / variogram)[:, None], trust, maxiter=500)[0] for variogram in variograms.T]
    table = np.array(weights) @ _shapes(np.arange(len(misses), dtype=float), steps_per_hour).T
    table[:, 0] += 1e-4 * table[:, 0] + 1e-12
    return table


@dataclass(frozen=True)
class Bridge:
    """For each wanted row of one station: the rows that inform it, their weights, and the variance left."""

    support: Ints
    weights: Floats
    variance: Floats

    @classmethod
    def of(cls, observed: Mask, rows: Ints, covariance: Floats) -> "Bridge":
        """Simple kriging of a miss with the `covariance` by lag."""
        known = np.flatnonzero(observed)
        following, gap = np.unique(np.searchsorted(known, rows), return_inverse=True)
        position = following[:, None] + np.r_[-1 - SUPPORT, SUPPORT]
        exists = (position >= 0) & (position < len(known))
        support = known[position.clip(0, len(known) - 1)]
        among = covariance[np.abs(support[:, :, None] - support[:, None])] * (exists[:, :, None] & exists[:, None])
        inverse = np.linalg.inv(among + np.eye(support.shape[1]) * ~exists[:, None])
        support = support[gap]
        link = covariance[np.abs(support - rows[:, None])] * exists[gap]
        weights = np.einsum("rij,rj->ri", inverse[gap], link)
        variance = (covariance[0] - (weights * link).sum(1)).clip(0)
        return cls(support, weights, variance)

    def carry(self, miss: Floats) -> Floats:
        return (self.weights * miss[self.support]).sum(1)
