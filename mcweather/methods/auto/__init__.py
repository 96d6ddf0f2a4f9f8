"""The default method: GRALS, refined with graphs learned from history and with a model per station."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from mcweather.core.arrays import Floats, Ints
from mcweather.core.parallel import in_parallel
from mcweather.core.solar import clear_sky, is_night
from mcweather.methods import grals
from mcweather.methods.auto import field, rain
from mcweather.methods.auto.features import Surroundings, instruments
from mcweather.methods.auto.kriging import Bridge, autocovariances
from mcweather.methods.auto.station import StationModels, sample_rows
from mcweather.methods.auto.variance import Spread
from mcweather.methods.base import Estimate, MethodOptions, Problem

# With fewer instants than this there is no history to learn from.
LEAST_INSTANTS = 36
TWILIGHT = 30  # W m-2

SEARCH = {"prior_weight": (1, 2, 4), "station_weight": (0.5, 0.8, 0.95)}


class Options(MethodOptions):
    learns_from_history: ClassVar[bool] = True
    allows_fallback: ClassVar[bool] = True

    # How many samples per station the graph of distance and altitude is worth against the learned one.
    prior_weight: float = Field(default=2, gt=0)
    # The station models' share of the estimate, and the number of instants that each is fitted on.
    station_weight: float = Field(default=0.8, ge=0, le=1)
    station_instants: int = Field(default=1100, ge=50, le=5000)


def estimate(problem: Problem, options: Options) -> Estimate:
    if problem.reporting.sum() < LEAST_INSTANTS:
        return grals.estimate(problem, grals.Options())
    if problem.variable.kind == "amount":
        return rain.estimate(problem)
    return _radiation(problem, options) if problem.variable.kind == "solar" else _refined(problem, options)


def _radiation(problem: Problem, options: Options) -> Estimate:
    """Daylight alone, and relative to a clear sky, so that low sun and high sun teach each other."""
    where = problem.times, problem.sites, problem.step_minutes
    daylight = problem.observed & ~is_night(*where)
    if not problem.sites.located.any() or daylight.any(1).sum() < LEAST_INSTANTS:
        return _refined(problem, options)
    daylight |= problem.observed & ~daylight.any(0)
    scale = clear_sky(*where) + TWILIGHT
    # Passing clouds make a poor teacher, so the positions count for more.
    cautious = Options(
        prior_weight=4 * options.prior_weight,
        station_weight=options.station_weight / 2,
        station_instants=options.station_instants,
    )
    relative = _refined(replace(problem, values=np.where(daylight, problem.values / scale, np.nan)), cautious)
    assert relative.standard_error is not None
    return Estimate(relative.values * scale, relative.standard_error * scale)


def _refined(problem: Problem, options: Options) -> Estimate:
    completion = field.complete(problem, prior_weight=options.prior_weight)
    surprises = problem.values - completion.expected
    stations = np.flatnonzero(problem.wanted.any(0))
    covariances = autocovariances(surprises[:, stations], 60 / problem.step_minutes)
    sample = sample_rows(problem, options.station_instants)
    modelled = len(problem.sites) > 1 and options.station_weight > 0
    others = list(instruments(problem, completion.related)) if modelled else []
    surroundings = Surroundings(problem, completion.values, others, sample)
    models = StationModels(problem, surroundings, sample)
    spread = Spread(problem, completion.values, surprises, surroundings.precision)

    def fill_station(at: int) -> tuple[Ints, Floats, Floats]:
        station = stations[at]
        rows, expected = np.flatnonzero(problem.wanted[:, station]), completion.expected[:, station].copy()
        edges = problem.edges[:, station]
        bridge = Bridge.of(np.isfinite(edges), rows, covariances[at])
        if modelled and problem.observed[sample, station].sum() >= LEAST_INSTANTS:
            needed = np.union1d(rows, bridge.support)
            own = models.predict(station, needed, expected)
            expected[needed] += options.station_weight * (own - expected[needed])
        miss = edges - expected
        # What is carried in from a doubted edge may be the sensor's fault, so it all counts as error.
        doubt = bridge.carry(np.where(problem.observed[:, station], 0, miss))
        return rows, expected[rows] + bridge.carry(miss), spread.variance(station, rows, bridge.variance) + doubt**2

    values, variance = completion.values.copy(), np.zeros(problem.values.shape)
    for station, (rows, mean, left) in zip(stations, in_parallel(fill_station, range(len(stations))), strict=True):
        values[rows, station], variance[rows, station] = mean, left
    return Estimate(values, np.sqrt(variance))
