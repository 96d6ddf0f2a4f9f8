"""Fill one station from a background alone, by learning how it departs from it.

The departure d = y − b, scaled to unit variance, is a Gaussian process with the kernel

    k(t, t') = LEVEL + x_t·x_t' + p(t − t') (CYCLE + w_t·w_t' + SPELL exp(−|t − t'| / SPELL_DAYS))
               + MEMORY exp(−|t − t'| / MEMORY_HOURS) + [t = t'] NOISE

x and w are the model's weather, and p is periodic in the day. So the departure has a daily cycle, whose size follows
the weather: a town is warmest on calm, clear nights. What is left is kriged from the gap's edges, as in `auto`.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.compiled import compiled
from mcweather.core.runs import runs
from mcweather.core.solar import is_night
from mcweather.methods.auto.features import standard
from mcweather.methods.auto.kriging import Bridge, autocovariances
from mcweather.methods.auto.station import sample_rows
from mcweather.methods.auto.sunlight import sky
from mcweather.methods.base import TINY, TINY_VARIANCE, Estimate, Problem
from mcweather.methods.covariates import definition, future_mean, linearised, past_mean, smoothed
from mcweather.methods.gaussian import Process
from mcweather.methods.linear import interpolate
from mcweather.variables import Variable

# What the station must share with the background, and the most instants to fit on, half an hour or more apart.
LEAST_HOURS, INSTANTS, CLOSEST_HOURS = 24, 700, 0.5
MOST_EDGES = 100
# Variances, in units of that of the departure, and their time constants.
LEVEL, CYCLE, SPELL, MEMORY, NOISE = 1, 0.2, 0.1, 0.8, 0.03
SPELL_DAYS, MEMORY_HOURS = 2, 4
# The weights of x and w, and the width of p in radians of the day.
WEATHER, CYCLE_WEATHER, CYCLE_WIDTH = 0.2, 0.2, 1
# The hours over which the model's level and its tendency are taken.
LEVEL_HOURS, TENDENCY_HOURS = 8, 1.5
# The showers' worth of rain at which a gauge is believed as much as the model.
PRIOR_SHOWERS = 5
INFORMANTS = ("wind_speed", "surface_downwelling_shortwave_flux_in_air", "relative_humidity")


def informants(problem: Problem) -> list[Variable]:
    """The variables of a background that bear on this one."""
    others = (each for each in problem.variables.values() if each.standard_name in INFORMANTS)
    return list(dict.fromkeys([problem.variable, *others]))


def is_known(problem: Problem) -> Mask:
    """(N,): the stations that share enough of their record with the background."""
    shared = problem.observed & np.isfinite(problem.background[problem.variable.name])
    return np.asarray(shared.sum(0) >= max(LEAST_HOURS * 60 / problem.step_minutes, LEAST_HOURS / 2))


def estimate(problem: Problem) -> Estimate:
    """The problem has one station."""
    model, values = problem.background[problem.variable.name], problem.values
    if problem.variable.kind == "amount":
        return _rain(values, model)
    scale: Floats = np.ones((1, 1))
    if problem.variable.needs_sun and problem.sites.located.all():
        scale, day = sky(problem), ~is_night(problem.times, problem.sites, problem.step_minutes)
        values = np.where(day, values, np.nan) if (day & np.isfinite(values + model)).any() else values
    departure, rows = ((values - model) / scale)[:, 0], np.flatnonzero(problem.wanted)
    found, known = np.full((2, *values.shape), np.nan), np.isfinite(departure)
    if known.sum() > 1 and len(rows):
        expected, variance = _posterior(problem, interpolate(model / scale)[:, 0], departure)
        residual = departure - expected
        bridge = Bridge.of(known, rows, autocovariances(residual[:, None], problem.steps_per_hour)[0])
        found[:, rows, 0] = expected[rows] + bridge.carry(residual), np.sqrt(variance[rows] + bridge.variance)
    return Estimate(model + found[0] * scale, found[1] * scale)


def _posterior(problem: Problem, model: Floats, departure: Floats) -> tuple[Floats, Floats]:
    """The process's mean and variance (T,), at its likeliest scale. They are smooth, so a few instants will do."""
    hour, known = problem.steps_per_hour, np.isfinite(departure)
    spacing = max(round(CLOSEST_HOURS * hour), 1)
    sample = _sample(problem, known, spacing)
    x, w = _weather(problem, model)
    lag = np.arange(len(model)) / problem.steps_per_day
    periodic = np.exp(-2 * (np.sin(np.pi * lag) / CYCLE_WIDTH) ** 2)
    timely = LEVEL + periodic * (CYCLE + SPELL * np.exp(-lag / SPELL_DAYS)) + MEMORY * np.exp(-24 * lag / MEMORY_HOURS)

    rows = np.arange(len(model))
    knots = np.union1d(rows[::spacing], sample)
    inside = knots[maximum_filter1d(problem.wanted[:, 0], 2 * spacing + 1)[knots]]
    instants, at_knots = np.r_[sample, knots, inside], slice(len(sample), len(sample) + len(knots))
    x, w, timely, periodic = (each.astype("f4") for each in (x[instants], w[instants], timely, periodic))

    def kernel(these: slice, others: slice) -> Floats:
        block = x[these] @ x[others].T
        _combine(block, w[these] @ w[others].T, instants[these], instants[others], timely, periodic)
        return block

    process, mean = Process(kernel, np.full(len(sample), NOISE)), departure[sample].mean()
    target, in_gaps = departure[sample] - mean, slice(at_knots.stop, None)
    left = timely[0] + (x[in_gaps] ** 2).sum(1) + (w[in_gaps] ** 2).sum(1) - process.explained(in_gaps)
    variance = np.mean(process.whitened(target) ** 2) * np.interp(rows, inside, left.clip(0))
    return mean + np.interp(rows, knots, process.mean(target, at_knots)), variance


@compiled(fastmath=True)
def _combine(linear: Floats, cyclic: Floats, rows: Ints, columns: Ints, timely: Floats, periodic: Floats) -> None:
    """Turn x·x' into k without its noise, given w·w' and both sides' instants."""
    for row in range(len(rows)):
        for column in range(len(columns)):
            lag = np.uint64(abs(rows[row] - columns[column]))
            linear[row, column] += timely[lag] + periodic[lag] * cyclic[row, column]


def _sample(problem: Problem, known: Mask, spacing: int) -> Ints:
    """Instants from all over the record, and those at the edges of the longest gaps."""
    seen = replace(problem, values=np.where(known[:, None], problem.values, np.nan))
    _, first, length = runs(problem.wanted)
    longest = np.argsort(-length, kind="stable")[:MOST_EDGES]
    edges = np.r_[first[longest] - 1, (first + length)[longest]]
    edges = edges[np.r_[known, False][edges]]
    return np.union1d(sample_rows(seen, min(INSTANTS, int(known.sum()) // spacing + 1)), edges)


def _weather(problem: Problem, model: Floats) -> tuple[Floats, Floats]:
    """x: the model's level, swing and tendency, and its other variables. w: the size of its swing, and those again."""
    hour = problem.steps_per_hour
    level = smoothed(model, LEVEL_HOURS * hour)
    tendency = future_mean(model, TENDENCY_HOURS * hour) - past_mean(model, TENDENCY_HOURS * hour)
    others = [
        interpolate(linearised(definition(problem, name), matrix))[:, 0]
        for name, matrix in problem.background.items()
        if name != problem.variable.name and np.isfinite(matrix).any()
    ]
    x = standard(np.column_stack([level, model - level, tendency, *others]))
    w = standard(np.column_stack([smoothed(np.abs(model - level), LEVEL_HOURS * hour), *others]))
    return WEATHER * x, CYCLE_WEATHER * w / np.sqrt(w.shape[1])


def _rain(values: Floats, model: Floats) -> Estimate:
    """A model drizzles. So only its wettest steps stay wet, as many as at the gauge, and they get the gauge's total.

    The variance grows linearly with the model's rain.
    """
    both = np.isfinite(values + model)
    gauge, there = values[both], model[both]
    if not (there > 0).any():
        return Estimate(model, np.sqrt(np.mean(gauge**2) + model**2))
    prior = PRIOR_SHOWERS * (there**2).sum() / there.sum()
    wet_share = ((gauge > 0).sum() + PRIOR_SHOWERS) / ((there > 0).sum() + PRIOR_SHOWERS)
    least = np.quantile(there[there > 0], max(1 - wet_share, 0))
    scale = (gauge.sum() + prior) / (there.sum() + prior) * there.sum() / there[there >= least].sum()
    rain = scale * model * (model >= least)
    squares, quiet = (rain[both] - gauge) ** 2, there <= TINY
    floor = squares[quiet].sum() / max(int(quiet.sum()), 1) + TINY_VARIANCE
    return Estimate(rain, np.sqrt(floor + model * squares[~quiet].sum() / there.sum()))
