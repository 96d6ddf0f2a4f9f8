"""Putting a table or a dataset on a regular grid of time by station."""

import logging
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.arrays import Floats, Ints
from mcweather.errors import InputError
from mcweather.flags import COMPANIONS, Check, Method, Status
from mcweather.quality import steps
from mcweather.quality.slots import Grid, own_intervals, remarks, to_slots
from mcweather.variables import VARIABLES, Variable

log = logging.getLogger("mcweather")

SITE = ("lat", "lon", "altitude")
# What a companion of whole numbers holds where there is no row.
ABSENT = {"status": int(Status.MISSING), "method": 0, "qc": 0, "reason": 0, "run": 0}
WORDS = {"status": Status, "method": Method}


def on_grid(data: xr.Dataset, *, variables: Mapping[str, Variable] = VARIABLES) -> xr.Dataset:
    """The dataset over (time, station), with text ids, and sorted, regular UTC times. The input is not changed."""
    data = _with_axes(data, variables)
    times = data["time"].values.astype("M8[ms]")
    dated = ~np.isnat(times) & ~_is_stray(times.view(np.int64), ~np.isnat(times))
    notes = _stray_note(times[~dated])
    if not dated.all():
        data = data.isel(time=dated)
    stamps = times[dated].view(np.int64)
    if not len(stamps) or not data.sizes["station"]:
        raise InputError("The data has no times or no stations.")
    spans = np.diff(np.sort(stamps))
    interval = steps.interval_of(spans)
    if interval in steps.STEPS and spans.all() and not (spans % interval).any() and not stamps[0] % steps.MINUTE:
        return _noted(_with_absent_rows(data, stamps, interval), interval, notes)
    gridded = [str(name) for name, array in data.data_vars.items() if array.dims == ("time", "station")]
    rows = pd.DataFrame({name: data[name].values.ravel() for name in gridded})
    rows["time"] = np.repeat(stamps, data.sizes["station"])
    station = np.tile(np.arange(data.sizes["station"]), len(stamps))
    rest = data.drop_dims("time")
    result = _scatter(_wide_parts(rows, station, gridded, variables), stamps, rest, None, variables, notes)
    for name in gridded:
        result[name].attrs = data[name].attrs
    return result


def to_dataset(
    table: pd.DataFrame, *, step: timedelta | None = None, variables: Mapping[str, Variable] = VARIABLES
) -> xr.Dataset:
    """Grid a table with `time`, `station`, and either a column per variable or `variable` and `value`."""
    table = table.reset_index([name for name in table.index.names if name and name not in table.columns])
    if absent := [name for name in ("time", "station") if name not in table.columns]:
        found = ", ".join(map(str, table.columns[:20]))
        raise InputError(f'The table has no column "{absent[0]}". It needs time and station, and it has: {found}.')
    if table.columns.has_duplicates:
        raise InputError(f'The table has two columns named "{table.columns[table.columns.duplicated()][0]}".')
    times = _utc(table["time"]).astype("M8[ms]")
    dated = ~np.isnat(times) & ~_is_stray(times.view(np.int64), ~np.isnat(times))
    notes = _stray_note(times[~dated])
    table = table.assign(time=times.view(np.int64))[dated]
    if table.empty:
        raise InputError("The table has no rows with a time.")
    station, ids = _station_codes(table["station"])
    sites = {name: _numbers(table[name], name).groupby(station).last().to_numpy() for name in SITE if name in table}
    rest = xr.Dataset(coords={"station": ids} | {name: ("station", values) for name, values in sites.items()})
    if {"variable", "value"} <= set(table.columns):
        parts = _long_parts(table, station)
    else:
        names = [str(name) for name in table.columns.drop(["time", "station", *sites])]
        parts = _wide_parts(table, station, names, variables)
    milliseconds = None if step is None else steps.checked_step(step.total_seconds() * steps.SECOND)
    return _scatter(parts, table["time"].to_numpy(), rest, milliseconds, variables, notes)


def _with_axes(data: xr.Dataset, variables: Mapping[str, Variable]) -> xr.Dataset:
    if "station" not in data.coords and "station_id" in data.variables:
        data = data.assign_coords(station=data["station_id"]).drop_vars("station_id")
    if "station" in data.coords and "station" not in data.dims and data["station"].ndim == 0:
        data = data.expand_dims("station")
    if not {"time", "station"} <= set(data.dims) or "time" not in data.coords:
        raise InputError(
            f"The dataset must lie over time and station, with the times as a coordinate; its dimensions are "
            f"{', '.join(map(str, data.dims)) or 'none'}. Rename them with Dataset.rename."
        )
    for name in variables.keys() & set(data.data_vars):
        if set(data[name].dims) != {"time", "station"}:
            raise InputError(
                f"{name} lies over {data[name].dims}. Select from it until only time and station are left."
            )
        if data[name].dtype.kind != "f":
            values = _values(pd.Series(data[name].values.ravel()), variables[name]).reshape(data[name].shape)
            data = data.assign({name: data[name].copy(data=values)})
    station, ids = _station_codes(pd.Series(data["station"].values))
    if len(ids) < len(station):
        raise InputError(f'Station "{ids[np.bincount(station).argmax()]}" occurs twice in the dataset. Merge the two.')
    sites = {name: data[name] for name in SITE if name in data.variables and data[name].ndim == 0}
    data = data.assign_coords({name: site.expand_dims(station=len(ids)).variable for name, site in sites.items()})
    data = data.assign_coords(time=_utc(data.indexes["time"]), station=ids[station])
    return data.set_coords([name for name in SITE if name in data.variables]).transpose("time", "station", ...)


def _utc(times: pd.Series | pd.Index) -> np.ndarray:
    if times.dtype.kind in "iufb":
        raise InputError("The times are plain numbers. Convert them with pandas.to_datetime.")
    try:
        index = pd.DatetimeIndex(
            times if times.dtype.kind == "M" else pd.to_datetime(times, utc=True, format="ISO8601")
        )
    except (ValueError, TypeError) as error:
        cause = str(error).split(". You might")[0]
        raise InputError(f"The times must be datetimes or ISO 8601 text: {cause}. Use pandas.to_datetime.") from None
    return (index.tz_convert(None) if index.tz else index).to_numpy()


def _station_codes(labels: pd.Series) -> tuple[Ints, np.ndarray]:
    """Each row's position among the sorted ids, and those ids as text."""
    codes, found = pd.factorize(labels)
    if (codes < 0).any():
        raise InputError(
            'Some rows have no station id. If an id is "NA", read the file with keep_default_na=False and dtype=str.'
        )
    ids, positions = np.unique(np.array([_id(label) for label in found], dtype=str), return_inverse=True)
    return positions[codes], ids


def _id(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode()
    return str(int(label)) if isinstance(label, float | np.floating) and float(label).is_integer() else str(label)


def _is_stray(times: Ints, dated: np.ndarray) -> np.ndarray:
    if not dated.any() or np.ptp(times[dated]) <= 366 * steps.DAY:
        return np.zeros(len(times), bool)
    days = times // steps.DAY
    return np.isin(days, steps.stray_days(pd.Series(days[dated]).value_counts().to_dict()))


def _stray_note(times: np.ndarray) -> list[str]:
    if not len(times):
        return []
    examples = ", ".join(np.unique(times.astype("M8[D]")).astype(str)[:3]).replace("NaT", "no time")
    return [f"{len(times):,} rows were set aside for a stray stamp ({examples})."]


def _noted(data: xr.Dataset, step: int, notes: list[str]) -> xr.Dataset:
    for note in notes:
        log.warning(note)
    lines = "\n".join(filter(None, [data.attrs.get("notes"), *notes]))
    return data.assign_attrs({"step_minutes": step // steps.MINUTE} | ({"notes": lines} if lines else {}))


def _with_absent_rows(data: xr.Dataset, stamps: Ints, step: int) -> xr.Dataset:
    if (np.diff(stamps) == step).all():
        return data
    first = int(stamps.min())
    slots = first + step * np.arange(steps.count_slots(first, int(stamps.max()), step, data.sizes["station"]))
    absent = {name: _absent(str(name), array.dtype) for name, array in data.data_vars.items()}
    data = data.assign_coords(time=stamps.astype("M8[ms]").astype(data["time"].dtype))
    fill = {name: value for name, value in absent.items() if not np.isnan(value)}
    return data.reindex(time=slots.astype("M8[ms]").astype(data["time"].dtype), fill_value=fill)


def _absent(name: str, dtype: np.dtype) -> float:
    return ABSENT.get(name.rpartition("_")[2], np.nan) if dtype.kind in "iu" else np.nan


def _wide_parts(
    table: pd.DataFrame, station: Ints, names: list[str], variables: Mapping[str, Variable]
) -> dict[str, pd.DataFrame]:
    """For each variable, a table of time, station position, value and companions."""
    companions = {f"{name}_{suffix}": (name, suffix) for name in names for suffix in (*COMPANIONS, "run")}
    parts = {}
    for name in names:
        if name not in companions and (name in variables or pd.api.types.is_numeric_dtype(table[name])):
            own = {companions[other][1]: table[other] for other in names if companions.get(other, ("",))[0] == name}
            parts[name] = pd.DataFrame({"time": table["time"], "station": station, "value": table[name]} | own)
    return parts


def _long_parts(table: pd.DataFrame, station: Ints) -> dict[str, pd.DataFrame]:
    columns = [name for name in ("time", "value", *COMPANIONS) if name in table]
    groups = table[columns].assign(station=station).groupby(table["variable"].array, observed=True)
    return {str(name): part for name, part in groups}


def _numbers(column: pd.Series, name: str) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    if (wrong := numbers.isna() & column.notna()).any():
        raise InputError(f'{name} holds "{column[wrong].iloc[0]}", which is not a number. Make missing values NaN.')
    return numbers if numbers.dtype == np.float32 else numbers.astype(float)


def _values(column: pd.Series, variable: Variable) -> Floats:
    if variable.categories and not pd.api.types.is_numeric_dtype(column):
        positions = {label: position for position, label in enumerate(variable.categories)}
        column = column.astype(object).map(lambda label: positions.get(label, label))
    return _numbers(column, variable.name).to_numpy()


def _companion(column: pd.Series, suffix: str, variable: Variable) -> np.ndarray:
    if suffix not in ABSENT:
        return _values(column, variable)
    if suffix in WORDS and not pd.api.types.is_numeric_dtype(column):
        codes = {member.name.lower(): int(member) for member in WORDS[suffix]} | {"": 0}
        column = column.astype(object).map(lambda word: codes.get(word, word))
    dtype = {"qc": np.uint16, "run": np.int64}.get(suffix, np.uint8)
    return _numbers(column, f"{variable.name}_{suffix}").fillna(0).to_numpy().astype(dtype)


def _scatter(
    parts: dict[str, pd.DataFrame],
    stamps: Ints,
    rest: xr.Dataset,
    step: int | None,
    variables: Mapping[str, Variable],
    notes: list[str],
) -> xr.Dataset:
    """Add the variables to `rest`, which holds whatever lies over the stations alone."""
    if not parts:
        raise InputError(f"The data holds no variable. The usual ones are {', '.join(variables)}.")
    parts = {name: part.iloc[np.lexsort((part["time"], part["station"]))] for name, part in parts.items()}
    step = step or _step_of(parts, stamps)
    grid, tally = Grid(step, steps.phase_of(stamps, step)), Counter[str]()
    series = {}
    for name, part in parts.items():
        variable = variables.get(name) or Variable.model_construct(name=name)
        series[name] = _slotted(part, variable, grid, rest["station"].values, tally)
    ends = [stamps[grid.nearest(stamps) == stamps], *(columns["time"] for columns in series.values())]
    ends = [times for times in ends if len(times)] or [grid.nearest(stamps)]
    first, last = min(int(times.min()) for times in ends), max(int(times.max()) for times in ends)
    shape = (steps.count_slots(first, last, step, rest.sizes["station"]), rest.sizes["station"])
    arrays = {}
    for name, columns in series.items():
        cells = (columns.pop("time") - first) // step, columns.pop("station")
        for suffix, values in columns.items():
            array = np.full(shape, ABSENT.get(suffix, np.nan), values.dtype)
            array[cells] = values
            arrays[name if suffix == "value" else f"{name}_{suffix}"] = (("time", "station"), array)
    times = (first + step * np.arange(shape[0])).astype("M8[ms]").astype("M8[us]")
    return _noted(rest.assign_coords(time=times).assign(arrays), step, notes + remarks(tally))


def _step_of(parts: dict[str, pd.DataFrame], stamps: Ints) -> int:
    intervals = [
        steps.interval_of(np.diff(times.to_numpy()))
        for part in parts.values()
        for _, times in part["time"][part["value"].notna()].groupby(part["station"][part["value"].notna()].to_numpy())
    ]
    return steps.network_step(np.array(intervals, dtype=np.int64), steps.regular_interval(stamps))


def _slotted(part: pd.DataFrame, variable: Variable, grid: Grid, ids: np.ndarray, tally: Counter[str]) -> dict:
    """A variable's columns, with one row for each slot and station that has a value."""
    columns = {name: part[name].to_numpy() for name in ("time", "station")} | {
        "value": _values(part["value"], variable)
    }
    columns |= {suffix: _companion(part[suffix], suffix, variable) for suffix in part.columns.drop(list(columns))}
    if "status" not in columns:
        columns = _rows(columns, ~np.isnan(columns["value"]))
    columns = _without_repeats(columns, variable.name, ids)
    time, station = columns["time"], columns["station"]
    if (grid.nearest(time) == time).all() and variable.aggregation != "sum":
        return columns
    bounds = np.r_[0, np.flatnonzero(np.diff(station)) + 1, len(time)]
    pieces = [_series_slots(_rows(columns, slice(*pair)), variable, grid, tally) for pair in pairwise(bounds)]
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    return columns if "qc" in part or columns["qc"].any() else {k: v for k, v in columns.items() if k != "qc"}


def _series_slots(columns: dict, variable: Variable, grid: Grid, tally: Counter[str]) -> dict:
    time, qc = columns["time"], columns.get("qc", np.zeros(len(columns["time"]), np.uint16))
    if not len(time):
        return columns | {"qc": qc}
    # Our own output is never combined, which would mix estimates with observations.
    intervals = np.full(len(time), grid.step) if "status" in columns else own_intervals(time, grid)
    slots = to_slots(time, columns["value"], intervals, variable, grid, tally)
    qc = slots.bits(qc)
    if variable.aggregation == "sum":
        coarse = intervals[slots.last] > grid.step
        qc[coarse] |= int(Check.ACCUMULATED)
        tally["coarse"] += int(coarse.sum())
    return _rows(columns, slots.last) | {"time": slots.time, "value": slots.value, "qc": qc}


def _rows(columns: dict, which: Any) -> dict:
    return {name: values[which] for name, values in columns.items()}


def _without_repeats(columns: dict, name: str, ids: np.ndarray) -> dict:
    time, station, value = columns["time"], columns["station"], columns["value"]
    repeats = np.flatnonzero((np.diff(time) == 0) & (np.diff(station) == 0)) + 1
    if not len(repeats):
        return columns
    clashes = repeats[~np.isclose(value[repeats], value[repeats - 1], rtol=0, atol=0, equal_nan=True)]
    if len(clashes):
        row = clashes[0]
        raise InputError(
            f'{name} of station "{ids[station[row]]}" has two values at {steps.spoken(time[row])}: {value[row - 1]:g} '
            f"and {value[row]:g}. If these are local times across a clock change, give the times their time zone "
            "(tz_localize); otherwise drop one of the rows."
        )
    return _rows(columns, np.delete(np.arange(len(time)), repeats))
