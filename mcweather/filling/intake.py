"""Turn what the caller passed into a dataset of observations alone."""

from collections.abc import Mapping
from datetime import datetime
from difflib import get_close_matches

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.arrays import Times
from mcweather.errors import InputError
from mcweather.flags import GIVEN, Status
from mcweather.quality.grid import on_grid, to_dataset
from mcweather.variables import Variable

Moment = str | datetime | np.datetime64


def observations(
    data: xr.Dataset | pd.DataFrame, stations: pd.DataFrame | None, table: Mapping[str, Variable]
) -> xr.Dataset:
    """NAME and NAME_qc for each known variable, on a regular grid, without any earlier run's estimates."""
    if not isinstance(data, xr.Dataset | pd.DataFrame):
        raise InputError(f"The data must be an xarray Dataset or a pandas DataFrame, not a {type(data).__name__}.")
    data = to_dataset(data, variables=table) if isinstance(data, pd.DataFrame) else on_grid(data, variables=table)
    data = data.set_coords([name for name in data.data_vars if data[name].dims == ("station",)])
    names = [name for name in table if name in data]
    if not names:
        raise InputError(
            f"The data holds no known variable, only: {', '.join(map(str, data.data_vars)) or 'nothing'}. "
            f"Rename them to any of {', '.join(table)}, or declare your own in the settings."
        )
    clean = xr.Dataset(coords=data.coords, attrs=data.attrs)
    for name in names:
        values = data[name]
        if f"{name}_status" in data:
            measured = data[f"{name}_status"] == Status.OBSERVED
            values = values.where(measured, data.get(f"{name}_original", np.nan)).astype(values.dtype)
        given = data[f"{name}_qc"].fillna(0) if f"{name}_qc" in data else xr.zeros_like(values)
        clean[name], clean[f"{name}_qc"] = values, given.astype(np.uint16) & GIVEN
    return clean if stations is None else clean.assign_coords(_described(clean, stations))


def _described(data: xr.Dataset, stations: pd.DataFrame) -> dict[str, tuple[str, np.ndarray]]:
    """The station table's columns as coordinates, from each station's latest site."""
    if "station" not in stations:
        raise InputError('The station table needs a column named "station".')
    ordered = stations.sort_values("start", na_position="first") if "start" in stations else stations
    latest = ordered.drop_duplicates("station", keep="last").set_index("station").reindex(data.station.values)
    described = {}
    for name, column in latest.drop(columns=["start", "end"], errors="ignore").items():
        if name in data.coords:
            column = column.fillna(data[name].to_series())
        numeric = pd.api.types.is_numeric_dtype(column)
        described[str(name)] = ("station", column.to_numpy() if numeric else column.fillna("").to_numpy(str))
    return described


def chosen_names(variables: str | list[str] | tuple[str, ...] | None, present: list[str]) -> list[str]:
    names = present if variables is None else [variables] if isinstance(variables, str) else list(variables)
    for name in names:
        if name not in present:
            near = "".join(f' Did you mean "{match}"?' for match in get_close_matches(name, present, 1))
            raise InputError(
                f'"{name}" is not among the known variables in the data: {", ".join(present)}.'
                + (near or " Declare a variable of your own in the settings.")
            )
    return list(dict.fromkeys(names))


def chosen_rows(times: Times, start: Moment | None, end: Moment | None) -> slice:
    """The rows from `start` to `end`, both included."""
    first = 0 if start is None else int(np.searchsorted(times, _utc(start), "left"))
    stop = len(times) if end is None else int(np.searchsorted(times, _utc(end), "right"))
    if first >= stop:
        span = " to ".join(np.datetime_as_string(times[[0, -1]], "m"))
        raise InputError(f"No instant lies between start ({start}) and end ({end}). The data runs from {span} UTC.")
    return slice(first, stop)


def _utc(moment: Moment) -> np.datetime64:
    try:
        return pd.to_datetime(moment, utc=True, format="ISO8601").tz_localize(None).to_datetime64()
    except (TypeError, ValueError):
        raise InputError(f'"{moment}" is not a time. Write it as 2024-06-01 or 2024-06-01T12:00.') from None
