"""Find the spells in which a station, or the whole network, was silent, frozen or wrong."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core import faults
from mcweather.core.arrays import Ints, Mask
from mcweather.core.result import matrix, not_due, step_of
from mcweather.core.series import failed
from mcweather.core.times import DAY, utc
from mcweather.core.wording import counted
from mcweather.flags import SUSPECT, Check, Status
from mcweather.quality.account import Account, Problem, Silent, Trouble
from mcweather.quality.settings import SILENT_HOURS
from mcweather.variables import Variable

HOUR = timedelta(hours=1)
# Dropouts and bad values this close together are one trouble.
LULL = 6 * HOUR
# A sensor keeps dropping out if it does so this often in a row, for this share of the time.
DROPOUTS, ABSENT_SHARE = 5, 0.25
# So does one that is silent for hours on this many days in a row, as with a worn battery.
RELAPSES = 3


# The checks behind a problem, and the time's worth of values from which they point at the sensor.
_FAILED = {
    Problem.FROZEN: (int(Check.FROZEN), HOUR),
    Problem.IMPOSSIBLE: (int(Check.RANGE), 2 * HOUR),
    Problem.SUSPECT: (SUSPECT & ~int(Check.NEIGHBOURS | Check.OUT_OF_SERVICE), 6 * HOUR),
}


def take_account(
    result: xr.Dataset,
    variables: Mapping[str, Variable],
    silent_hours: float = SILENT_HOURS,
    heard: pd.DataFrame | None = None,
) -> Account:
    """Of a result's `variables`.

    `heard` has the `station`, `variable` and `last_time` of each sensor that is in service. A store knows those
    better than the result does, which may begin after a sensor fell silent, and end before it came back.
    """
    step, patience = step_of(result), silent_hours * HOUR
    matrices = [_Matrices.of(result, name) for name in variables if name in result]
    if heard is None:
        latest, heard = utc(result.indexes["time"][-1]), pd.concat([each.heard() for each in matrices])
    else:
        latest = utc(heard["last_time"].max()) if len(heard) else utc(result.indexes["time"][-1])
    intervals = {(id_, each.name): steps * step for each in matrices for id_, steps in each.intervals.items()}
    limits = [max(patience, intervals.get(sensor, step)) for sensor in _sensors(heard)]
    behind = heard[pd.to_timedelta(latest - heard["last_time"]).to_numpy() >= pd.to_timedelta(limits)]

    # Many pyranometers report nothing at night.
    solar = {name for name, variable in variables.items() if variable.needs_sun}
    is_solar = behind["variable"].isin(solar)
    behind = behind[
        ~is_solar | (behind["last_time"] <= latest - DAY) | behind["station"].isin(behind["station"][~is_solar])
    ]

    found = [trouble for each in matrices for trouble in each.troubles(patience)]
    found += [*_faulty(result, variables), *_still_silent(heard, behind, latest, step, patience)]
    instruments: dict[str | None, set[str]] = defaultdict(set)
    for station, name in {*intervals, *_sensors(heard)}:
        instruments[station].add(name)
        instruments[None].add(name)
    troubles = [each for each in _joined(found, instruments, list(variables)) if not _is_night(each, solar)]
    troubles.sort(key=lambda each: (each.gravity, each.station or ""))
    troubles.sort(key=lambda each: timedelta(0) if each.is_current(latest) else latest + step - each.end)
    silent = [
        Silent(str(station), sorted(own["variable"]), utc(own["last_time"].max()))
        for station, own in behind.groupby("station")
    ]
    return Account(latest, troubles, silent, variables)


@dataclass(frozen=True)
class _Matrices:
    """One variable, by time and station."""

    name: str
    times: pd.DatetimeIndex
    step: timedelta
    ids: list[str]
    qc: np.ndarray
    reported: Mask
    due: Mask
    # The steps between the reports of each station that has the instrument.
    intervals: dict[str, int]

    @classmethod
    def of(cls, result: xr.Dataset, name: str) -> _Matrices:
        ids, due = result["station"].to_numpy().astype(str).tolist(), ~not_due(result, name)
        reported = matrix(result, f"{name}_status") == Status.OBSERVED
        reported |= ~np.isnan(matrix(result, f"{name}_original"))
        intervals = {ids[column]: _interval(reported[:, column]) for column in np.flatnonzero(due.any(0))}
        qc = matrix(result, f"{name}_qc").astype(np.uint16)
        return cls(name, result.indexes["time"], step_of(result), ids, qc, reported, due, intervals)

    def heard(self) -> pd.DataFrame:
        """One that never reported counts as heard just before the period."""
        ever = self.reported.any(0)
        last = np.where(ever, len(self.times) - 1 - self.reported[::-1].argmax(0), -1)
        times = self.times[0] + pd.to_timedelta(last * self.step)
        sensors = pd.DataFrame({"station": self.ids, "variable": self.name, "last_time": times, "unheard": ~ever})
        return sensors[self.due[-1]]

    def troubles(self, patience: timedelta) -> Iterator[Trouble]:
        """All but the silences that go on. What befalls most stations at once is held against none of them."""
        reporting, columns = self.reported.sum(1), np.flatnonzero(self.due.any(0)).tolist()
        outage = (reporting == 0) & (self.due.sum(1) > 1)
        interval = min(self.intervals.values(), default=1)
        for rows in _spells(np.flatnonzero(outage), 1):
            if len(rows) * self.step >= patience and len(rows) >= interval and reporting[rows[-1] :].any():
                yield self._trouble(None, Problem.SILENT, rows)
        for column in columns:
            yield from self._absences(column, outage, patience)
        for problem, (bits, least) in _FAILED.items():
            cells = failed(self.qc, bits) & ~failed(self.qc, int(Check.EXCLUDED))
            shared = cells.sum(1) > np.maximum(reporting / 2, 1)
            for rows in self._failures(problem, shared, reporting > 0):
                if len(rows) * self.step >= least:
                    stations = counted(int(cells[rows].any(0).sum()), "station")
                    yield self._trouble(None, problem, rows, f"at {stations}")
            for column in np.flatnonzero(cells.any(0)).tolist():
                own = self.intervals.get(self.ids[column], 1)
                for rows in self._failures(problem, cells[:, column], self.reported[:, column]):
                    alone = int((~shared[rows]).sum())
                    if alone * own * self.step >= least and 2 * alone >= len(rows) and len(rows) > 1:
                        yield self._trouble(column, problem, rows)

    def _failures(self, problem: Problem, cells: Mask, reported: Mask) -> list[Ints]:
        """A freeze ends with the first reading that differs, and the others with a lull."""
        if problem != Problem.FROZEN:
            return _spells(np.flatnonzero(cells), max(LULL // self.step, 1))
        readings = np.flatnonzero(reported)
        return [readings[spell] for spell in _spells(np.flatnonzero(cells[readings]), 1)]

    def _absences(self, column: int, outage: Mask, patience: timedelta) -> Iterator[Trouble]:
        reported, interval = self.reported[:, column], self.intervals[self.ids[column]]
        last = np.flatnonzero(reported).max(initial=0)
        absent: Ints = np.flatnonzero(self.due[:last, column] & ~reported[:last])
        dropouts, outages = [absent[:0]], [absent[:0]]
        for gap in _spells(absent, 1) if len(absent) * self.step >= patience else ():
            own = gap[~outage[gap]]
            if len(own) * self.step < patience or len(gap) < interval:
                dropouts += [own] if len(own) >= interval else []
            elif len(gap) * self.step < DAY:
                outages.append(gap)
            else:
                yield self._trouble(column, Problem.SILENT, gap)
        for rows in _spells(np.concatenate(outages), DAY // self.step):
            if len(gaps := _spells(rows, 1)) >= RELAPSES:
                yield self._trouble(column, Problem.DROPOUTS, rows, counted(len(gaps), "outage"))
            else:
                yield from (self._trouble(column, Problem.SILENT, gap) for gap in gaps)
        for rows in _spells(np.concatenate(dropouts), max(LULL // self.step, 2)):
            count, share = len(_spells(rows, 1)), len(rows) / (rows[-1] - rows[0] + 1)
            if count >= DROPOUTS and share >= ABSENT_SHARE and len(rows) * self.step >= patience:
                yield self._trouble(column, Problem.DROPOUTS, rows, counted(count, "dropout"))

    def _trouble(self, column: int | None, problem: Problem, rows: Ints, detail: str = "") -> Trouble:
        steps = rows[-1] - rows[0] + 1 if problem == Problem.FROZEN else len(rows)
        start, end = (utc(self.times[row]) for row in rows[[0, -1]])
        station, ongoing = None if column is None else self.ids[column], bool(rows[-1] == len(self.times) - 1)
        return Trouble(station, problem, (self.name,), start, end, int(steps) * self.step, ongoing, not rows[0], detail)


def _sensors(heard: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(heard["station"], heard["variable"], strict=True))


def _interval(reported: Mask) -> int:
    """The usual number of steps between reports: a gauge that is read daily is not absent in between."""
    spans = np.bincount(np.diff(np.flatnonzero(reported)), minlength=2)
    return int(spans.argmax()) if spans.max() > max(spans.sum() / 2, 2) else 1


def _spells(rows: Ints, reach: int) -> list[Ints]:
    """Split where rows lie more than `reach` apart."""
    return np.split(rows, np.flatnonzero(np.diff(rows) > reach) + 1) if len(rows) else []


def _is_night(trouble: Trouble, solar: set[str]) -> bool:
    brief = trouble.problem == Problem.DROPOUTS or (trouble.problem == Problem.SILENT and trouble.length < DAY)
    return brief and solar.issuperset(trouble.variables)


def _faulty(result: xr.Dataset, variables: Mapping[str, Variable]) -> Iterator[Trouble]:
    last, step = utc(result.indexes["time"][-1]), step_of(result)
    for fault in faults.sensor_faults(result).itertuples():
        if fault.variable in variables:
            start, end = utc(fault.start), utc(fault.end)
            ongoing = end >= last - faults.RECENT and fault.kind != faults.Kind.WILD
            detail = faults.symptom(fault.kind, fault.size, variables[fault.variable].units, going_on=ongoing)
            length = end - start + step
            yield Trouble(fault.station, Problem.FAULTY, (fault.variable,), start, end, length, ongoing, detail=detail)


def _still_silent(
    heard: pd.DataFrame, behind: pd.DataFrame, latest: datetime, step: timedelta, patience: timedelta
) -> Iterator[Trouble]:
    """If a variable has stopped everywhere, the sensors that had it to the end are the network's trouble."""
    for name, own in behind.groupby("variable"):
        sensors = [
            Trouble(row.station, Problem.SILENT, (str(name),), last + step, latest, latest - last, True, unheard)
            for row in own.itertuples()
            for last, unheard in [(utc(row.last_time), getattr(row, "unheard", False))]
        ]
        newest = max(sensors, key=lambda each: each.start)
        together = [each for each in sensors if newest.start - each.start < patience]
        if len(together) > 1 and len(own) == (heard["variable"] == name).sum():
            sensors = [replace(newest, station=None), *(each for each in sensors if each not in together)]
        yield from sensors


def _joined(
    found: Iterable[Trouble], instruments: Mapping[str | None, set[str]], order: Sequence[str]
) -> Iterator[Trouble]:
    """A spell that instruments share, to the hour, counts once. Its dates are those that hold for all of them."""
    groups = defaultdict(list)
    for trouble in sorted(found, key=lambda each: each.start):
        fault = trouble.detail if trouble.problem == Problem.FAULTY else ""
        groups[trouble.station, trouble.problem, trouble.ongoing, fault].append(trouble)
    for (station, problem, ongoing, _), troubles in groups.items():
        is_dead = problem == Problem.SILENT and ongoing and len(troubles) == len(instruments[station])
        bundles: list[list[Trouble]] = []
        for trouble in troubles:
            if bundle := next((b for b in bundles[-len(order) :] if is_dead or _coincide(b[0], trouble)), None):
                bundle.append(trouble)
            else:
                bundles.append([trouble])
        for bundle in bundles:
            start, end = max(each.start for each in bundle), min(each.end for each in bundle)
            shortest, names = min(bundle, key=lambda each: each.length), {each.variables[0] for each in bundle}
            yield replace(
                shortest,
                variables=tuple(name for name in order if name in names),
                start=start,
                end=end,
                length=shortest.length - (start - shortest.start) - (shortest.end - end),
                open_start=all(each.open_start for each in bundle),
                spared=tuple(name for name in order if name in instruments[station] - names),
            )


def _coincide(one: Trouble, other: Trouble) -> bool:
    apart = max(other.start - one.start, abs(other.end - one.end))
    return apart <= min(HOUR, one.length / 4, other.length / 4)
