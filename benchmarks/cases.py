"""Networks, and weeks of them with observations hidden, for the scripts that measure accuracy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from mcweather.core.arrays import Floats, Mask
from mcweather.core.sites import Sites
from mcweather.filling.holdouts import hide
from mcweather.filling.physics import difference
from mcweather.methods.base import Problem
from mcweather.variables import VARIABLES

TEMPERATURE = "air_temperature"
SCENARIOS = ("block", "spread", "tail", "sensor")
HISTORY_DAYS = 56
# A station takes part in a week if it has this share of the best station's temperatures.
LEAST_COVERAGE = 0.6
TAIL_SHARE = 0.25


def read_networks(paths: Iterable[Path]) -> dict[str, xr.Dataset]:
    """NetCDF files as `mcweather.fill` takes them, in the built-in units, or folders of such files."""
    files = [file for path in paths for file in (sorted(path.glob("*.nc")) if path.is_dir() else [path])]
    return {file.stem: xr.load_dataset(file).transpose("time", "station", ...) for file in files}


def steps_per_day(data: xr.Dataset) -> int:
    return int(np.timedelta64(1, "D") / (data.time[1] - data.time[0]).values)


def weeks(data: xr.Dataset, count: int = 3) -> Iterator[xr.Dataset]:
    """The last week and some earlier ones, each with its history. In a short record they overlap."""
    day = steps_per_day(data)
    spacing = max(min(21 * day, (data.sizes["time"] - 8 * day) // (count + 1)), 0)
    for end in data.sizes["time"] - spacing * np.arange(count):
        part = data.isel(time=slice(max(end - (HISTORY_DAYS + 7) * day, 0), end))
        counts = part[TEMPERATURE][-7 * day :].count("time")
        yield part.isel(station=np.flatnonzero(counts > LEAST_COVERAGE * counts.max()))


@dataclass(frozen=True)
class Case:
    """`given` is `truth` without the `hidden` cells of the variables in `names`, all of which lie in its last week."""

    scenario: str
    truth: xr.Dataset
    given: xr.Dataset
    hidden: Mask
    names: list[str]

    @property
    def start(self) -> np.datetime64:
        return self.truth.time.values[-7 * steps_per_day(self.truth)]

    def scored(self, name: str) -> Mask:
        """The hidden observations of the stations that have some left."""
        return self.hidden & self.truth[name].notnull().values & self.given[name].notnull().values.any(0)

    def at_scored(self, name: str, result: xr.DataArray) -> Floats:
        return result.reindex_like(self.truth).values[self.scored(name)]

    def errors(self, name: str, filled: xr.DataArray) -> Floats:
        """A value that got no estimate is charged its station's mean."""
        estimates = self.at_scored(name, filled.reindex_like(self.truth).fillna(self.given[name].mean("time")))
        return difference(VARIABLES[name], estimates, self.at_scored(name, self.truth[name]))

    def problem(self, name: str) -> tuple[Problem, Mask]:
        """What a method is given for `name`, and the stations that are in it."""
        given, present = self.given, np.asarray(self.given[name].notnull().any("time"))
        known = [variable for variable in VARIABLES.values() if variable.name in given]
        matrices = {one.name: given[one.name].values[:, present].astype(float).clip(*one.limits) for one in known}
        sites = Sites(*(given[axis].values[present].astype(float) for axis in ("lat", "lon", "altitude")))
        values, wanted, minutes = matrices.pop(name), self.scored(name)[:, present], 1440 / steps_per_day(given)
        return Problem(VARIABLES[name], values, wanted, given.time.values, minutes, sites, matrices), present


def cases(network: xr.Dataset, scenarios: Sequence[str], count: int, seed: int) -> Iterator[Case]:
    """Each scenario in each of `count` weeks. Sensor is Block for the thermometer alone, and needs humidity."""
    day = steps_per_day(network)
    for number, truth in enumerate(weeks(network, count)):
        observed = truth[TEMPERATURE].notnull().values[-7 * day :]
        for scenario in scenarios:
            if scenario == "sensor" and "relative_humidity" not in truth:
                continue
            hidden, rng = np.zeros(truth[TEMPERATURE].shape, bool), np.random.default_rng([seed, number])
            if scenario == "tail":
                stations = hidden.shape[1]
                for station in rng.choice(stations, max(int(TAIL_SHARE * stations), 1), replace=False):
                    hidden[-rng.integers(max(day // 12, 1), 3 * day + 1) :, station] = True
            else:
                hidden[-7 * day :] = hide(observed, "spread" if scenario == "spread" else "block", day, rng)
            names = [TEMPERATURE] if scenario == "sensor" else [name for name in VARIABLES if name in truth]
            given = truth.assign({name: truth[name].where(~hidden) for name in names})
            yield Case(scenario, truth, given, hidden, names)


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))
