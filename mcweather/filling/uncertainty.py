"""A standard error for every estimate, calibrated on observations that the method did not see."""

from dataclasses import replace

import numpy as np

from mcweather.arrays import Floats, Ints, Mask
from mcweather.filling.holdouts import hide_lookalikes
from mcweather.filling.physics import ANY_DIRECTION, darkness, difference
from mcweather.methods.base import Estimate, Estimator, Problem
from mcweather.quality.gaps import gap_depth

# With this much history, holdouts are taken from it in the same fit at no cost worth a second one.
SPARE_DAYS = 21
RECENT_DAYS = 28
# Depths into a gap, in hours, at which the error is measured.
DEPTHS = np.array([1 / 60, 1 / 6, 1 / 2, 1, 2, 6, 24])
# How many independent holdouts it takes to move a factor halfway from its prior.
PRIOR_HOLDOUTS = 6


def with_standard_error(estimator: Estimator, problem: Problem, *, learns_from_history: bool) -> Estimate:
    """Fill the problem, and scale the method's own idea of its error until it is right on holdouts."""
    spare = _spare_rows(problem) if learns_from_history else None
    rows = np.ones(len(problem.times), bool) if spare is None else spare
    hidden = hide_lookalikes(problem.observed, problem.wanted, rows, problem.steps_per_day, np.random.default_rng(0))
    trial = _without(problem, hidden, keep_wanted=spare is not None)
    tried = estimator(trial) if trial.wanted.any() else None
    final = tried if spare is not None and tried else estimator(problem)

    variable, wanted = problem.variable, problem.wanted
    own = _first_guess(problem, final)[wanted]
    standard_error = np.full(wanted.shape, np.nan)
    standard_error[wanted] = own
    # The dark is always right, and would make the day's error look smaller than it is.
    dark = darkness(problem)
    if tried is not None:
        hidden &= np.isfinite(tried.values) & ~dark
        error = difference(variable, tried.values[hidden], problem.values[hidden])
        # A method without an idea of its own starts from the same crude guess in both fits.
        guess = _first_guess(problem, tried)[hidden]
        prior = PRIOR_HOLDOUTS if final.standard_error is not None else 0.01
        factor = _factors(error / guess, _cells(trial, hidden), _cells(problem, wanted), prior)
        standard_error[wanted] = own * factor
    if dark.any():
        at_night = problem.values[dark & problem.observed]
        standard_error[dark] = np.sqrt((at_night**2).sum() / max(len(at_night), 1))
    return Estimate(final.values, standard_error.clip(max=ANY_DIRECTION if variable.kind == "direction" else np.inf))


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


def _without(problem: Problem, hidden: Mask, *, keep_wanted: bool) -> Problem:
    """Hide the holdouts, and with them those of a station's instruments that are also out in its real gaps."""
    covariates = {}
    for name, other in problem.covariates.items():
        out_too = (problem.wanted & np.isnan(other)).sum(0) > problem.wanted.sum(0) / 2
        covariates[name] = np.where(hidden & (out_too | hidden.all(1, keepdims=True)), np.nan, other)
    wanted = hidden | problem.wanted if keep_wanted else hidden
    return replace(problem, values=np.where(hidden, np.nan, problem.values), wanted=wanted, covariates=covariates)


def _first_guess(problem: Problem, estimate: Estimate) -> Floats:
    """The method's own standard error, else the spread of the observations."""
    spread = ANY_DIRECTION if problem.variable.kind == "direction" else float(np.nanstd(problem.values))
    own = spread if estimate.standard_error is None else estimate.standard_error
    return np.broadcast_to(np.maximum(own, 1e-3 * spread + 1e-6), problem.values.shape)


def _cells(problem: Problem, mask: Mask) -> tuple[Ints, Floats, Floats]:
    """Each masked entry's station, its depth into the gap in hours, and its worth as an independent sample."""
    stations = np.flatnonzero(mask.any(0))
    depth = gap_depth(problem.observed[:, stations])[mask[:, stations]]
    hours = depth * problem.step_minutes / 60
    return np.nonzero(mask)[1], hours, 1 / np.minimum(depth, max(120 / problem.step_minutes, 1))


def _factors(
    ratio: Floats, held: tuple[Ints, Floats, Floats], wanted: tuple[Ints, Floats, Floats], prior: float
) -> Floats:
    """By how much to scale each wanted entry's error: overall, then by depth, then by station."""
    station, hours, worth = held
    overall = _scale(ratio, worth, prior)
    ratio = ratio / overall
    level = np.abs(np.log(hours)[:, None] - np.log(DEPTHS)).argmin(1)
    levels = np.unique(level)
    if not len(levels):
        return np.ones(len(wanted[0]))
    by_depth = np.array([_scale(ratio[level == at], worth[level == at], PRIOR_HOLDOUTS) for at in levels])
    ratio = ratio / by_depth[np.searchsorted(levels, level)]
    by_station = np.ones(max(station.max(), wanted[0].max()) + 1)
    for column in np.unique(station):
        by_station[column] = _scale(ratio[station == column], worth[station == column], 5 * max(prior, 2))
    return overall * np.interp(np.log(wanted[1]), np.log(DEPTHS[levels]), by_depth) * by_station[wanted[0]]


def _scale(ratio: Floats, worth: Floats, prior: float) -> float:
    """The root mean square of `ratio`, drawn towards 1 as if by `prior` samples."""
    return float(np.sqrt((worth.sum() * (ratio**2).sum() / max(len(ratio), 1) + prior) / (worth.sum() + prior)))
