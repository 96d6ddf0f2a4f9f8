"""What a station's own model sees of the network at each instant."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.methods.base import Problem
from mcweather.methods.lowrank.anomalies import network_level
from mcweather.variables import Variable

NEIGHBOURS = 24
# An instrument that reports less often than this is left out.
LEAST_COVERAGE = 0.15


def recent(values: Floats, steps: float) -> Floats:
    """The exponentially weighted mean of the past `steps` or so."""
    keep = np.float32(np.exp(-1 / steps))
    return lfilter(*np.array([[1 - keep, 0], [1, -keep]], np.float32), values - values[0], axis=0) + values[0]


def around(values: Floats, steps: float) -> Floats:
    """The same, reaching both ways."""
    return recent(recent(values, steps)[::-1], steps)[::-1]


def linearised(variable: Variable | None, values: Floats) -> Floats:
    """A covariate on the scale on which it relates to others most nearly in a straight line."""
    if variable and variable.logarithmic:
        return np.log(np.maximum(values, 0.03 * variable.limits[1]))
    return np.sqrt(values.clip(0)) if variable and variable.limits[0] == 0 else values


@dataclass(frozen=True)
class Instrument:
    """Another variable at the same sites, centred, with its gaps roughly filled."""

    values: Floats
    observed: Mask
    present: Mask  # the sites that have it
    related: bool


def instruments(problem: Problem, completed: dict[str, Floats]) -> Iterator[Instrument]:
    """The covariates. Those in `completed` were filled along with the variable itself."""
    reporting = problem.reporting
    for name, values in _as_numbers(problem):
        observed = np.isfinite(values)
        present = observed[reporting].mean(0) > LEAST_COVERAGE
        if present.any():
            filled, some = np.zeros(values.shape, np.float32), values[:, present]
            better = completed[name][:, present] if name in completed else np.add.outer(*network_level(some))
            filled[:, present] = np.where(observed[:, present], some, better)
            yield Instrument(filled - filled.mean(0), observed, present, name in completed)


def _as_numbers(problem: Problem) -> Iterator[tuple[str, Floats]]:
    for name, values in problem.covariates.items():
        variable = problem.variables.get(name)
        if variable and variable.kind == "direction":
            speed, angle = problem.covariates.get(variable.magnitude or "", 1.0), np.radians(values)
            yield f"{name} east", np.sqrt(speed) * np.sin(angle)
            yield f"{name} north", np.sqrt(speed) * np.cos(angle)
        elif variable and variable.kind == "amount":
            wetness = recent(np.sqrt(np.nan_to_num(values)), 60 / problem.step_minutes)
            yield name, np.where(np.isnan(values), np.nan, wetness)
        elif not variable or (variable.kind != "categorical" and variable.use_as_predictor):
            yield name, linearised(variable, values)


@dataclass(frozen=True)
class Features:
    """Named groups of standardised columns, over the rows asked for."""

    own: dict[str, Floats]
    by_neighbour: dict[str, Floats]
    # For each neighbour, from 0 to 1: how closely it tracks the station, and how much a regression leans on it.
    likeness: Floats
    leverage: Floats
    # The weighted mean of the neighbours, from which the station's departure is modelled.
    base: Floats


class Surroundings:
    """The completed network, from which each station's features are drawn."""

    def __init__(self, problem: Problem, values: Floats, others: list[Instrument], sample: Ints) -> None:
        self.problem, self.others, self.hour = problem, others, 60 / problem.step_minutes
        self.values = (values - values.mean(0)).astype(np.float32)
        self.slow, self.change = around(self.values, 1.4 * self.hour), self.values - recent(self.values, self.hour)
        self.ahead = recent(self.values[::-1], self.hour)[::-1] - self.values
        anomalies = self.values[sample] - self.values[sample].mean(1, keepdims=True)
        covariance = np.atleast_2d(np.cov(anomalies.T)) + 1e-9 * np.eye(values.shape[1])
        own = np.diag(covariance)
        self.mismatch = own + own[:, None] - 2 * covariance + np.diag(np.full(len(own), np.inf))
        self.precision = np.linalg.inv(covariance + 0.1 * np.median(own) * np.eye(len(own)) + 10 * own.mean())

    def features(self, station: int, rows: Ints) -> Features:
        likeness = self.mismatch[station].min() / self.mismatch[station]
        near = np.argsort(-likeness)[: min(NEIGHBOURS, len(likeness) - 1)]
        weights = (likeness**2 / (likeness**2).sum()).astype(np.float32)
        base = self.values @ weights
        departure, slow = self.values[rows][:, near] - base[rows, None], self.slow[rows]
        size = departure.std(0) + 1e-6
        slow = (slow[:, near] - (slow @ weights)[:, None]) / size
        by_neighbour = {
            "departure": _standard(departure),
            "slow": slow - slow.mean(0),
            "change": _standard(self.change[rows][:, near]),
            "ahead": _standard(self.ahead[rows][:, near]),
        }
        own = {"course": _standard(self._course(base)[rows])}
        self._add_instruments(station, rows, weights, near, own, by_neighbour)
        leverage = np.abs(self.precision[station, near]) * size
        return Features(own, by_neighbour, likeness[near], leverage / (leverage.max() + 1e-30), base)

    def _add_instruments(
        self, station: int, rows: Ints, weights: Floats, near: Ints, own: dict, by_neighbour: dict
    ) -> None:
        """Each other variable's level around the station, and the station's departure from it if it has one."""
        groups: dict[str, list[Floats]] = defaultdict(list)
        for other in self.others:
            share, there = weights * other.present, other.values[rows]
            if not share.any():
                continue
            local = there @ (share / share.sum())
            groups["weather"].append(local)
            if other.present[station] and other.observed[self.problem.wanted[:, station], station].mean() > 0.5:
                groups["related" if other.related else "instruments"].append(there[:, station] - local)
                if other.related:
                    by_neighbour["theirs"] = _standard(there[:, near] - local[:, None]) * other.present[near]
        own |= {name: _standard(np.column_stack(columns)) for name, columns in groups.items()}

    def _course(self, base: Floats) -> Floats:
        """The neighbourhood's tendency, its departure from the daily mean, that mean, and what is about to come."""
        day = around(base, 5 * self.hour)
        coming = recent(base[::-1], self.hour)[::-1]
        return np.column_stack([base - recent(base, 3 * self.hour), base - day, day, coming - base])


def _standard(columns: Floats) -> Floats:
    centred = columns - columns.mean(0)
    return centred / (centred.std(0) + 1e-6)
