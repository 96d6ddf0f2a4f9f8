"""A standard error for every estimate, calibrated on observations that the method did not see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.runs import gap_depth, runs
from mcweather.filling.holdouts import hide_covariates, hide_lookalikes
from mcweather.filling.physics import ANY_DIRECTION, darkness, difference
from mcweather.methods.base import Estimate, Estimator, Problem

# With this much history, holdouts are taken from it in the same fit and a second one is spared.
SPARE_DAYS = 21
RECENT_DAYS = 28
# Depths into a gap, in hours, at which the error is measured.
DEPTHS = np.array([1 / 60, 1 / 6, 1 / 2, 1, 2, 6, 24])
# How many independent holdouts it takes to move a factor halfway from its prior.
PRIOR_HOLDOUTS = 6
NO_PRIOR = 0.01
# A station's own factor takes this many times as many, and at least 10.
STATION_CAUTION = 5
# Errors within this time resemble each other.
INDEPENDENT_MINUTES = 120


class Cells(NamedTuple):
    """Some entries of a problem: their depth into the gap, their weight as independent samples, and their classes."""

    hours: Floats
    weight: Floats
    classes: list[Ints]

    @classmethod
    def of(cls, problem: Problem, mask: Mask, *classes: Ints) -> Cells:
        """The station is always a class."""
        stations = np.flatnonzero(mask.any(0))
        depth = gap_depth(problem.observed[:, stations])[mask[:, stations]]
        weight = 1 / np.minimum(depth, max(INDEPENDENT_MINUTES / problem.step_minutes, 1))
        return cls(depth * problem.step_minutes / 60, weight, [np.nonzero(mask)[1], *classes])

    def repeated(self, count: Ints) -> Cells:
        return Cells(self.hours.repeat(count), self.weight.repeat(count), [each.repeat(count) for each in self.classes])


def calibrated(
    estimator: Estimator, problem: Problem, *, learns_from_history: bool, standard_errors: bool
) -> tuple[Floats, Floats]:
    """The estimates and their standard errors, which are NaN if none are asked for."""
    if not standard_errors:
        return estimator(problem).values, np.full(1, np.nan)
    found = with_standard_error(estimator, problem, learns_from_history=learns_from_history)
    assert found.standard_error is not None
    return found.values, found.standard_error


def with_standard_error(estimator: Estimator, problem: Problem, *, learns_from_history: bool) -> Estimate:
    """Fill the problem, and scale the method's own idea of its error until it is right on holdouts."""
    spare = _spare_rows(problem) if learns_from_history else None
    rows = np.ones(len(problem.times), bool) if spare is None else spare
    hidden = hide_lookalikes(problem.observed, problem.wanted, rows, problem.steps_per_day, np.random.default_rng(0))
    covariates = hide_covariates(problem.covariates, problem.wanted, hidden)
    if (silenced := hidden.all(1, keepdims=True)).any():
        covariates = {name: np.where(silenced, np.nan, other) for name, other in covariates.items()}
    stands_for = _thinned(problem, hidden)
    asked = stands_for > 0
    trial = replace(
        problem,
        values=np.where(hidden, np.nan, problem.values),
        wanted=asked if spare is None else asked | problem.wanted,
        covariates=covariates,
    )
    tried = estimator(trial) if trial.wanted.any() else None
    final = tried if spare is not None and tried else estimator(problem)

    variable, wanted = problem.variable, problem.wanted
    own = _first_guess(problem, final)[wanted]
    standard_error = np.full(wanted.shape, np.nan)
    standard_error[wanted] = own
    # The dark is always right, and would make the day's error look smaller than it is.
    dark = darkness(problem)
    if tried is not None:
        asked &= np.isfinite(tried.values) & ~dark
        error, count = difference(variable, tried.values[asked], problem.values[asked]), stands_for[asked]
        # A method without an idea of its own starts from the same crude guess in both fits.
        guess = _first_guess(problem, tried)[asked]
        prior = PRIOR_HOLDOUTS if final.standard_error is not None else NO_PRIOR
        standard_error[wanted] = own * error_factors(
            np.repeat(error / guess, count), Cells.of(trial, asked).repeated(count), Cells.of(problem, wanted), prior
        )
    if dark.any():
        at_night = problem.values[dark & problem.observed]
        standard_error[dark] = np.sqrt((at_night**2).sum() / max(len(at_night), 1))
    return Estimate(final.values, standard_error.clip(max=ANY_DIRECTION if variable.kind == "direction" else np.inf))


def _thinned(problem: Problem, hidden: Mask) -> Ints:
    """How many of the `hidden` cells each stands for. Deep in a gap errors change slowly, so one an hour is estimated.

    Not so rain, which is placed a whole day at a time, nor a lone station, which has few holdouts to spare.
    """
    stride = 1 if problem.variable.kind == "amount" or len(problem.sites) == 1 else round(problem.steps_per_hour)
    stands_for = hidden.astype(np.uint8)
    for column, first, length in zip(*runs(hidden), strict=True) if stride > 1 else ():
        deep = stands_for[first + stride : first + stride * max(length // stride - 1, 0), column]
        deep[:] = 0
        deep[stride // 2 :: stride] = stride
    return stands_for


def _spare_rows(problem: Problem) -> Mask | None:
    """The weeks of history nearest to the gaps, if there is enough of it."""
    wanted = np.flatnonzero(problem.wanted.any(1))
    row, day = np.arange(len(problem.times)), problem.steps_per_day
    days_away = np.maximum(wanted[0] - row, row - wanted[-1]) / day
    history = (days_away > 0.25) & problem.reporting
    enough = len(np.unique(row[history] // day)) >= SPARE_DAYS
    seen_there = problem.observed[history].sum(0) >= problem.observed.sum(0) / 4
    if not enough or seen_there[problem.wanted.any(0)].mean() < 0.5:
        return None
    return (days_away > 0.25) & (days_away < days_away[history].min() + RECENT_DAYS)


def _first_guess(problem: Problem, estimate: Estimate) -> Floats:
    """The method's own standard error, else the spread of the observations."""
    spread = ANY_DIRECTION if problem.variable.kind == "direction" else float(np.nanstd(problem.values))
    own = spread if estimate.standard_error is None else estimate.standard_error
    return np.broadcast_to(np.maximum(own, 1e-3 * spread + 1e-6), problem.values.shape)


def error_factors(ratio: Floats, held: Cells, wanted: Cells, prior: float) -> Floats:
    """By how much to scale each wanted entry's error: overall, then by depth, then by each class.

    `ratio` is each holdout's true error over its stated one.
    """
    if not len(ratio):
        return np.ones(len(wanted.hours))
    overall = _scale(ratio, held.weight, prior)
    ratio = ratio / overall
    levels, level = np.unique(np.abs(np.log(held.hours)[:, None] - np.log(DEPTHS)).argmin(1), return_inverse=True)
    by_depth = np.array(
        [_scale(ratio[level == at], held.weight[level == at], PRIOR_HOLDOUTS) for at in range(len(levels))]
    )
    ratio = ratio / by_depth[level]
    factors = overall * np.interp(np.log(wanted.hours), np.log(DEPTHS[levels]), by_depth)
    for of_held, of_wanted in zip(held.classes, wanted.classes, strict=True):
        by_class = np.ones(max(of_held.max(), of_wanted.max(initial=0)) + 1)
        for at in np.unique(of_held):
            by_class[at] = _scale(ratio[of_held == at], held.weight[of_held == at], STATION_CAUTION * max(prior, 2))
        ratio, factors = ratio / by_class[of_held], factors * by_class[of_wanted]
    return factors


def _scale(ratio: Floats, weight: Floats, prior: float) -> float:
    """The root mean square of `ratio`, drawn towards 1 as if by `prior` samples."""
    return float(np.sqrt((weight.sum() * (ratio**2).sum() / max(len(ratio), 1) + prior) / (weight.sum() + prior)))
