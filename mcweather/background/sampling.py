"""A dataset of model data at a network's stations: by their ids, or from the nearest cells of a grid."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from mcweather.background import era5
from mcweather.core import units
from mcweather.core.arrays import Floats, Ints, Mask, Times
from mcweather.core.columns import as_numbers, as_text, as_times
from mcweather.core.messages import format_list
from mcweather.core.observations import Observations
from mcweather.core.readings import Form
from mcweather.core.result import with_ids
from mcweather.core.sites import KM_PER_DEGREE, Sites
from mcweather.core.stations import POSITION
from mcweather.errors import InputError
from mcweather.variables import Variable

NAMES = {"valid_time": "time", "latitude": "lat", "longitude": "lon"}
# Preliminary and final data, each absent where the other is; and an ensemble's members.
AVERAGED = ("expver", "number")
# A station is served by a cell within this distance, or this many of the grid's spacings.
REACH_KM, REACH_SPACINGS = 30, 1.5
# Read on either side of the observations, for the totals and the interpolation at their ends.
MARGIN = np.timedelta64(2, "D")


class Sample(NamedTuple):
    """One variable (times, stations), and how far off each station's cell is."""

    name: str
    times: Times
    values: Floats
    km: Floats


def samples(data: xr.Dataset, place: str, network: Observations, known: Mapping[str, Variable]) -> Iterator[Sample]:
    """Under our names and in our units, but for `era5.RAW`. `place` names the data in messages."""
    data = _with_our_axes(data, place)
    times = as_times(data.indexes["time"]).astype("M8[us]")
    rows = np.flatnonzero((times >= network.times[0] - MARGIN) & (times <= network.times[-1] + MARGIN))
    numeric = [name for name, variable in known.items() if not variable.categories]
    names = [name for name in (*reversed(era5.RENAMED), *era5.RAW, *numeric) if name in data.data_vars]
    if not names:
        held = format_list([str(name) for name in data.data_vars])
        raise InputError(f"{place} has no variable under our names or ERA5's, only {held or 'nothing'}. Rename them.")
    for name in names if len(rows) else ():
        array = data[name].isel(time=slice(rows[0], rows[-1] + 1))
        values, km = _by_station(array, network.ids) if "station" in array.dims else _from_grid(array, place, network)
        stamps = times[rows[0] : rows[-1] + 1]
        if name not in era5.RAW:
            name, usual = era5.RENAMED.get(name, (name, ""))
            values = _in_our_units(values, str(array.attrs.get("units", usual)), known[name], stamps, place)
        yield Sample(name, stamps, values, km)


def _with_our_axes(data: xr.Dataset, place: str) -> xr.Dataset:
    if "valid_time" in data.dims:
        data = data.drop_vars("time", errors="ignore")
    data = data.rename({theirs: ours for theirs, ours in NAMES.items() if theirs in data and ours not in data})
    data = with_ids(data)
    if "station" in data.coords and "station" not in data.dims and not data["station"].ndim:
        data = data.expand_dims("station")
    if "time" not in data.indexes:
        raise InputError(f"{place} has no axis named time or valid_time. Its sizes are {dict(data.sizes)}.")
    data = data.set_coords([name for name in ("lat", "lon") if name in data])
    spatial = {"station", *(dim for name in ("lat", "lon") if name in data.coords for dim in data[name].dims)}
    return data.squeeze([dim for dim, size in data.sizes.items() if size == 1 and dim not in {"time", *spatial}])


def _matrix(array: xr.DataArray) -> Floats:
    array = array.load().mean([dim for dim in AVERAGED if dim in array.dims])
    if others := set(map(str, array.dims)) - {"time", "station"}:
        raise InputError(f"The background's {array.name} also lies over {format_list(sorted(others))}. Select one.")
    values = array.transpose("time", "station").to_numpy()
    return as_numbers(pd.Series(values.ravel()), str(array.name)).reshape(values.shape)


def _by_station(array: xr.DataArray, ids: np.ndarray) -> tuple[Floats, Floats]:
    theirs = pd.Index([as_text(label) for label in array["station"].to_numpy()])
    if theirs.has_duplicates:
        raise InputError(f'The background has station "{theirs[theirs.duplicated()][0]}" twice. Keep one.')
    position = theirs.get_indexer(ids)
    values = _matrix(array.isel(station=position.clip(0)))
    return np.where(position >= 0, values, np.nan), np.zeros(len(ids))


def _from_grid(array: xr.DataArray, place: str, network: Observations) -> tuple[Floats, Floats]:
    """The nearest cell that has values: ERA5-Land has none at sea. A single point is a grid too."""
    if not {"lat", "lon"} <= set(array.coords):
        raise InputError(f"{place} lies neither over station, nor over latitude and longitude.")
    table = network.stations.latest(network.times[-1]).reindex(network.ids)
    sites = Sites(*(table[name].to_numpy(float) for name in POSITION))
    if not sites.located.any():
        raise InputError(f"{place} is a grid, and no station has coordinates. Give a station list with lat and lon.")
    lat, lon = xr.broadcast(array["lat"].reset_coords(drop=True), array["lon"].reset_coords(drop=True))
    ends = array.isel(time=[0, array.sizes["time"] // 2, -1]).notnull()
    held = ends.any([dim for dim in ends.dims if dim not in lat.dims]).transpose(*lat.dims).to_numpy()
    spacing = max((np.abs(np.diff(lat.values, axis=axis)).max(initial=0) for axis in range(lat.ndim)), default=0)
    reach = max(REACH_KM, REACH_SPACINGS * KM_PER_DEGREE * spacing * (lat.ndim > 1))
    km, cell = _nearest(sites, lat.values.ravel(), lon.values.ravel(), held.ravel(), reach)
    at = {dim: xr.Variable("station", index) for dim, index in zip(lat.dims, _unravel(cell, lat.shape), strict=True)}
    values = _matrix(array.isel(at) if at else array.expand_dims(station=len(km)))
    return np.where(np.isfinite(km), values, np.nan), km


def _unravel(cells: Ints, shape: tuple[int, ...]) -> tuple[Ints, ...]:
    return np.unravel_index(cells, shape) if shape else ()


def _nearest(sites: Sites, lat: Floats, lon: Floats, held: Mask, reach: float) -> tuple[Floats, Ints]:
    """For each site, the kilometres to its cell and that cell; inf and 0 where none is within reach."""
    km, cell, band = np.full(len(sites), np.inf), np.zeros(len(sites), int), reach / KM_PER_DEGREE
    cells = np.flatnonzero(held & (lat >= np.nanmin(sites.lat) - band) & (lat <= np.nanmax(sites.lat) + band))
    if len(cells):
        tree = KDTree(Sites(lat[cells], lon[cells], lat[cells]).positions)
        km[sites.located], found = tree.query(sites[sites.located].positions, distance_upper_bound=reach)
        cell[sites.located] = np.r_[cells, 0][found]
    return km, cell


def _in_our_units(values: Floats, stated: str, variable: Variable, times: Times, place: str) -> Floats:
    place = f"{variable.name} in {place}"
    if not stated and (refusal := units.other_units(values[np.isfinite(values)], variable, place)):
        raise InputError(f'{refusal[0]} Convert it, or give it the attribute units = "{refusal[1]}".')
    conversion = units.declared_conversion(stated or variable.units, variable, place)
    seconds = np.median(np.diff(times) / np.timedelta64(1, "s")) if len(times) > 1 else np.nan
    values = conversion(values) * {Form.RATE: seconds, Form.DOSE: 1 / seconds}.get(conversion.form, 1)
    low, high = variable.possible
    # A model's humidity can pass 100%, and its direction be negative. Far beyond is a marker for no value.
    values = values % 360 if variable.kind == "direction" else values
    return np.where(np.abs(values - values.clip(low, high)) <= (high - low) / 10, values.clip(*variable.limits), np.nan)
