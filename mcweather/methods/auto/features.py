"""What a station's own model sees of the network at each instant."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.methods.base import SMALLEST, TINY, TINY_SINGLE, Problem
from mcweather.methods.covariates import LEAST_COVERAGE, definition, distrust, encode, future_mean, past_mean, smoothed
from mcweather.methods.lowrank.anomalies import network_level
from mcweather.methods.similarity import differences

# The most similar stations, which get features of their own. The rest enter through the base.
NEIGHBOURS = 24
# An instrument must report in this share of its station's gaps to inform them.
LEAST_GAP_COVERAGE = 0.5
# Time constants in hours: of a neighbour's slow part, of the weather's tendency, and of its level through the day.
SLOW_HOURS, TENDENCY_HOURS, LEVEL_HOURS = 1.4, 3, 5
# In units of a station's variance: a ridge that keeps the inverse stable, and a common part that leaves the mean free.
RIDGE, COMMON_VARIANCE = 0.1, 10


@dataclass(frozen=True)
class Instrument:
    """An encoded covariate (T, N), centred, with its gaps roughly filled."""

    values: Floats
    observed: Mask
    present: Mask  # (N,): the sites that have it
    related: bool
    is_direction: bool


def instruments(problem: Problem, completed: dict[str, Floats]) -> Iterator[Instrument]:
    """The covariates, but for categories. Those in `completed` were filled along with the variable itself."""
    for name in problem.covariates:
        variable = definition(problem, name)
        if variable.kind == "categorical" or not variable.use_as_predictor:
            continue
        related = name in completed and variable.kind != "direction"
        for values in encode(problem, name):
            observed = np.isfinite(values)
            present = observed[problem.reporting].mean(0) > LEAST_COVERAGE
            if present.any():
                sites = slice(None) if present.all() else present
                filled, some = np.zeros(values.shape, np.float32), values[:, sites]
                filled[:, sites] = (
                    np.where(observed[:, sites], some, completed[name][:, sites]) if related else roughly_filled(some)
                )
                yield Instrument(filled - filled.mean(0), observed, present, related, variable.kind == "direction")


def roughly_filled(values: Floats) -> Floats:
    """With each gap at the network's mean plus the station's offset."""
    return np.where(np.isnan(values), np.add.outer(*network_level(values)), values)


@dataclass(frozen=True)
class Features:
    """Named groups of standardised columns, over the rows asked for. `station.WEIGHTS` describes each group."""

    own: dict[str, Floats]  # (rows, any)
    by_neighbour: dict[str, Floats]  # (rows, neighbours)
    # For each neighbour, from 0 to 1: how closely it tracks the station, and how much a regression leans on it.
    similarity: Floats
    leverage: Floats
    # (T,): the weighted mean of the other stations, from which the station's departure is modelled.
    base: Floats


class Surroundings:
    """The completed network x (T, N), centred by station, from which each station's features are drawn.

    On the instants of `sample`, with V_ij = (1 + d_j) var(x_i − x_j), these are (N, N):

        similarity_ij = min_k V_ik / V_ij,   weights_ij = similarity_ij² / Σ_k similarity_ik²,   both 0 for j = i
        precision P = (C + median(diag C) · diag(max(RIDGE, d)) + COMMON_VARIANCE · mean(diag C) · 11ᵀ)⁻¹

    C is the covariance of the stations' departures from the network mean, and d their `distrust`.
    """

    def __init__(self, problem: Problem, values: Floats, others: list[Instrument], sample: Ints) -> None:
        self.problem, self.others, self.hour = problem, others, problem.steps_per_hour
        x = (values - values.mean(0)).astype(np.float32, order="C")
        anomalies, identity = x[sample] - x[sample].mean(1, keepdims=True), np.eye(len(problem.sites))
        noise = distrust(~problem.observed[problem.reporting])
        closeness = (1 - identity) / ((differences(anomalies, anomalies)[2] + TINY) * (1 + noise))
        self.similarity = closeness / (closeness.max(1, keepdims=True) + SMALLEST)
        self.weights = _shares(self.similarity**2)
        covariance = np.cov(anomalies.T) + TINY * identity
        own = np.diag(covariance)
        ridge = np.median(own) * np.diag(np.maximum(RIDGE, noise))
        self.precision = np.linalg.inv(covariance + ridge + COMMON_VARIANCE * own.mean())

        # From here on (N, T), so that a station's series lies together in memory.
        slow = smoothed(x, SLOW_HOURS * self.hour)
        parts = x, slow, x - past_mean(x, self.hour), future_mean(x, self.hour) - x
        self._parts = [np.ascontiguousarray(part.T) for part in parts]
        self._base, self._slow_base = self.weights @ x.T, self.weights @ slow.T
        self._around = [_shares(self.weights * other.present) @ other.values.T for other in others]

    def features(self, station: int, rows: Ints) -> Features:
        """For station i, with j running over the others:

        base = Σ_j weights_ij x_j
        leverage_j ∝ |P_ij| · std(x_j − base)
        """
        similarity, base = self.similarity[station], self._base[station]
        near = np.argsort(-similarity)[: min(NEIGHBOURS, len(similarity) - 1)]
        values, slow, change, ahead = (part[near].take(rows, 1).T for part in self._parts)
        departure = values - base[rows, None]
        size = departure.std(0) + TINY_SINGLE
        slow = (slow - self._slow_base[station, rows, None]) / size
        by_neighbour = {
            "departure": (departure - departure.mean(0)) / size,
            "slow": slow - slow.mean(0),
            "change": standard(change),
            "ahead": standard(ahead),
        }
        level, columns = smoothed(base, LEVEL_HOURS * self.hour)[rows], defaultdict[str, list[Floats]](list)
        columns["tendency"] = [(base - past_mean(base, TENDENCY_HOURS * self.hour))[rows]]
        columns["coming"] = [(future_mean(base, self.hour) - base)[rows]]
        columns["level"], columns["swing"] = [level], [base[rows] - level]
        gaps = np.flatnonzero(self.problem.wanted[:, station])
        for other, around in zip(self.others, self._around, strict=True):
            if not self.weights[station, other.present].any():
                continue
            columns["weather"].append(local := around[station, rows])
            if other.present[station] and other.observed[gaps, station].mean() > LEAST_GAP_COVERAGE:
                columns["related" if other.related else "instruments"].append(other.values[rows, station] - local)
                if other.related:
                    nearby = other.values.take(rows, 0).T[near].T
                    by_neighbour["related_nearby"] = standard(nearby - local[:, None]) * other.present[near]
        own = {name: standard(np.array(group).T) for name, group in columns.items()}
        leverage = np.abs(self.precision[station, near]) * size
        return Features(own, by_neighbour, similarity[near], leverage / (leverage.max() + SMALLEST), base)


def _shares(weights: Floats) -> Floats:
    """Each row over its sum, if it has any."""
    return (weights / (weights.sum(1, keepdims=True) + SMALLEST)).astype(np.float32)


def standard(columns: Floats) -> Floats:
    centred = columns - columns.mean(0)
    return centred / (np.sqrt(np.einsum("i...,i...->...", centred, centred) / len(centred)) + TINY_SINGLE)
