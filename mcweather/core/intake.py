"""A caller's dataset or table as readings: text ids, UTC, our units, and none of our own estimates."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core import steps, units
from mcweather.core.arrays import Floats, Ints
from mcweather.core.columns import as_numbers, as_text, as_times, text_ids
from mcweather.core.messages import format_list, quote
from mcweather.core.readings import READING, Form, Timeline, in_order
from mcweather.core.result import FIELDS, GRID, is_own, not_observed, with_ids
from mcweather.core.series import Series
from mcweather.core.stations import POSITION
from mcweather.errors import InputError
from mcweather.flags import GIVEN
from mcweather.variables import Variable

# Beside a total: the steps that it covers.
SPAN = "span"
BESIDE = (*FIELDS.keys() - {"value"}, SPAN)


@dataclass(frozen=True)
class Cells:
    """One variable's columns, by the keys of `result.FIELDS`. `time` and `station` broadcast to `shape`."""

    variable: Variable
    time: Ints
    station: Ints
    shape: tuple[int, ...]
    columns: dict[str, pd.Series]
    units: str = ""
    status_meanings: str = ""

    def numbers(self, key: str) -> Floats:
        name = self.variable.name if key == "value" else f"{self.variable.name}_{key}"
        return as_numbers(self.columns[key], name, self.variable.categories).reshape(self.shape)


@dataclass
class Intake:
    """`described` holds the stations' coordinates and the data's attributes."""

    described: xr.Dataset
    times: np.ndarray
    cells: list[Cells]
    unread: list[str]
    tally: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, data: xr.Dataset | pd.DataFrame, known: Mapping[str, Variable]) -> Intake:
        if not isinstance(data, xr.Dataset | pd.DataFrame):
            raise InputError(f"The data must be an xarray Dataset or a pandas DataFrame, not a {type(data).__name__}.")
        intake = _of_table(data, known) if isinstance(data, pd.DataFrame) else _of_dataset(data, known)
        if not intake.cells:
            raise InputError(
                f"The data holds no known variable, only: {', '.join(intake.unread) or 'nothing'}. "
                f"Rename them to any of {', '.join(known)}, or declare your own in the settings."
            )
        return intake

    @cached_property
    def has_dates(self) -> bool:
        return not (steps.to_ms(self.times[~np.isnat(self.times)]) % steps.DAY_MS).any()

    def step(self, timeline: Timeline) -> int | None:
        """Of a dataset whose times are a grid already."""
        stamps = steps.to_ms(self.times)
        spans = (
            np.unique(np.diff(stamps)) if len(stamps) > 1 else [self.described.attrs.get("step_minutes", 0) * 60_000]
        )
        regular = len(self.cells[0].shape) > 1 and len(spans) == 1 and spans[0] in steps.STEPS
        return int(spans[0]) if regular and not stamps[0] % steps.MINUTE_MS and timeline.keeps(stamps).all() else None

    def observed(self, cells: Cells) -> tuple[Floats, np.ndarray, Form]:
        """The observations in our units, the qc bits that came with them, and what awaits their interval."""
        values, variable, columns = cells.numbers("value"), cells.variable, cells.columns
        if "status" in columns:
            own = is_own(columns, cells.status_meanings)
            codes, found = pd.factorize(columns["status"], use_na_sentinel=False)
            marked = np.isin([as_text(cell).lower() for cell in found], list(not_observed(own=own)))
            estimated = marked[codes].reshape(cells.shape)
            self.tally["estimates"] += int(np.count_nonzero(estimated & ~np.isnan(values)))
            originals = cells.numbers("original") if "original" in columns else np.nan
            values = np.where(estimated, originals, values).astype(values.dtype)
            self.unread += [] if own or marked.any() else [f"{variable.name}_status"]
        qc = np.zeros(cells.shape, np.uint16)
        if "qc" in columns:
            qc = (np.nan_to_num(cells.numbers("qc")).astype(np.int64) & GIVEN).astype(np.uint16)
        if variable.categories:
            return values, qc, Form(0)
        if not cells.units:
            sample = values[:: len(values) // (500 if values.ndim > 1 else 20_000) + 1]
            minutes = self._minutes_apart(cells, values) if variable.kind == "sunshine" else 0
            if refusal := units.other_units(sample[np.isfinite(sample)], variable, variable.name, 0, minutes):
                way_out = (
                    f'Convert it, or declare it on a dataset: data["{variable.name}"].attrs["units"] = "{refusal[1]}".'
                )
                raise InputError(f"{refusal[0]} {way_out}")
        conversion = units.declared_conversion(cells.units or variable.units, variable)
        return conversion(values), qc, conversion.form

    @staticmethod
    def _minutes_apart(cells: Cells, values: Floats) -> float:
        times = np.unique(np.broadcast_to(cells.time, cells.shape)[np.isfinite(values)])
        return steps.interval_of(np.diff(times)) / steps.MINUTE_MS

    def series(self, cells: Cells, timeline: Timeline) -> Series | np.ndarray:
        """The series, if it lies on its grid as it stands; else its readings, by station and time."""
        values, qc, form = self.observed(cells)
        if self.step(timeline) and not form and (cells.variable.aggregation != "sum" or SPAN in cells.columns):
            span = np.nan_to_num(cells.numbers(SPAN)).astype(np.int32) if SPAN in cells.columns else None
            return Series(cells.variable, values, qc, span)
        time, station = (np.broadcast_to(axis, cells.shape).T for axis in (cells.time, cells.station))
        kept = (
            ~np.isnan(values.T)
            & np.broadcast_to(timeline.keeps(cells.time) & (cells.time != steps.NO_TIME), cells.shape).T
        )
        readings = np.zeros(kept.sum(), READING)
        readings["time"], readings["sensor"], readings["form"] = time[kept], station[kept], form
        readings["value"], readings["qc"] = values.T[kept], qc.T[kept]
        if self.has_dates:
            readings["form"] |= int(Form.DATE)
        readings, repeated = in_order(readings)
        if len(clashes := np.flatnonzero(repeated[:-1] & (readings["value"][:-1] != readings["value"][1:]))):
            one, other = readings[clashes[0] :][:2]
            raise InputError(
                f"{cells.variable.name} of station {quote(self.described['station'].values[one['sensor']])} has two "
                f"values at {steps.format_stamp(one['time'])}: {one['value']:g} and {other['value']:g}. If these are "
                "local times across a clock change, give them their time zone (tz_localize); else drop one of the rows."
            )
        return readings.compress(~repeated) if repeated.any() else readings

    def notes(self) -> Iterator[str]:
        if undated := np.isnat(self.times).sum():
            yield f"{undated:,} rows were set aside for having no time."
        if self.unread:
            yield f"Not read: {format_list(self.unread)}. Declare a variable of your own in the settings."


def _times(given: pd.Series | pd.Index) -> np.ndarray:
    """Successive midnights are dates, in whatever zone."""
    if isinstance(given.dtype, pd.DatetimeTZDtype):
        local = pd.DatetimeIndex(given).tz_localize(None)
        if local.dropna().is_normalized and local.nunique() > 1:
            return local.to_numpy()
    return as_times(given)


def _by_variable(names: list[str], known: Mapping[str, Variable]) -> tuple[dict[str, dict[str, str]], list[str]]:
    """For each known variable, the names of its fields by key; and the names that are left."""
    fields = {
        name: {"value": name} | {key: f"{name}_{key}" for key in BESIDE if f"{name}_{key}" in names}
        for name in known
        if name in names
    }
    return fields, [name for name in names if not any(name in own.values() for own in fields.values())]


def _of_dataset(data: xr.Dataset, known: Mapping[str, Variable]) -> Intake:
    data = with_ids(data)
    if "station" in data.coords and "station" not in data.dims and data["station"].ndim == 0:
        data = data.expand_dims("station")
    if not set(GRID) <= set(data.dims) or "time" not in data.coords or not all(data.sizes[dim] for dim in GRID):
        raise InputError(
            f"The dataset must lie over time and station, with the times as a coordinate; its sizes are "
            f"{dict(data.sizes)}. Rename them with Dataset.rename."
        )
    for name in known.keys() & set(data.data_vars):
        if set(data[name].dims) != set(GRID):
            raise InputError(
                f"{name} lies over {data[name].dims}. Select from it until only time and station are left."
            )
    position, ids = text_ids(pd.Series(data["station"].values))
    if len(ids) < len(position):
        raise InputError(
            f"Station {quote(ids[np.bincount(position).argmax()])} occurs twice in the dataset. Merge the two."
        )
    coords = {
        name: ("station", np.broadcast_to(array.values, len(ids)))
        for name, array in data.variables.items()
        if array.dims == ("station",) or (name in POSITION and not array.ndim)
    }
    times, shape = _times(data.indexes["time"]), (data.sizes["time"], len(ids))
    fields, unread = _by_variable([str(name) for name in data.variables if set(data[name].dims) == set(GRID)], known)
    cells = [
        Cells(
            known[name],
            steps.to_ms(times)[:, None],
            np.arange(len(ids)),
            shape,
            {key: pd.Series(data[each].transpose(*GRID).values.ravel(), copy=False) for key, each in own.items()},
            str(data[name].attrs.get("units", "")).strip(),
            data[own["status"]].attrs.get("flag_meanings", "") if "status" in own else "",
        )
        for name, own in fields.items()
    ]
    return Intake(xr.Dataset(coords=coords | {"station": ids[position]}, attrs=data.attrs), times, cells, unread)


def _of_table(table: pd.DataFrame, known: Mapping[str, Variable]) -> Intake:
    """With `time`, `station`, and either a column per variable or `variable` and `value`."""
    table = table.reset_index([name for name in table.index.names if name and name not in table.columns])
    if absent := [name for name in GRID if name not in table.columns]:
        found = format_list([str(name) for name in table.columns], 20, quoted=False)
        raise InputError(f'The table has no column "{absent[0]}". It needs time and station, and it has: {found}.')
    if table.columns.has_duplicates:
        raise InputError(f'The table has two columns named "{table.columns[table.columns.duplicated()][0]}".')
    times, (station, ids) = _times(table["time"]), text_ids(table["station"])
    positions = pd.DataFrame(
        {name: as_numbers(table[name], name) for name in POSITION if name in table}, range(len(table))
    )
    coords = {name: ("station", column.to_numpy()) for name, column in positions.groupby(station).last().items()}

    def cells(name: str, rows: Ints | slice, columns: Mapping[str, str]) -> Cells:
        own = {key: table[column].iloc[rows] for key, column in columns.items()}
        return Cells(known[name], steps.to_ms(times[rows]), station[rows], times[rows].shape, own)

    if {"variable", "value"} <= set(table.columns):
        groups = table.groupby("variable", observed=True).indices
        beside = {key: key for key in ("value", *BESIDE) if key in table}
        found_cells = [cells(name, groups[name], beside) for name in known if name in groups]
        unread = [str(name) for name in groups if name not in known]
    else:
        fields, unread = _by_variable([str(name) for name in table.columns.drop([*GRID, *coords])], known)
        found_cells = [cells(name, slice(None), own) for name, own in fields.items()]
    return Intake(xr.Dataset(coords=coords | {"station": ids}), times, found_cells, unread)
