"""The variance of an estimate's error, before the filling calibrates it on holdouts.

    variance = kriging variance · volatility · absences · short record + silence

Volatility comes from z²: each squared leave-one-out residual over its station's mean square. Every mean of z² is
drawn towards a prior, as (Σ z² + pseudo-count · prior) / (count + pseudo-count).
"""

import numpy as np
from numpy.typing import NDArray

from mcweather.core.arrays import Floats, Ints
from mcweather.core.runs import steps_to_observations
from mcweather.methods.base import TINY_VARIANCE, Problem
from mcweather.methods.covariates import smoothed

# How long a restless spell lasts, and the largest z² that counts: one wild value should not mark a whole hour.
MEMORY_HOURS, LARGEST_SQUARE = 1.5, 16
# Pseudo-counts: in stations for the network's volatility and for one station's, and in days for an hour of the day.
NETWORK_PSEUDO_COUNT, STATION_PSEUDO_COUNT, HOURLY_PSEUDO_DAYS = 2, 1, 8
# Under 1, as a station shares only part of the network's volatility.
NETWORK_POWER = 0.7
# The largest factor for absent neighbours. A record of a few days has seen too little weather to know its error.
MOST_FROM_ABSENCES, SHORT_RECORD_DAYS = 5, 3


class ErrorVariance:
    """From the completed `values` (T, N), the leave-one-out residuals (T, N) and the stations' precision P (N, N)."""

    def __init__(self, problem: Problem, values: Floats, loo_residuals: Floats, precision: Floats) -> None:
        self.problem, self.memory = problem, MEMORY_HOURS * problem.steps_per_hour
        squares = np.nan_to_num(loo_residuals).astype(np.float32, order="F") ** 2
        self.squares = np.minimum(squares / (squares.sum(0) / problem.observed.sum(0) + TINY_VARIANCE), LARGEST_SQUARE)
        self.hour = (24 * problem.days).astype(int) % 24
        pooled = self.squares.sum(1), problem.observed.sum(1)
        network = self._local_mean(*pooled, 1.0, NETWORK_PSEUDO_COUNT) / self._hourly_mean(*pooled)
        self.network = network**NETWORK_POWER
        root = np.sqrt(np.diag(precision))
        self.reliance = (precision / np.outer(root, root)) ** 2 - np.eye(len(root))
        self.silence = self._silence(values)

    def at(self, station: int, rows: Ints, kriging_variance: Floats) -> Floats:
        """The variance in `rows` at station i, whose factors are

        volatility   = the local mean of z², with the prior: its mean at that hour · the network's^NETWORK_POWER
        absences     = 1 / (1 − Σ_j P_ij² / (P_ii P_jj)), over the stations j that are out too
        short record = 1 + SHORT_RECORD_DAYS / (1 + days observed)
        """
        squares, seen = self.squares[:, station], self.problem.observed[:, station].copy()
        prior = self._hourly_mean(squares, seen) * self.network
        volatility = self._local_mean(squares, seen, prior, STATION_PSEUDO_COUNT)
        absences = 1 / np.maximum(1 - ~self.problem.observed[rows] @ self.reliance[station], 1 / MOST_FROM_ABSENCES)
        short_record = 1 + SHORT_RECORD_DAYS / (1 + seen.sum() / self.problem.steps_per_day)
        return kriging_variance * volatility[rows] * absences * short_record + self.silence[rows]

    def _local_mean(self, total: Floats, count: NDArray, prior: Floats | float, pseudo_count: float) -> Floats:
        """(T,): the mean of z² within MEMORY_HOURS or so of each instant."""
        total, count = (smoothed(series * 1.0, self.memory) for series in (total, count))
        return (total.clip(0) + pseudo_count * prior) / (count + pseudo_count)

    def _hourly_mean(self, total: Floats, count: NDArray) -> Floats:
        """(T,): the mean of z² at each instant's hour of the day, with the prior 1."""
        pseudo_count = HOURLY_PSEUDO_DAYS * self.problem.steps_per_day / 24
        total, count = (np.bincount(self.hour, series, 24) + pseudo_count for series in (total, count))
        return (total / count)[self.hour]

    def _silence(self, values: Floats) -> Floats:
        """(T,): where nothing reports, the weather itself is unknown, and is taken for a Brownian bridge.

        Its variance is rate · ab / (a + b), at a steps after one report and b before the next.
        """
        reporting = self.problem.reporting
        rate = np.mean(np.diff(values[reporting].mean(1)) ** 2 / np.diff(np.flatnonzero(reporting)))
        before, after = steps_to_observations(reporting)
        return rate * ~reporting / (1 / np.maximum(before, 1) + 1 / np.maximum(after, 1))
