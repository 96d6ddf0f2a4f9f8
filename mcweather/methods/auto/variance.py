"""How much more uncertain than usual each instant is at each station."""

import numpy as np
from numpy.typing import NDArray

from mcweather.core.arrays import Floats, Ints
from mcweather.core.runs import steps_to_observations
from mcweather.methods.auto.features import around
from mcweather.methods.base import Problem

MEMORY_HOURS = 1.5
# One wild value should not mark a whole hour as restless.
LARGEST_SQUARE = 16
MOST_FROM_ABSENCES = 5


class Spread:
    """Built from the surprises: each observation minus what the rest of the network predicted for it."""

    def __init__(self, problem: Problem, values: Floats, surprises: Floats, precision: Floats) -> None:
        self.problem, self.memory = problem, MEMORY_HOURS * 60 / problem.step_minutes
        squares = np.nan_to_num(surprises).astype(np.float32) ** 2
        usual = squares.sum(0) / problem.observed.sum(0) + 1e-12
        self.squares = np.minimum(squares / usual, LARGEST_SQUARE)
        self.hour = (24 * problem.days).astype(int) % 24
        self.network = self._smoothed(self.squares.sum(1), problem.observed.sum(1), 1.0, 2)
        self.network /= self._by_hour(self.squares.sum(1), problem.observed.sum(1))
        root = np.sqrt(np.diag(precision))
        self.reliance = (precision / np.outer(root, root)) ** 2 - np.eye(len(root))
        self.silence = self._silence(values)

    def variance(self, station: int, rows: Ints, usual: Floats) -> Floats:
        """`usual`, widened by the hour, restless weather, absent neighbours and a short record."""
        observed, squares = self.problem.observed, self.squares[:, station]
        seen = observed[:, station]
        unrest = self._smoothed(squares, seen, self._by_hour(squares, seen) * self.network**0.7, 1)
        absences = 1 / np.maximum(1 - ~observed[rows] @ self.reliance[station], 1 / MOST_FROM_ABSENCES)
        novelty = 1 + 3 / (1 + seen.sum() / self.problem.steps_per_day)
        return usual * unrest[rows] * absences * novelty + self.silence[rows]

    def _smoothed(self, total: Floats, count: NDArray, prior: Floats | float, worth: float) -> Floats:
        return (around(total * 1.0, self.memory).clip(0) + worth * prior) / (around(count * 1.0, self.memory) + worth)

    def _by_hour(self, total: Floats, count: NDArray) -> Floats:
        worth = 8 * self.problem.steps_per_day / 24
        return ((np.bincount(self.hour, total, 24) + worth) / (np.bincount(self.hour, count, 24) + worth))[self.hour]

    def _silence(self, values: Floats) -> Floats:
        """Where nothing reports, the weather itself is unknown: a random walk between the reports around."""
        reporting = self.problem.reporting
        rows = np.flatnonzero(reporting)
        rate = np.mean(np.diff(values[rows].mean(1)) ** 2 / np.diff(rows))
        before, after = steps_to_observations(reporting)
        return rate * ~reporting / (1 / np.maximum(before, 1) + 1 / np.maximum(after, 1))
