"""Krige rain with the correlation of daily totals, at which a shower's timing no longer matters."""

import numpy as np
from scipy.optimize import nnls

from mcweather.core.arrays import Floats, Ints, Mask, Times
from mcweather.methods.base import TINY, Problem
from mcweather.methods.linear import interpolate

# The ranges of the correlogram's exponentials, in units of the usual spacing; and the least nugget.
RANGES, NUGGET = np.array([0.5, 1, 2, 4, 8, 16, 1000]), 0.03
# The prior: this many pairs of days at each of these distances, in spacings, with a range of four spacings.
PSEUDO_DAYS, PRIOR_DISTANCES, PRIOR_RANGE = 3, np.array([1.0, 2, 4, 8]), 4
# A day's total needs this share of its steps. A gauge is estimated from this many others, at most.
WHOLE_DAY, NEAREST = 0.3, 12


def expected_rain(problem: Problem, km: Floats) -> Floats:
    """(T, N): each gauge's rain from the others', scaled by its wetness. It is 0 in a network of one."""
    if len(km) < 2:
        return np.zeros(problem.values.shape)
    correlation = _correlations(_daily_totals(problem.values, problem.times), km)
    found = np.nan_to_num(interpolate(_kriged(problem.values, correlation, km))).clip(0)
    return found * wetness(problem, found)


def wetness(problem: Problem, expected: Floats) -> Floats:
    """(N,): each gauge's rain y over the `expected` e, drawn towards 1 as far as it is unsure.

        w = 1 + (ρ − 1) τ² / (τ² + v),   ρ = Σ y / Σ e

    v is the sampling variance of ρ, from the days' scatter about it, and τ² what the gauges differ by beyond that.
    """
    own, around = (
        np.nan_to_num(_daily_totals(np.where(problem.observed, rain, np.nan), problem.times))
        for rain in (problem.values, expected)
    )
    due = around.sum(0) + TINY
    ratio = own.sum(0) / due
    scatter = ((own - ratio * around) ** 2).sum(0)
    # A few rainy days with the network's scatter are added, lest two days that happen to agree settle the matter.
    prior = PSEUDO_DAYS * (around**2).sum() / due.sum()
    unsure = (scatter + prior * ((own - around) ** 2).sum() / due.sum()) / (due + prior) / due + TINY
    spread = max(np.average((ratio - 1) ** 2 - unsure, weights=due**2), 0)
    return np.where(around.any(0), 1 + (ratio - 1) * spread / (spread + unsure), 1)


def day_numbers(times: Times) -> Ints:
    """The stamp at midnight belongs to the day before."""
    return (times - np.timedelta64(1, "s")).astype("M8[D]").astype(int)


def _daily_totals(values: Floats, times: Times) -> Floats:
    """(days, N), in proportion where steps are missing, and NaN where most are."""
    days = day_numbers(times)
    starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
    counts = np.add.reduceat(np.isfinite(values), starts, dtype=int)
    fullest = counts.max(1, keepdims=True)
    totals = np.add.reduceat(np.nan_to_num(values), starts) * fullest / np.maximum(counts, 1)
    return np.where(counts > WHOLE_DAY * fullest, totals, np.nan)


def _correlations(totals: Floats, km: Floats) -> Floats:
    """(N, N): ρ(d) = Σ_k a_k exp(−d / range_k) with a_k ≥ 0, fitted to the pairs' correlations, the near ones most."""
    seen = np.isfinite(totals).astype(float)
    centred = np.nan_to_num(totals - np.nanmean(totals))
    squares, pairs = (centred**2).T @ seen, np.triu_indices(len(km), 1)
    apart = km / (np.median(np.where(np.eye(len(km)), np.inf, km).min(1)) + TINY)
    distance = np.r_[apart[pairs], PRIOR_DISTANCES]
    measured = (centred.T @ centred / np.sqrt(squares * squares.T + TINY))[pairs]
    trust = np.sqrt(np.r_[(seen.T @ seen)[pairs], np.full(len(PRIOR_DISTANCES), PSEUDO_DAYS)]) / (1 + distance)
    design = np.exp(-distance[:, None] / RANGES) * trust[:, None]
    weights = nnls(design, np.r_[measured, np.exp(-PRIOR_DISTANCES / PRIOR_RANGE)] * trust, maxiter=1000)[0]
    weights *= min(1, (1 - NUGGET) / (weights.sum() + TINY))
    return np.where(np.eye(len(km)), 1, np.exp(-apart[..., None] / RANGES) @ weights)


def _kriged(values: Floats, correlation: Floats, km: Floats) -> Floats:
    """(T, N): ordinary kriging of each gauge from the nearest others that report; NaN where none does.

    The weights sum to 1, so totals keep their size however little the gauges have in common.
    """
    found, observed = np.full(values.shape, np.nan), np.isfinite(values)
    rain = np.nan_to_num(values)
    for station in range(len(km)):
        order = np.argsort(km[station], kind="stable")
        others = order[order != station][:NEAREST]
        codes, pattern = np.unique(observed[:, others] @ (1 << np.arange(len(others))), return_inverse=True)
        there: Mask = codes[:, None] >> np.arange(len(others)) & 1 > 0
        among = np.where(there[:, :, None] & there[:, None], correlation[np.ix_(others, others)], np.eye(len(others)))
        sides = np.stack([there * correlation[station, others], there], axis=-1)
        simple, even = np.linalg.solve(among, sides).transpose(2, 0, 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            weights = simple + even * ((1 - simple.sum(1)) / even.sum(1))[:, None]
        found[:, station] = np.where(codes[pattern] > 0, (weights[pattern] * rain[:, others]).sum(1), np.nan)
    return found
