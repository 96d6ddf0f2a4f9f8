"""A Gaussian process per station, for what is not linear: cold pools, sun on one screen, shelter from one side.

    k(t, t') = linear(t, t') · (1 + a · radial(t, t')) + b · radial(t, t') + drift(t − t') + memory(t − t') + noise(t)

The linear kernel is a regression on the neighbours; times the radial one, its coefficients follow the weather.
"""

import numpy as np
from scipy.linalg import lapack

from mcweather.arrays import Floats, Ints
from mcweather.methods.base import Problem
from mcweather.methods.learned.features import Features, Surroundings, around

H = {
    "l_ahead": 0.1, "r_ahead": 0.2, "l_departure": 0.68, "l_slow": 0.35, "l_change": 0.27, "l_nrelated": 0.64, "l_course": [0.1, 0.37, 0.1, 0.13], "l_clock": 0.1,
    "l_weather": 0.17, "l_instruments": 0.34, "l_related": 0.95, "l_field": 0.06, "l_likeness": 0.52, "l_leverage": 1.65,
    "r_departure": 0.44, "r_slow": 0.53, "r_change": 0.4, "r_nrelated": 0.79, "r_course": [0.04, 0.08, 0.08, 0.07], "r_clock": 0.2,
    "r_weather": 0.6, "r_instruments": 0.32, "r_related": 0.23, "r_field": 0.18, "r_likeness": 0.33, "r_leverage": 0.48,
    "lin_rbf": 0.9, "rbf": 0.9, "drift": 0.02, "drift_days": 5.6, "daily": 0.008, "ou": 0.06, "ou_h": 3.5, "noise": 0.127,
    "het": 0.7, "ratio": 0.5, "w": 0.75, "run": 1, "recency": 2.0,
}  # fmt: skip


def sample_rows(problem: Problem, count: int) -> Ints:
    """About `count` of the instants that have observations, more densely near the gaps."""
    rows, wanted = np.flatnonzero(problem.observed.any(1)), np.flatnonzero(problem.wanted.any(1))
    if len(rows) <= count:
        return rows
    away = np.maximum(np.maximum(wanted[0] - rows, rows - wanted[-1]), 0) / len(problem.times)
    density = 1 + H["recency"] * (1 - away) ** 4
    density = np.minimum(density * count / density.sum(), 1)
    picks = np.flatnonzero(np.diff(np.floor(density.cumsum() + 0.5), prepend=0))
    return rows[picks]


class StationModels:
    """The kernels of time are the same for every station, so they are built once."""

    def __init__(self, problem: Problem, surroundings: Surroundings, sample: Ints) -> None:
        self.problem, self.surroundings, self.sample = problem, surroundings, sample
        days = np.arange(len(problem.times)) / problem.steps_per_day
        self.drift = np.float32(0.1 + np.exp(-days / H["drift_days"]) * (H["drift"] + H["daily"] * (1 + np.cos(2 * np.pi * days))))
        memory = H["ou"] * np.exp(-np.minimum(24 * days / H["ou_h"], 30))
        self.in_time = np.float32(self.drift + memory)[np.abs(sample[:, None] - sample)]

    def inputs(self, station: int, rows: Ints, field: Floats, surprise: Floats) -> tuple:
        sample, problem = self.sample, self.problem
        both = np.r_[sample, rows]
        features = self.surroundings.features(station, both)
        seen = problem.observed[sample, station]
        departure = problem.values[sample, station] - features.base[sample]
        centre, size = np.nanmean(departure), np.nanstd(departure) + 1e-9
        features.own["field"] = ((field - features.base - centre)[both] / size)[:, None]
        observed = problem.observed[:, station]
        hour = 60 / problem.step_minutes
        unrest = (around(np.where(observed, surprise, 0) ** 2, hour) / (around(observed * 1.0, hour) + 1e-3))[sample].clip(0)
        usual = unrest[seen].mean() + 1e-12
        return features, seen, np.nan_to_num((departure - centre) / size), unrest / usual + 0.2, usual / size**2, centre, size

    def predict(self, station: int, rows: Ints, field: Floats, surprise: Floats) -> Floats:
        """The station's values in `rows`, without the short memory that only a gap's edges can tell."""
        features, seen, target, unrest, ratio, centre, size = self.inputs(station, rows, field, surprise)
        count = len(self.sample)
        linear, radial = _scaled(features, "l"), _scaled(features, "r")
        length = (radial**2).sum(1, keepdims=True)
        ones = np.ones_like(length)
        # Extended so that one product gives 1 + the squared distance.
        left, right = np.hstack([-2 * radial, length + 1, ones]), np.hstack([radial, ones, length])[:count]

        def kernel(part: slice) -> Floats:
            closeness = left[part] @ right.T
            np.sqrt(np.maximum(closeness, 1, out=closeness), out=closeness)
            np.divide(H["lin_rbf"], closeness, out=closeness)
            product = linear[part] @ linear[:count].T
            product += H["rbf"] / H["lin_rbf"]
            closeness += 1
            product *= closeness
            return product

        covariance = kernel(slice(count))
        covariance += self.in_time
        covariance[np.diag_indices(count)] += np.where(seen, H["noise"] * unrest ** H["het"] * (ratio / 0.2 + 0.01) ** H["ratio"], 1e9)
        _, weights, failed = lapack.sposv(covariance.T, np.float32(target), lower=True, overwrite_a=True)
        if failed:
            return field[rows]
        link = kernel(slice(count, None)) + self.drift[np.abs(rows[:, None] - self.sample)]
        return features.base[rows] + centre + size * (link @ weights)


def _scaled(features: Features, kernel: str) -> Floats:
    share = features.likeness ** H[f"{kernel}_likeness"] * (features.leverage + 0.15) ** H[f"{kernel}_leverage"]
    share /= np.linalg.norm(share)
    columns = [values * H[f"{kernel}_{name}"] for name, values in features.own.items()]
    columns += [values * (share * H[f"{kernel}_{name.replace('related', 'nrelated')}"]) for name, values in features.by_neighbour.items()]
    return np.hstack(columns, dtype=np.float32, casting="same_kind")
