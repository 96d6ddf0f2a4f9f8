"""A Gaussian process per station, for what is not linear: cold pools, sun on one screen, shelter from one side.

    k(t, t') = (linear(t, t') + 1) · (1 + radial(t, t')) + drift(t − t') + memory(t − t') + noise(t)

The linear kernel is a regression on the neighbours; times the radial one, its coefficients follow the weather.
The constants are shared by all networks and variables. They were fitted by gradient descent on holdouts of
temperature, humidity and wind speed, pooled over five networks.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from mcweather.core.arrays import Floats, Ints
from mcweather.core.compiled import compiled
from mcweather.methods.auto.features import Features, Surroundings, around
from mcweather.methods.base import Problem


@dataclass(frozen=True)
class Scales:
    """The weight of each group of features in one kernel, and the powers that share it out among neighbours."""

    groups: dict[str, float | tuple[float, ...]]
    likeness: float
    leverage: float

    def apply(self, features: Features) -> Floats:
        share = features.likeness**self.likeness * (features.leverage + 0.15) ** self.leverage
        share /= np.linalg.norm(share)
        columns = [values * self.groups[name] for name, values in features.own.items()]
        columns += [values * (share * self.groups[name]) for name, values in features.by_neighbour.items()]
        return np.hstack(columns, dtype=np.float32, casting="same_kind")


LINEAR = Scales(
    {
        "departure": 0.7,
        "slow": 0.35,
        "change": 0.37,
        "ahead": 0.22,
        "theirs": 0.6,
        "course": (0.18, 0.6, 0.07, 0.13),
        "weather": 0.19,
        "instruments": 0.43,
        "related": 0.76,
        "field": 0.07,
    },
    likeness=0.85,
    leverage=2.0,
)
RADIAL = Scales(
    {
        "departure": 0.43,
        "slow": 0.85,
        "change": 0.36,
        "ahead": 0.19,
        "theirs": 0.47,
        "course": (0.22, 0.19, 0.24, 0.06),
        "weather": 0.46,
        "instruments": 0.37,
        "related": 0.39,
        "field": 0.1,
    },
    likeness=0.33,
    leverage=0.43,
)
# Variances, in units of that of the station's departure.
DRIFT, DRIFT_DAYS = 0.012, 9
MEMORY, MEMORY_HOURS = 0.045, 1.9
NOISE, LEAST_NOISE = 0.7, 0.002
UNSEEN = 1e9


def sample_rows(problem: Problem, count: int) -> Ints:
    """About `count` of the instants that have observations, more densely near the gaps."""
    rows, wanted = np.flatnonzero(problem.reporting), np.flatnonzero(problem.wanted.any(1))
    if len(rows) <= count:
        return rows
    away = np.maximum(np.maximum(wanted[0] - rows, rows - wanted[-1]), 0) / len(problem.times)
    density = 1 + 2 * (1 - away) ** 4
    density = np.minimum(density * count / density.sum(), 1)
    return rows[np.flatnonzero(np.diff(np.floor(density.cumsum() + 0.5), prepend=0))]


class StationModels:
    """Fits any station's model on the instants of `sample`."""

    def __init__(self, problem: Problem, surroundings: Surroundings, sample: Ints) -> None:
        self.problem, self.surroundings, self.sample = problem, surroundings, sample
        days = np.arange(len(problem.times), dtype=np.float32) / problem.steps_per_day
        self.drift = DRIFT * np.exp(-days / DRIFT_DAYS)
        memory = MEMORY * np.exp(-np.minimum(24 * days / MEMORY_HOURS, 30))
        self.drift_and_memory = self.drift + memory

    def predict(self, station: int, rows: Ints, field: Floats) -> Floats:
        """The station's values in `rows`, without the short memory that only a gap's edges can tell.

        `field` is what the learned graphs predict for the station from the others.
        """
        sample, both = self.sample, np.r_[self.sample, rows]
        features = self.surroundings.features(station, both)
        departure = self.problem.values[sample, station] - features.base[sample]
        centre, size = np.nanmean(departure), np.nanstd(departure) + 1e-9
        features.own["field"] = ((field - features.base - centre)[both] / size)[:, None]
        kernel = _Kernel(LINEAR.apply(features), RADIAL.apply(features), sample)

        covariance = kernel.rows(slice(len(sample)), sample, self.drift_and_memory)
        covariance[np.diag_indices(len(sample))] += self._noise(station, field, size)
        try:
            root = _cholesky(covariance)
        except np.linalg.LinAlgError:
            return field[rows]  # single precision has run out, on features with wild values
        weights = lapack.spotrs(root.T, np.nan_to_num((departure - centre) / size))[0]
        return features.base[rows] + centre + size * (kernel.rows(slice(len(sample), None), rows, self.drift) @ weights)

    def _noise(self, station: int, field: Floats, size: float) -> Floats:
        """Larger in the hours in which the station did what no neighbour explains."""
        observed, hour = self.problem.observed[:, station], 60 / self.problem.step_minutes
        squares = np.nan_to_num((self.problem.values[:, station] - field) / size) ** 2
        unrest = (around(squares, hour) / (around(observed * 1.0, hour) + 1e-3))[self.sample].clip(0)
        seen = observed[self.sample]
        return np.where(seen, NOISE * (unrest + 0.25 * unrest[seen].mean()) + LEAST_NOISE, UNSEEN)


class _Kernel:
    """The kernel between any rows of the features and their first rows, which are those of `sample`."""

    def __init__(self, linear: Floats, radial: Floats, sample: Ints) -> None:
        length = (radial**2).sum(1, keepdims=True)
        ones = np.ones_like(length)
        # Extended so that one matrix product gives linear + 1, and another 1 + distance².
        self.linear, self.sample = np.hstack([linear, ones]), sample
        self.left, self.right = np.hstack([-2 * radial, length + 1, ones]), np.hstack([radial, ones, length])

    def rows(self, part: slice, instants: Ints, by_lag: Floats) -> Floats:
        known = slice(len(self.sample))
        product = self.linear[part] @ self.linear[known].T.copy()
        _combine(product, self.left[part] @ self.right[known].T, instants, self.sample, by_lag)
        return product


@compiled(fastmath=True, error_model="numpy")
def _combine(linear: Floats, reach: Floats, instants: Ints, sample: Ints, by_lag: Floats) -> None:
    one = np.float32(1)
    for row in range(len(linear)):
        for column in range(len(sample)):
            linear[row, column] *= one + one / np.sqrt(max(reach[row, column], one))
        for column in range(len(sample)):
            linear[row, column] += by_lag[abs(instants[row] - sample[column])]


@compiled()
def _cholesky(matrix: Floats) -> Floats:
    """NumPy's works in double precision, and SciPy's keeps other threads waiting."""
    return np.linalg.cholesky(matrix)
