"""A network's observations on their grid. Whatever fills, scores or tunes starts from here."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core import steps
from mcweather.core.arrays import Mask, Times
from mcweather.core.faults import Fault, from_attributes, to_attributes
from mcweather.core.grid import on_grid
from mcweather.core.intake import SPAN, Intake
from mcweather.core.messages import chosen
from mcweather.core.readings import Timeline, remarks
from mcweather.core.result import CREDIT, GRID
from mcweather.core.series import Series
from mcweather.core.stations import Stations, unlisted
from mcweather.core.times import Moment, parse_period
from mcweather.errors import InputError
from mcweather.variables import VARIABLES, Variable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observations:
    """Each series has a row for each of `times` and a column for each of `ids`, and holds no estimate."""

    times: Times
    step_minutes: int
    ids: np.ndarray
    stations: Stations
    series: dict[str, Series]
    # By the names in `result.CREDIT`.
    credit: dict[str, str] = field(default_factory=dict)
    # What was moved, set aside or not read.
    notes: list[str] = field(default_factory=list)
    # Before the checks, those known from earlier nights; after them, those that the checks found or carried on.
    faults: tuple[Fault, ...] = ()

    @classmethod
    def of(
        cls,
        data: xr.Dataset | pd.DataFrame | Observations,
        stations: pd.DataFrame | Stations | None = None,
        known: Mapping[str, Variable] = VARIABLES,
    ) -> Observations:
        """From a caller's data, which is left as it is. `stations` overrules the data's own coordinates."""
        if isinstance(data, Observations):
            return data
        intake, timeline = Intake.of(data, known), Timeline()
        ids, attrs = intake.described["station"].values, intake.described.attrs
        timeline.add(stamps := steps.to_ms(intake.times[~np.isnat(intake.times)]))
        if not timeline.extents():  # wholly in 1970 or the future, a caller's data is a simulation
            (timeline := Timeline(trusted=True)).add(stamps)
        given = {cells.variable: intake.series(cells, timeline) for cells in intake.cells}
        times, step, series = on_grid(given, timeline, len(ids), intake.step(timeline), intake.tally)
        for cells in intake.cells:
            one, single = series[cells.variable.name], cells.columns["value"].dtype == np.float32
            series[cells.variable.name] = replace(one, raw=one.raw.astype(np.float32 if single else float, copy=False))
        notes = [*intake.notes(), *timeline.notes(), *remarks(intake.tally)]
        for note in notes:
            log.warning("%s", note)
        credit = {key: str(attrs[key]) for key in CREDIT if key in attrs}
        found = cls(times, step // steps.MINUTE_MS, ids, Stations.of_coords(intake.described), series, credit, notes)
        return found.listed_in(Stations.of(stations))

    @classmethod
    def restored(cls, data: xr.Dataset, stations: Stations, known: Mapping[str, Variable]) -> Observations:
        """The inverse of `to_dataset`, which keeps the checks' findings and copies nothing."""
        series = {
            name: Series(
                known[name], *(data[each].values for each in (name, f"{name}_qc", f"{name}_{SPAN}") if each in data)
            )
            for name in known
            if name in data
        }
        step, faults = int(data.attrs["step_minutes"]), from_attributes(data.attrs)
        return cls(data["time"].values, step, data["station"].values, stations, series, faults=faults)

    def listed_in(self, listed: Stations) -> Observations:
        """With the sites of a station list, which must know some of the stations. What it leaves open stays."""
        if not (own := listed.only(self.ids)) and listed:
            raise InputError("No station of the data is in the station list. ", unlisted(self.ids, listed.ids))
        unplaced = self.stations.latest()["lat"].reindex(self.ids).isna()
        note = unlisted(self.ids[unplaced], listed.ids) if listed else None
        return replace(self, stations=own.completed(self.stations), notes=[*self.notes, *filter(None, [note])])

    @property
    def step(self) -> timedelta:
        return timedelta(minutes=self.step_minutes)

    @property
    def steps_per_day(self) -> int:
        return 1440 // self.step_minutes

    @property
    def is_reference(self) -> Mask:
        return np.isin(self.ids, self.stations.references)

    def names(self, variables: str | Sequence[str] | None = None) -> list[str]:
        """The chosen variables, by default all."""
        return chosen(variables, list(self.series), "The data has no known variable")

    def rows(self, start: Moment | None, end: Moment | None) -> slice:
        """From `start` to `end`, both included."""
        rows = pd.DatetimeIndex(self.times).slice_indexer(*parse_period(start, end, self.step))
        if rows.start >= rows.stop:
            span = " to ".join(np.datetime_as_string(self.times[[0, -1]], "m"))
            raise InputError(f"No instant lies between the start and the end. The data runs from {span} UTC.")
        return slice(int(rows.start), int(rows.stop))

    def part(self, rows: slice = slice(None), columns: Any = slice(None)) -> Observations:
        series = {name: one.part(rows, columns) for name, one in self.series.items()}
        return replace(self, times=self.times[rows], ids=self.ids[columns], series=series)

    def frame(self) -> xr.Dataset:
        """A dataset with the coordinates and attributes alone, among them the faults of its stations and period."""
        coords = {"time": self.times} | self.stations.coords(self.ids, self.times[-1])
        notes = {"notes": "\n".join(self.notes)} if self.notes else {}
        ids, period = set(self.ids), self.times[[0, -1]]
        faults = to_attributes(fault for fault in self.faults if fault.station in ids and fault.overlaps(*period))
        return xr.Dataset(coords=coords, attrs={"step_minutes": self.step_minutes, **self.credit, **notes, **faults})

    def to_dataset(self) -> xr.Dataset:
        """NAME and NAME_qc, and the coordinate NAME_span beside totals. `of` makes the same observations of it."""
        data = replace(self, notes=[]).frame()
        for name, one in self.series.items():
            data[name], data[f"{name}_qc"] = (GRID, one.raw, {"units": one.variable.units}), (GRID, one.qc)
            data.coords.update({} if one.span is None else {f"{name}_{SPAN}": (GRID, one.span)})
        return data
