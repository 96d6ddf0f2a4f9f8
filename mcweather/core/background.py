"""A background: model data at the stations, on the model's own times and in our names and units."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from mcweather.core.arrays import Floats, Ints, Times
from mcweather.core.messages import format_list
from mcweather.core.times import until_end
from mcweather.variables import Variable

# Values further apart than this many of the model's usual steps have a hole between them.
HOLE_STEPS = 2.5


@dataclass(frozen=True)
class Background:
    """Matrices (times, stations), with a column for each station of the observations and NaN where there is none.

    As in observations, a total or a mean of radiation belongs to the step that ends at its stamp.
    """

    times: Times
    values: dict[str, Floats]

    def describe(self, ids: np.ndarray) -> str:
        """What it holds and lacks, and a checksum that tells one version from another."""
        held = np.any([np.isfinite(matrix) for matrix in self.values.values()], axis=0)
        first, last = np.datetime_as_string(self.times[held.any(1)][[0, -1]], "m")
        version = hashlib.sha256(b"".join(each.tobytes() for each in (self.times, *self.values.values()))).hexdigest()
        lacking = "" if held.any(0).all() else f" It has nothing for {format_list(ids[~held.any(0)].tolist())}."
        return f"{', '.join(self.values)} from {first} to {last} UTC, version {version[:12]}.{lacking}"

    def at(self, variables: Iterable[Variable], times: Times, step_minutes: float, stations: Ints) -> dict[str, Floats]:
        """On a network's grid, for those of the `variables` that it has."""
        own, wanted = ((each - times[0]) / np.timedelta64(1, "m") for each in (self.times, times))
        wanted += until_end(timedelta(minutes=step_minutes), times[0].astype("M8[us]").item()) / timedelta(minutes=1)
        if len(self.times) > 1 and not (self.times - self.times.astype("M8[D]")).any():  # dates
            own += 1440
        found = {}
        for variable in variables:
            if variable.name in self.values:
                columns = (
                    _on_grid(variable, own, self.values[variable.name][:, at], wanted, step_minutes) for at in stations
                )
                found[variable.name] = np.array(list(columns)).T
        return {name: matrix for name, matrix in found.items() if np.isfinite(matrix).any()}


def _on_grid(variable: Variable, minutes: Floats, values: Floats, wanted: Floats, step: float) -> Floats:
    known = np.isfinite(values)
    if known.sum() < 2:
        return np.full(len(wanted), np.nan)
    minutes, values = minutes[known], values[known].astype(float)
    own_step = float(np.median(np.diff(minutes)))
    if variable.kind in ("amount", "sunshine"):
        return _mean_over(minutes, values / own_step, own_step, wanted, step) * step
    if step > max(own_step, 60) and variable.aggregation in ("maximum", "minimum"):
        return _extreme_over(getattr(np, variable.aggregation), minutes, values, own_step, wanted, step)
    if step > max(own_step, 60) and variable.kind == "direction":
        east, north = (
            _mean_over(minutes, wave(np.radians(values)), own_step, wanted, step) for wave in (np.sin, np.cos)
        )
        return np.degrees(np.arctan2(east, north)) % 360
    if step > own_step and variable.aggregation_over(step) == "mean" and variable.kind != "direction":
        return _mean_over(minutes, values, own_step, wanted, step)
    if variable.kind == "solar":
        minutes, wanted = minutes - own_step / 2, wanted - step / 2
    # The ends reach half a step further, so that a mean covers its whole interval.
    ends = np.r_[minutes[0] - own_step / 2, minutes, minutes[-1] + own_step / 2]
    covered = (wanted >= ends[0]) & (wanted <= ends[-1])
    for hole in np.flatnonzero(np.diff(ends) > HOLE_STEPS * own_step):
        covered[np.searchsorted(wanted, ends[hole], "right") : np.searchsorted(wanted, ends[hole + 1])] = False
    if variable.kind == "direction":
        return np.where(covered, np.interp(wanted, minutes, np.unwrap(values, period=360)) % 360, np.nan)
    return np.where(covered, np.interp(wanted, minutes, values), np.nan)


def _extreme_over(
    extreme: np.ufunc, minutes: Floats, values: Floats, own_step: float, wanted: Floats, step: float
) -> Floats:
    first, stop = (np.searchsorted(minutes, edge, "right") for edge in (wanted - step, wanted))
    found = extreme.reduceat(np.append(values, np.nan), np.column_stack([first, stop]).ravel())[::2]
    return np.where(stop - first >= step // own_step, found, np.nan)


def _mean_over(minutes: Floats, values: Floats, own_step: float, wanted: Floats, step: float) -> Floats:
    """The mean over each wanted step, of values that each hold for the model's step before their stamp."""
    lengths = np.minimum(np.diff(minutes, prepend=-np.inf), own_step)
    ends = np.column_stack([minutes - lengths, minutes]).ravel()

    def integral(rate: Floats) -> Floats:
        running = np.column_stack([np.zeros_like(rate), rate * lengths]).ravel().cumsum()
        return np.interp(wanted, ends, running) - np.interp(wanted - step, ends, running)

    return np.where(np.isclose(integral(np.ones_like(values)), step), integral(values) / step, np.nan)
