"""Hourly, daily and monthly statistics, each with its counts of observed, filled and missing values."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from mcweather.core.arrays import Floats, Mask
from mcweather.core.result import GRID, series_names, step_of
from mcweather.core.times import DAY, TICK
from mcweather.flags import Status
from mcweather.outputs import cf
from mcweather.outputs.parts import run_ids
from mcweather.outputs.provenance import Provenance
from mcweather.outputs.tables import Block
from mcweather.variables import Variable

Every = Literal["hour", "day", "month"]
# Sums and extremes over (interval, station), from which the statistics follow.
Sums = dict[str, np.ndarray]

COUNTS = ("observed", "filled", "missing")
DURATIONS = {"hour": "PT1H", "day": "P1D", "month": "P1M"}
# As WMO advises, no monthly value when this many days are missing, in all or in a row.
_MISSING_DAYS, _MISSING_DAYS_IN_A_ROW = 11, 5
_CELL_METHODS = {"total": "sum"}


@dataclass(frozen=True)
class Rules:
    period: Every
    # The share of an hour's or a day's values that anything but a total needs. A total needs all.
    min_coverage: float = 0.8
    # Count the estimates as missing.
    observed_only: bool = False
    # Only these; the others may still serve as weights.
    variables: tuple[str, ...] = ()


def statistics(variable: Variable) -> tuple[str, ...]:
    if variable.categories:
        return ("mode",)
    if variable.kind == "direction":
        return ("mean",)
    return {"sum": ("total",), "maximum": ("maximum",)}.get(variable.aggregation, ("mean", "minimum", "maximum"))


def whole_periods(start: pd.Timestamp, end: pd.Timestamp, period: Every) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Widen the stamps `start`..`end` to whole hours, days or months."""
    frequency = {"hour": "h", "day": "D", "month": "M"}[period]
    first, last = (start - TICK).to_period(frequency), (end - TICK).to_period(frequency)
    return first.start_time + TICK, (last + 1).start_time


def aggregate(parts: Iterator[xr.Dataset], provenance: Provenance, rules: Rules) -> Iterator[xr.Dataset]:
    """Reduce the parts of a result, which must break between days. `time` becomes the start of each period."""
    if (first := next(parts, None)) is None:
        return
    variables = [provenance.variable(name) for name in rules.variables or series_names(first)]
    length = pd.Timedelta(1, "h" if rules.period == "hour" else "D")
    tallies = (_tally_part(part, variables, length, rules) for part in chain([first], parts))
    if rules.period != "month":
        for tally in tallies:
            yield _finish(tally.assign(end=tally["time"] + length), variables)
        return
    days = (days for tally in tallies for _, days in tally.resample(time="MS"))
    for month, pieces in groupby(days, lambda days: days.indexes["time"][0].to_period("M")):
        yield _finish(_tally_month(list(pieces), month, variables), variables)


def aggregate_fields(part: xr.Dataset, provenance: Provenance) -> cf.Fields:
    """The CF form of what `aggregate` gives."""
    starts = part["time"].to_numpy()
    fields = cf.time_fields(starts, starts, part["end"].to_numpy(), "Start of the period, UTC")
    for variable in map(provenance.variable, part.attrs["variables"]):
        counts = {f"{variable.name}_{count}": count for count in COUNTS}
        for statistic in statistics(variable):
            name = f"{variable.name}_{statistic}"
            attributes = cf.quantity(variable, part[name].dtype)
            attributes |= {
                "long_name": f"{attributes['long_name']}: {statistic}",
                "cell_methods": f"time: {_CELL_METHODS.get(statistic, statistic)}",
                "ancillary_variables": " ".join(counts),
            }
            fields[name] = xr.Variable(GRID, part[name].to_numpy(), attributes)
        shared = {"units": "1", "coverage_content_type": "qualityInformation"}
        for name, count in counts.items():
            fields[name] = xr.Variable(GRID, part[name].to_numpy(), {"long_name": f"Values {count}", **shared})
    return fields


def aggregate_blocks(part: xr.Dataset, provenance: Provenance) -> list[Block]:
    """The table form of what `aggregate` gives."""
    return [
        (
            variable,
            {
                "start": part["time"].to_numpy()[:, None],
                "end": part["end"].to_numpy()[:, None],
                "station": part["station"].to_numpy(),
                "variable": np.array([variable.name]),
                "statistic": np.array([statistic]),
                "value": part[f"{variable.name}_{statistic}"].to_numpy(),
                **{count: part[f"{variable.name}_{count}"].to_numpy() for count in COUNTS},
            },
        )
        for variable in map(provenance.variable, part.attrs["variables"])
        for statistic in statistics(variable)
    ]


def _tally_part(part: xr.Dataset, variables: list[Variable], length: pd.Timedelta, rules: Rules) -> xr.Dataset:
    """Sums by hour or day. A field is named `NAME.what`, which no variable can be."""
    part = part.transpose(*GRID, ...)
    starts, rows = np.unique((part.indexes["time"] - TICK).floor(length), return_index=True)
    expected = length // step_of(part)
    fields: dict[str, tuple] = {}
    for variable in variables:
        values = _readings(part, variable, rules)
        present = _sum(np.isfinite(values), rows)
        observed = _sum(part[f"{variable.name}_status"].to_numpy() == Status.OBSERVED, rows)
        needed = 1 if statistics(variable) == ("total",) else rules.min_coverage
        tally = {"observed": observed, "filled": present - observed, "missing": expected - present}
        tally |= {"enough": (present > 0) & (present / expected >= needed)}
        tally |= _tally_values(values, _weights(part, variable, rows, rules), variable, rows)
        fields |= {f"{variable.name}.{what}": (GRID, array) for what, array in tally.items()}
    stations = {name: column for name, column in part.coords.items() if column.dims == ("station",)}
    attributes = {"step_minutes": part.attrs["step_minutes"], "runs": set() if rules.observed_only else run_ids(part)}
    return xr.Dataset(fields, {"time": starts, **stations}, attributes)


def _readings(part: xr.Dataset, variable: Variable, rules: Rules) -> Floats:
    """An overshoot, such as a trace of rain given as -0.1, is read as the limit."""
    values = np.clip(part[variable.name].to_numpy().astype(float), *variable.limits)
    if rules.observed_only:
        values[part[f"{variable.name}_status"].to_numpy() != Status.OBSERVED] = np.nan
    return values


def _weights(part: xr.Dataset, variable: Variable, rows: np.ndarray, rules: Rules) -> Floats | float:
    """A direction weighs as its speed. Where that is unknown, the interval's mean speed stands in, or else 1."""
    if variable.magnitude is None or variable.magnitude not in part:
        return 1.0
    speeds = np.maximum(_readings(part, Variable(name=variable.magnitude), rules), 0)
    usual = np.nan_to_num(_mean(speeds, rows), nan=1)
    return np.where(np.isnan(speeds), np.repeat(usual, np.diff(rows, append=len(speeds)), axis=0), speeds)


def _tally_values(values: Floats, weights: Floats | float, variable: Variable, rows: np.ndarray) -> Sums:
    if variable.categories:
        return {f"count{code}": _sum(values == code, rows) for code in range(len(variable.categories))}
    if variable.kind == "direction":
        angles = np.radians(values)
        return {"east": _mean(weights * np.sin(angles), rows), "north": _mean(weights * np.cos(angles), rows)}
    return {
        "total": _sum(np.nan_to_num(values), rows),
        "mean": _mean(values, rows),
        "minimum": np.fmin.reduceat(values, rows),
        "maximum": np.fmax.reduceat(values, rows),
    }


def _sum(values: Floats | Mask, rows: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, rows, dtype=np.int32 if values.dtype == bool else float)


def _mean(values: Floats, rows: np.ndarray) -> Floats:
    with np.errstate(invalid="ignore"):
        return _sum(np.nan_to_num(values), rows) / _sum(np.isfinite(values), rows)


def _tally_month(pieces: list[xr.Dataset], month: pd.Period, variables: list[Variable]) -> xr.Dataset:
    """A monthly mean is the mean of the daily ones. Extremes are taken over every value."""
    days = xr.concat(pieces, "time", data_vars="all", coords="minimal", compat="override", join="exact")
    calendar = pd.date_range(month.start_time, periods=month.days_in_month)
    expected = month.days_in_month * (DAY // step_of(days))
    fields: dict[str, tuple] = {}
    for variable in variables:
        daily = _tally_of(days, variable)
        enough = daily.pop("enough")
        tally = {what: _over_days(what, array, enough) for what, array in daily.items()}
        tally["missing"] = (expected - tally["observed"] - tally["filled"]).astype(np.int32)
        lacking = ~days[f"{variable.name}.enough"].reindex(time=calendar, fill_value=False).to_numpy()
        tally["enough"] = _month_suffices(lacking, variable)
        fields |= {f"{variable.name}.{what}": (GRID, array[None]) for what, array in tally.items()}
    coordinates = {**days.drop_vars("time").coords, "time": [month.start_time]}
    attributes = days.attrs | {"runs": set().union(*(piece.attrs["runs"] for piece in pieces))}
    return xr.Dataset(fields | {"end": ("time", [(month + 1).start_time])}, coordinates, attributes)


def _over_days(what: str, daily: np.ndarray, enough: Mask) -> np.ndarray:
    if what in ("mean", "east", "north"):
        return _mean(np.where(enough, daily, np.nan), np.array([0]))[0]
    return {"minimum": np.fmin, "maximum": np.fmax}.get(what, np.add).reduce(daily, dtype=daily.dtype)


def _month_suffices(lacking: Mask, variable: Variable) -> Mask:
    too_many = 1 if statistics(variable) == ("total",) else _MISSING_DAYS
    in_a_row = sliding_window_view(lacking, _MISSING_DAYS_IN_A_ROW, axis=0).all(axis=-1).any(axis=0)
    return (lacking.sum(axis=0) < too_many) & ~in_a_row


def _tally_of(tallies: xr.Dataset, variable: Variable) -> Sums:
    prefix = f"{variable.name}."
    return {str(x).removeprefix(prefix): tallies[x].to_numpy() for x in tallies if str(x).startswith(prefix)}


def _finish(tallies: xr.Dataset, variables: list[Variable]) -> xr.Dataset:
    result = xr.Dataset({"end": tallies["end"]}, tallies.coords, tallies.attrs)
    for variable in variables:
        tally = _tally_of(tallies, variable)
        for statistic in statistics(variable):
            values = np.where(tally["enough"], _statistic(tally, variable, statistic), np.nan)
            result[f"{variable.name}_{statistic}"] = (GRID, values)
        for count in COUNTS:
            result[f"{variable.name}_{count}"] = (GRID, tally[count])
    return result.assign_attrs(variables=[variable.name for variable in variables])


def _statistic(tally: Sums, variable: Variable, statistic: str) -> np.ndarray:
    if variable.categories:
        return np.argmax([tally[f"count{code}"] for code in range(len(variable.categories))], axis=0)
    if variable.kind == "direction":
        direction = np.degrees(np.arctan2(tally["east"], tally["north"])).round(9) % 360
        return np.where(np.hypot(tally["east"], tally["north"]) > 1e-9, direction, np.nan)
    # Sums are rid of their floating-point dust: 0.1 + 0.2 mm is 0.3.
    return tally[statistic].round(10) if statistic in ("mean", "total") else tally[statistic]
