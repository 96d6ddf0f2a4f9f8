"""A Gaussian process per station, for what is not linear: cold pools, sun on one screen, shelter from one side.

It models the station's departure from its neighbours' mean, scaled to unit variance, with the kernel

    k(t, t') = (1 + u_t·u_t') (1 + 1 / √(1 + ‖v_t − v_t'‖²))
               + DRIFT exp(−|t − t'| / DRIFT_DAYS) + MEMORY exp(−|t − t'| / MEMORY_HOURS) + [t = t'] noise(t)

u and v are the features, weighted for the linear and for the radial kernel. The linear one is a regression on the
neighbours; times the radial one, its coefficients follow the weather. See Rasmussen and Williams, "Gaussian Processes
for Machine Learning" (2006), chapters 2 and 4.

The kernel's constants are shared by all networks and variables. They were fitted by gradient descent on holdouts of
temperature, humidity and wind speed, pooled over five networks. `benchmarks/station_constants.py` fits them anew.
"""

from collections.abc import Iterator

import numpy as np

from mcweather.core.arrays import Floats, Ints
from mcweather.core.compiled import compiled
from mcweather.methods.auto.features import Features, Surroundings, standard
from mcweather.methods.base import TINY, Problem
from mcweather.methods.covariates import smoothed
from mcweather.methods.gaussian import Process

# Each pair below holds the value for the linear kernel, then that for the radial one.
WEIGHTS = {
    "departure": (0.7, 0.43),  # each neighbour minus the base
    "slow": (0.35, 0.85),  # the same, smoothed
    "change": (0.37, 0.36),  # each neighbour minus its past hour
    "ahead": (0.22, 0.19),  # each neighbour's next hour minus its present
    "related_nearby": (0.6, 0.47),  # each neighbour's related instrument minus their mean
    "tendency": (0.18, 0.22),  # the base minus its past hours
    "swing": (0.6, 0.19),  # the base minus its level
    "level": (0.07, 0.24),  # the base, smoothed over much of a day
    "coming": (0.13, 0.06),  # the base's next hour minus its present
    "weather": (0.19, 0.46),  # each covariate's mean around the station
    "instruments": (0.43, 0.37),  # the station's own covariates minus that mean
    "related": (0.76, 0.39),  # the same for the related instrument
    "expected": (0.07, 0.1),  # the departure that the network predicts
    "guidance": (0.7, 0.3),  # what a background adds to that; not fitted
}
SIMILARITY_POWERS, LEVERAGE_POWERS = (0.85, 0.33), (2.0, 0.43)
# Keeps some weight on a neighbour that a linear regression has no use for.
LEVERAGE_FLOOR = 0.15
# Variances, in units of that of the station's departure, and their time constants.
DRIFT, DRIFT_DAYS = 0.012, 9
MEMORY, MEMORY_HOURS = 0.045, 1.9
NOISE, USUAL_NOISE_SHARE, LEAST_NOISE = 0.7, 0.25, 0.002
# A floor for the density of observations.
LEAST_DENSITY = 1e-3
# Memory is cut off at this many time constants, as single precision is slow on what is smaller still.
LONGEST_DECAY = 30
# The weather near the gaps is most like their own, so those instants are sampled more densely.
NEAR_BOOST, NEAR_POWER = 2, 4


def sample_rows(problem: Problem, count: int) -> Ints:
    """About `count` of the instants that have observations, with density ∝ 1 + NEAR_BOOST (1 − d)^NEAR_POWER.

    d is the distance from the period of the gaps, as a share of the record.
    """
    rows, wanted = np.flatnonzero(problem.reporting), np.flatnonzero(problem.wanted.any(1))
    if len(rows) <= count:
        return rows
    away = np.maximum(np.maximum(wanted[0] - rows, rows - wanted[-1]), 0) / len(problem.times)
    density = 1 + NEAR_BOOST * (1 - away) ** NEAR_POWER
    density = np.minimum(density * count / density.sum(), 1)
    return rows[np.flatnonzero(np.diff(np.floor(density.cumsum() + 0.5), prepend=0))]


class StationModels:
    """Fits any station's model on the S instants of `sample`."""

    def __init__(self, problem: Problem, surroundings: Surroundings, sample: Ints) -> None:
        self.problem, self.surroundings, self.sample = problem, surroundings, sample
        days = np.arange(len(problem.times), dtype=np.float32) / problem.steps_per_day
        self.drift = DRIFT * np.exp(-days / DRIFT_DAYS)
        self.drift_and_memory = self.drift + MEMORY * np.exp(-np.minimum(24 * days / MEMORY_HOURS, LONGEST_DECAY))

    def inputs(self, station: int, rows: Ints, expected: Floats) -> tuple[Features, Floats, float]:
        """The features of the sample followed by `rows`, and the mean (T,) and size that standardise the station."""
        both = np.r_[self.sample, rows]
        features = self.surroundings.features(station, both)
        departure = self.problem.values[self.sample, station] - features.base[self.sample]
        mean, size = features.base + np.nanmean(departure), np.nanstd(departure) + TINY
        features.own["expected"] = ((expected - mean)[both] / size)[:, None]
        return features, mean, size

    def local_variance(self, station: int, expected: Floats, size: float) -> Floats:
        """q (S,): the mean square of the standardised leave-one-out residuals in the hour around each instant."""
        observed, hour = self.problem.observed[:, station], self.problem.steps_per_hour
        squares = np.nan_to_num((self.problem.values[:, station] - expected) / size) ** 2
        return (smoothed(squares, hour) / (smoothed(observed * 1.0, hour) + LEAST_DENSITY))[self.sample].clip(0)

    def predict(self, station: int, rows: Ints, expected: Floats, guidance: Floats | None = None) -> Floats:
        """The station's values in `rows`. `expected` (T,) is what the network predicts for it.

            p = mean + size · K_* K⁻¹ (y − mean) / size,   noise(t) = NOISE (q_t + USUAL_NOISE_SHARE q̄) + LEAST_NOISE

        K is over the instants of the sample that the station has. K_* lacks the short memory, which is left to the
        kriging of a gap's edges.
        """
        seen, both = np.flatnonzero(self.problem.observed[self.sample, station]), np.r_[self.sample, rows]
        features, mean, size = self.inputs(station, rows, expected)
        if guidance is not None:
            features.own["guidance"] = standard(guidance[both, None])
        order = np.r_[seen, len(self.sample) : len(both)]
        u, v = _weighted(features, order)
        known, instants, lengths = self.sample[seen], both[order], np.einsum("ij,ij->i", v, v)

        def kernel(these: slice, others: slice) -> Floats:
            block, by_lag = u[these] @ u[others].T, self.drift_and_memory if these.start < len(seen) else self.drift
            inner = v[these] @ v[others].T
            _combine(block, inner, lengths[these], lengths[others], instants[these], instants[others], by_lag)
            return block

        local = self.local_variance(station, expected, size)[seen]
        try:
            process = Process(kernel, NOISE * (local + USUAL_NOISE_SHARE * local.mean()) + LEAST_NOISE)
        except np.linalg.LinAlgError:
            return expected[rows]  # single precision has run out, on features with wild values
        target = (self.problem.values[known, station] - mean[known]) / size
        return mean[rows] + size * process.mean(target, slice(len(seen), len(order)))


def neighbour_shares(features: Features, kernel: int) -> Floats:
    """A group's weight is shared out among the neighbours by

    share_j ∝ similarity_j^SIMILARITY_POWER (leverage_j + LEVERAGE_FLOOR)^LEVERAGE_POWER,   ‖share‖ = 1
    """
    share = features.similarity ** SIMILARITY_POWERS[kernel]
    share *= (features.leverage + LEVERAGE_FLOOR) ** LEVERAGE_POWERS[kernel]
    return share / np.linalg.norm(share)


def _weighted(features: Features, order: Ints) -> Iterator[Floats]:
    """u and then v, with the rows in this `order`."""
    groups = (*features.own.values(), *features.by_neighbour.values())
    columns = np.vstack([group.T for group in groups], dtype=np.float32, casting="same_kind").take(order, 1).T
    for kernel in range(2):
        share = neighbour_shares(features, kernel)
        weights = [np.full(group.shape[1], WEIGHTS[name][kernel]) for name, group in features.own.items()]
        weights += [share * WEIGHTS[name][kernel] for name in features.by_neighbour]
        yield columns * np.concatenate(weights).astype(np.float32)


@compiled(fastmath=True, error_model="numpy")
def _combine(
    linear: Floats, inner: Floats, lengths: Floats, others: Floats, rows: Ints, columns: Ints, by_lag: Floats
) -> None:
    """Turn u·u' into k without its noise, given v·v', and both sides' ‖v‖² and instants."""
    one, two = np.float32(1), np.float32(2)
    for row in range(len(rows)):
        for column in range(len(columns)):
            reach = one + lengths[row] + others[column] - two * inner[row, column]
            linear[row, column] = (one + linear[row, column]) * (one + one / np.sqrt(max(reach, one)))
        for column in range(len(columns)):
            linear[row, column] += by_lag[np.uint64(abs(rows[row] - columns[column]))]
