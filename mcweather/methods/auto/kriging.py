"""Carry a station's residual into its gaps, with the memory that its own history shows."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import nnls

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.methods.base import TINY, TINY_VARIANCE

# The observations used on each side of a gap, counted from its edge.
SUPPORT = np.array([0, 1, 2, 3, 5, 8, 13, 21, 34, 55])
# The variogram is measured at this many lags up to the longest, and no further than this share of the record.
LAGS, LONGEST_LAG_HOURS, LONGEST_LAG_SHARE = 14, 48, 1 / 3
# The ranges in steps of the smooth processes, such as a sensor's inertia, and the number of rough ones.
SMOOTH_RANGES, ROUGH_PROCESSES = (0.7, 2), 5
# The prior pseudo-count of the network's variogram against a station's own, in hours of pairs.
PSEUDO_HOURS = 24
# The lag that stands for the sill, the share of the variance that keeps the kriging solvable, and the solver's limit.
ENDLESS, JITTER, MAX_ITERATIONS = 1e9, 1e-4, 500


def _shapes(lags: Floats, steps_per_hour: float) -> Floats:
    """Correlations ρ_k(h), (lags, processes): white noise, Matérn 3/2 (1 + h/r) e^(−h/r), and exponential e^(−h/r)."""
    lag = np.abs(lags)[:, None]
    smooth = lag / np.array(SMOOTH_RANGES)
    rough = lag / np.geomspace(1, LONGEST_LAG_HOURS * steps_per_hour, ROUGH_PROCESSES)
    return np.column_stack([lag == 0, (1 + smooth) * np.exp(-smooth), np.exp(-rough)])


@lru_cache(maxsize=2)
def _shapes_by_lag(steps: int, steps_per_hour: float) -> Floats:
    return _shapes(np.arange(steps, dtype=float), steps_per_hour)


def autocovariances(residuals: Floats, steps_per_hour: float) -> Floats:
    """Each column's covariance at every lag, (columns, T), from `residuals` r (T, columns).

        γ(h) = ½ mean (r_{t+h} − r_t)²,   c(h) = Σ_k a_k ρ_k(h)

    Each column's variogram γ is drawn towards the pooled one. The a_k ≥ 0 minimise the relative error
    Σ_h (pairs(h) / h) ((c(0) − c(h)) / γ(h) − 1)², whose last term is the sill, mean r².
    """
    longest = max(min(LONGEST_LAG_HOURS * steps_per_hour, LONGEST_LAG_SHARE * len(residuals)), 1)
    lags = np.unique(np.geomspace(1, longest, LAGS).round().astype(int))
    squares, pairs = np.empty((2, len(lags) + 1, residuals.shape[1]))
    seen, known = np.isfinite(residuals), np.nan_to_num(residuals).astype(np.float32)
    for at, lag in enumerate(lags):
        both = seen[lag:] & seen[:-lag]
        change = (known[lag:] - known[:-lag]) * both
        squares[at], pairs[at] = np.einsum("tc,tc->c", change, change) / 2, both.sum(0)
    squares[-1], pairs[-1] = (known**2).sum(0), seen.sum(0)
    pooled = (squares.sum(1) + TINY_VARIANCE) / np.maximum(pairs.sum(1), 1)
    pseudo_count = PSEUDO_HOURS * steps_per_hour * pairs.mean(1) / len(residuals) + TINY
    variograms = (squares + (pseudo_count * pooled)[:, None]) / (pairs + pseudo_count[:, None])
    design = _shapes(np.zeros(1), steps_per_hour) - _shapes(np.r_[lags, ENDLESS], steps_per_hour)
    # Short lags have the most independent pairs, and decide the most.
    trust = np.sqrt(pairs.sum(1) / np.r_[lags, longest])
    weights = [nnls(design * (trust / gamma)[:, None], trust, maxiter=MAX_ITERATIONS)[0] for gamma in variograms.T]
    by_lag = np.array(weights) @ _shapes_by_lag(len(residuals), steps_per_hour).T
    by_lag[:, 0] += JITTER * by_lag[:, 0] + TINY_VARIANCE
    return by_lag


@dataclass(frozen=True)
class Bridge:
    """For each wanted row of one station: the rows that inform it, their weights, and the variance left."""

    support: Ints  # (rows, 2 · len(SUPPORT))
    weights: Floats  # λ, shaped alike
    variance: Floats  # (rows,)

    @classmethod
    def of(cls, observed: Mask, rows: Ints, covariance: Floats) -> Bridge:
        """Simple kriging with the `covariance` c (T,) by lag: λ = C⁻¹ c_t, and the variance is c(0) − λ·c_t.

        C is the covariance among the support, and c_t that between the support and the row t. See Cressie,
        "Statistics for Spatial Data" (1993), chapter 3.
        """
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
        return cls(support, weights, (covariance[0] - (weights * link).sum(1)).clip(0))

    def carry(self, residual: Floats) -> Floats:
        """Σ_k λ_tk r_k for each row t, from the `residual` r (T,)."""
        return (self.weights * residual[self.support]).sum(1)
