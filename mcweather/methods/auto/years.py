"""One station's model from years of hourly instants, for the inside of a long outage.

Weeks teach a regression on the neighbours. Years also teach how it changes with the season, the hour and the side that
the wind comes from. With z the station's standardised departure from its neighbours' mean,

    z_t = x_t·β + Σ_m α_m k(v_t, v_m) + Σ_j γ_j hat_j(t),    k(v, v') = 1 / √(1 + ‖v − v'‖²)

x holds all of `features`, and v those that describe the weather. The v_m are CENTRES of the instants, which makes the
second term Nyström's approximation of a Gaussian process (Rasmussen and Williams 2006, section 8.3.1). The third is a
broken line in time: a sensor is replaced, a hedge grows. The whole is one ridge regression.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.solar import is_night
from mcweather.methods.auto.features import Surroundings, instruments, roughly_filled, standard
from mcweather.methods.auto.sunlight import sky
from mcweather.methods.base import TINY, Estimate, Problem

# A neighbour must report in these shares of the gap and of the station's record.
LEAST_IN_GAP, LEAST_IN_RECORD = 0.6, 0.3
# An instant counts if this share of the neighbours' weight reports.
LEAST_SUPPORT = 0.5
LEAST_INSTANTS = 500
# The neighbours whose recent course is a feature, whose departure describes the weather, and whose instruments count.
COURSES, DEPARTURES, INSTRUMENTS = 12, 8, 4
WEIGHTS = {"linear": 0.3, "own": 0.2, "wind": 0.6, "calendar": 0.25, "departure": 0.15}
CENTRES, LINEAR_RIDGE, KERNEL_RIDGE, JITTER = 400, 100, 0.3, 1e-3
# The products are in single precision. This share of their diagonal keeps them positive definite.
ROUNDING = 1e-4
# The broken line's spacing and its prior: how long a level lasts, and the instants that it takes to move it.
KNOT_DAYS, LEVEL_DAYS, LEVEL_RIDGE = 15, 60, 120
MOST_KNOTS = 100
# The error is measured on every fifth block, of this share of the instants.
HELD_EVERY, BLOCK_SHARE = 5, 1 / 40
# The error's size is a regression on v, kept above this share of its mean.
LEAST_SIZE = 0.5


def estimate(problem: Problem) -> Estimate:
    """For the first station, which alone has wanted cells. The rows are hours, whatever the problem's step."""
    found = np.full((2, *problem.values.shape), np.nan)
    solar = problem.variable.kind == "solar" and problem.sites.located.any()
    scale = sky(problem) if solar else np.ones((1, 1))
    day = ~is_night(problem.times, problem.sites, problem.step_minutes)[:, 0] if solar else True
    wanted, known = problem.wanted[:, 0] & day, problem.observed[:, 0] & day
    if wanted.any() and known.sum() >= LEAST_INSTANTS:
        serves = problem.observed[wanted].mean(0) >= LEAST_IN_GAP
        serves &= problem.observed[known].mean(0) >= LEAST_IN_RECORD
        if serves.any():
            hourly = replace(problem, values=problem.values / scale, step_minutes=max(problem.step_minutes, 60))
            found[:, :, 0] = _predict(hourly.part(columns=np.r_[0, np.flatnonzero(serves)]), known, wanted)
    return Estimate(*found * scale)


def _predict(problem: Problem, known: Mask, wanted: Mask) -> Floats:
    """The mean and its standard error, (2, T)."""
    found, others = np.full((2, len(known)), np.nan), list(instruments(problem, {}))
    surroundings = Surroundings(problem, roughly_filled(problem.values), others, np.flatnonzero(known))
    supported = problem.observed @ surroundings.weights[0] >= LEAST_SUPPORT
    sample, asked = np.flatnonzero(known & supported), np.flatnonzero(wanted & supported)
    if len(sample) < LEAST_INSTANTS:
        return found
    rows, count = np.r_[sample, asked], len(sample)
    base, x, v = _inputs(surroundings, rows)
    departure = problem.values[sample, 0] - base[:count]
    mean, size = departure.mean(), departure.std() + TINY
    z = ((departure - mean) / size).astype(np.float32)

    linear_ridge = LINEAR_RIDGE * np.eye(x.shape[1])
    v = np.column_stack([v, WEIGHTS["linear"] * standard(x @ _ridge(x[:count], z, linear_ridge))])
    centres = v[np.random.default_rng(0).choice(count, CENTRES, replace=False)]
    kernel, (hats, level_ridge) = _kernel(v, centres), _broken_line(problem.days[rows])
    kernel -= kernel[:count].mean(0)
    design = np.hstack([x, kernel, hats], dtype=np.float32, casting="same_kind")
    del x, kernel, hats  # three years of them are most of a backfill's memory
    kernel_ridge = KERNEL_RIDGE * (_kernel(centres, centres) + JITTER * np.eye(CENTRES))
    fitted, error = _fit(design, z, block_diag(linear_ridge, kernel_ridge, level_ridge), v)
    found[:, asked] = base[count:] + mean + size * fitted, size * error
    return found


def _inputs(surroundings: Surroundings, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """The neighbours' mean, x and v."""
    features, problem = surroundings.features(0, rows), surroundings.problem
    day_of_year = (problem.times - problem.times.astype("M8[Y]")) / np.timedelta64(1, "D")
    phases = 2 * np.pi * np.column_stack([day_of_year % 1, day_of_year / 365.25])[rows]
    calendar = (np.sqrt(2) * np.hstack([np.sin(phases), np.cos(phases)])).astype(np.float32)
    nearby, wind, weights = [], [], surroundings.weights[0]
    for other in surroundings.others:
        if (share := weights * other.present).any():
            there = other.values[rows]
            local = (there @ (share / share.sum()))[:, None]
            nearby.append(standard(there[:, np.argsort(-share)[: min(INSTRUMENTS, np.count_nonzero(share))]] - local))
            wind += [standard(local)] if other.is_direction else []
    departure, own = features.by_neighbour.pop("departure"), list(features.own.values())
    x = np.hstack([departure, *(each[:, :COURSES] for each in features.by_neighbour.values()), *own, *nearby, calendar])
    groups = {
        "own": own,
        "wind": wind,
        "calendar": [calendar],
        "departure": [(departure * features.similarity)[:, :DEPARTURES]],
    }
    v = np.hstack([WEIGHTS[name] * each for name, group in groups.items() for each in group])
    return features.base[rows], x.astype(np.float32), v.astype(np.float32)


def _kernel(left: Floats, right: Floats) -> Floats:
    squares = left @ (-2 * right.T)
    squares += 1 + (left**2).sum(1, keepdims=True)
    squares += (right**2).sum(1)
    return np.reciprocal(np.sqrt(squares.clip(1, out=squares), out=squares), out=squares)


def _broken_line(days: Floats) -> tuple[Floats, Floats]:
    """hat_j(t), (rows, knots), and the ridge on γ: the precision of a level that is forgotten over LEVEL_DAYS."""
    spacing = max(KNOT_DAYS, float(np.ptp(days)) / MOST_KNOTS)
    knots = np.arange(days.min(), days.max() + spacing, spacing)
    prior = np.exp(-np.abs(knots[:, None] - knots) / LEVEL_DAYS)
    apart = np.subtract.outer(days / spacing, knots / spacing).astype(np.float32)
    return (1 - np.abs(apart)).clip(0), LEVEL_RIDGE * np.linalg.inv(prior)


def _fit(design: Floats, z: Floats, ridge: Floats, v: Floats) -> tuple[Floats, Floats]:
    """The mean and standard error in the rows past those of z.

    The error has the shape of the fit's absolute residuals over v, and the size of those in blocks left out of a fit.
    """
    count = len(z)
    held = np.arange(count) // (BLOCK_SHARE * count) % HELD_EVERY == HELD_EVERY // 2
    blocks, spared = np.split(design[:count], np.flatnonzero(np.diff(held)) + 1), design[:count][held]
    gram, moment = sum(tried.T @ tried for tried in blocks[::2]) + ridge, (z * ~held) @ design[:count]
    gram[np.diag_indices_from(gram)] *= 1 + ROUNDING
    root = cho_factor(gram)
    misses = z[held] - spared @ cho_solve(root, moment).astype(np.float32)
    whole = cho_factor(gram + spared.T @ spared)
    fitted = design @ cho_solve(whole, moment + spared.T @ z[held]).astype(np.float32)
    residual = np.abs(z - fitted[:count])
    terms = standard(np.hstack([v, np.abs(v)]))
    shape = terms @ _ridge(terms[:count], residual - residual.mean(), LINEAR_RIDGE * np.eye(terms.shape[1]))
    shape = np.maximum(1 + shape / (residual.mean() + TINY), LEAST_SIZE)
    error = shape[count:] * np.sqrt(np.mean((misses / shape[:count][held]) ** 2))
    return fitted[count:], error


def _ridge(x: Floats, y: Floats, ridge: Floats) -> Floats:
    return np.linalg.solve(x.T @ x + ridge, x.T @ y).astype(np.float32)
