"""The default method: GRALS, refined with graphs learned from history and with a model per station.

For a station's observations y, at each instant t of a gap:

    e_t = g_t + w (p_t − g_t)             g is the network's prediction (`field`), and p the station's own (`station`)
    ŷ_t = e_t + Σ_k λ_tk (y_k − e_k)      k runs over observations around the gap (`kriging`)

with w = `station_weight`. A background corrects g where it helps (`guidance`). `variance` gives the error, and `rain`
has a model of its own. Shapes are written with T instants and N stations.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from mcweather.core.arrays import Floats, Ints
from mcweather.core.parallel import in_parallel
from mcweather.core.solar import is_night
from mcweather.methods import grals
from mcweather.methods.auto import field, guidance, rain
from mcweather.methods.auto.features import Surroundings, instruments
from mcweather.methods.auto.kriging import Bridge, autocovariances
from mcweather.methods.auto.station import StationModels, sample_rows
from mcweather.methods.auto.sunlight import sky
from mcweather.methods.auto.variance import ErrorVariance
from mcweather.methods.base import Estimate, MethodOptions, Problem

# With fewer instants than this there is no history to learn from.
LEAST_INSTANTS = 36
# Factors on radiation's options. Passing clouds make a poor teacher, so the positions count for more.
SOLAR_FACTORS = {"prior_weight": 4, "station_weight": 0.5}

SEARCH = {"prior_weight": (1, 2, 4), "station_weight": (0.5, 0.8, 0.95)}


class Options(MethodOptions):
    learns_from_history: ClassVar[bool] = True
    allows_fallback: ClassVar[bool] = True
    learns_from_years: ClassVar[bool] = True

    # The pseudo-count per station of the prior from distance and altitude, against the learned covariance.
    prior_weight: float = Field(default=2, gt=0)
    # The station models' share of the estimate, and the number of instants that each is fitted on.
    station_weight: float = Field(default=0.8, ge=0, le=1)
    station_instants: int = Field(default=1100, ge=50, le=5000)


def estimate(problem: Problem, options: Options) -> Estimate:
    if problem.reporting.sum() < LEAST_INSTANTS:
        return grals.estimate(problem, grals.Options())
    if problem.variable.kind == "amount":
        return rain.estimate(problem)
    return _radiation(problem, options) if problem.variable.needs_sun else _refined(problem, options)


def _radiation(problem: Problem, options: Options) -> Estimate:
    """Fill the share of the clear sky, from daylight alone."""
    daylight = problem.observed & ~is_night(problem.times, problem.sites, problem.step_minutes)
    if not problem.sites.located.any() or daylight.any(1).sum() < LEAST_INSTANTS:
        return _refined(problem, options)
    daylight |= problem.observed & ~daylight.any(0)
    scale = sky(problem)
    options = options.model_copy(update={name: by * getattr(options, name) for name, by in SOLAR_FACTORS.items()})
    model = {name: matrix / scale for name, matrix in problem.background.items() if name == problem.variable.name}
    shares = replace(problem, values=np.where(daylight, problem.values / scale, np.nan), background=model)
    relative = _refined(shares, options)
    assert relative.standard_error is not None
    return Estimate(relative.values * scale, relative.standard_error * scale)


def _refined(problem: Problem, options: Options) -> Estimate:
    """The module's equations, for every station that has a gap."""
    completion = field.complete(problem, prior_weight=options.prior_weight)
    stations = np.flatnonzero(problem.wanted.any(0))
    sample = sample_rows(problem, options.station_instants)
    modelled = len(problem.sites) > 1 and options.station_weight > 0
    others = list(instruments(problem, completion.related)) if modelled else []
    models = StationModels(problem, Surroundings(problem, completion.values, others, sample), sample)
    guided = dict(guidance.corrections(models.surroundings, stations, completion.expected))
    for at, change in guided.items():
        completion.expected[:, at] += change
    loo_residuals = problem.values - completion.expected
    covariances = autocovariances(loo_residuals[:, stations], problem.steps_per_hour)
    errors = ErrorVariance(problem, completion.values, loo_residuals, models.surroundings.precision)

    def fill_station(station: int, covariance: Floats) -> tuple[Ints, Floats, Floats]:
        rows, expected = np.flatnonzero(problem.wanted[:, station]), completion.expected[:, station].copy()
        bridge = Bridge.of(problem.observed[:, station], rows, covariance)
        if modelled and problem.observed[sample, station].sum() >= LEAST_INSTANTS:
            needed = np.union1d(rows, bridge.support)
            own = models.predict(station, needed, expected, guided.get(station))
            expected[needed] += options.station_weight * (own - expected[needed])
        residual = problem.values[:, station] - expected
        return rows, expected[rows] + bridge.carry(residual), errors.at(station, rows, bridge.variance)

    values, variance = completion.values.copy(), np.zeros(problem.values.shape)
    filled = in_parallel(lambda at: fill_station(stations[at], covariances[at]), range(len(stations)))
    for station, (rows, mean, left) in zip(stations, filled, strict=True):
        values[rows, station], variance[rows, station] = mean, left
    return Estimate(values, np.sqrt(variance))
