"""`mcweather.summarise`."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.attributes import described_variable
from mcweather.core.result import CREDIT, GRID, series_names, step_of, with_ids
from mcweather.errors import InputError
from mcweather.outputs.aggregate_layout import aggregate_attributes, aggregate_fields
from mcweather.outputs.aggregates import aggregate
from mcweather.outputs.parts import reader_of
from mcweather.outputs.periods import Every
from mcweather.outputs.provenance import Provenance
from mcweather.outputs.statistics import Rules, Threshold


def summarise(
    result: xr.Dataset,
    every: Every = "day",
    day_ends: str = "00:00",
    timezone: str = "UTC",
    *,
    variables: str | Sequence[str] | None = None,
    thresholds: Mapping[str, str] | None = None,
    min_coverage: float = 0.8,
    observed_only: bool = False,
) -> xr.Dataset:
    """Means, extremes, totals and counts of days that the filling does not bias, each with its standard error.

    Parameters
    ----------
    result : xarray.Dataset
        From `mcweather.fill`, or a NetCDF file of a series. Its members, if it has any, make no difference.
    every : {"hour", "day", "month", "year"}
    day_ends : str
        The time on the clock of `timezone` at which a day ends, such as "07:00".
    timezone : str
        A name such as "Europe/Brussels", or an offset such as "+01:00".
    variables : str or sequence of str, optional
        By default all.
    thresholds : mapping, optional
        Further counts of days, such as ``{"hot_days": "air_temperature_maximum >= 30"}``.
    min_coverage : float
        The share of an hour's or a day's values that a mean or an extreme needs. A total needs all.
    observed_only : bool
        Count the estimates as missing.

    Returns
    -------
    xarray.Dataset
        Over `time`, the start of the period in UTC, and `station`: NAME_maximum, NAME_maximum_standard_error and so
        on, and the counts NAME_observed, NAME_filled, NAME_missing and NAME_suspect.

    Raises
    ------
    mcweather.errors.InputError
        If `result` is none, or an argument cannot be used.

    Examples
    --------
    >>> import mcweather
    >>> times = pd.date_range("2024-06-01 01:00", periods=24, freq="h")
    >>> table = pd.DataFrame({"time": times, "station": "A", "air_temperature": np.linspace(10, 21.5, 24)})
    >>> daily = summarise(mcweather.fill(table))
    >>> daily.air_temperature_maximum.item(), daily.air_temperature_maximum_standard_error.item()
    (21.5, 0.0)
    """
    rules = Rules(
        every,
        min_coverage,
        observed_only,
        variables=(variables,) if isinstance(variables, str) else tuple(variables or ()),
        day_ends=day_ends,
        timezone=timezone,
        thresholds=tuple(Threshold.parse(f"{name}: {test}") for name, test in (thresholds or {}).items()),
    )
    result = _on_its_grid(result)
    origin = Provenance(variables={name: described_variable(name, result[name].attrs) for name in series_names(result)})
    start, end = result.indexes["time"][[0, -1]]
    parts = aggregate(reader_of(result), origin, start, end, rules)
    whole = xr.concat(list(parts), "time", data_vars="all", coords="minimal", compat="override", join="exact")
    fields = aggregate_fields(whole, origin, rules)
    fields["time_bnds"] = xr.Variable(("time", "bounds"), np.column_stack([whole["time"], whole["end"]]))
    time = xr.Variable("time", whole["time"].to_numpy(), {"long_name": fields.pop("time").attrs["long_name"]})
    kept = {key: result.attrs[key] for key in ("step_minutes", *CREDIT) if key in result.attrs}
    coordinates = {**whole.coords, "time": time, "station_id": ("station", whole["station"].to_numpy())}
    return xr.Dataset(fields, coordinates, kept | aggregate_attributes(whole, rules))


def _on_its_grid(result: xr.Dataset) -> xr.Dataset:
    """With the ids as `station`, and with its step."""
    if not isinstance(result, xr.Dataset) or not series_names(result):
        raise InputError("There is no NAME_status to tell estimates from observations. Pass a result of `fill`.")
    result = with_ids(result)
    if "station" not in result.dims and "station" in result.coords:
        along = {name: ("station", [x.item()]) for name, x in result.coords.items() if not x.dims and name != "station"}
        result = result.expand_dims("station").assign_coords(along)
    if not all(result.sizes.get(name) for name in GRID):
        raise InputError("The result holds no values over time and station. Check what was selected from it.")
    times = result.indexes["time"]
    if not times.is_unique or not result.indexes["station"].is_unique:
        raise InputError("The result has a time or a station twice. Drop one of them.")
    result = result if times.is_monotonic_increasing else result.sortby("time")
    apart = pd.TimedeltaIndex(np.diff(result.indexes["time"]))
    if "step_minutes" not in result.attrs and len(apart):
        result = result.assign_attrs(step_minutes=apart.min() / timedelta(minutes=1))
    if "step_minutes" not in result.attrs or (apart % step_of(result) != timedelta()).any():
        raise InputError("The result's times do not follow its attribute step_minutes. Pass it as `fill` gave it.")
    return result
