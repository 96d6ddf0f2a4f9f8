"""What a result says to the person on duty: is all well, and which stations need a visit."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.arrays import Mask, Times
from mcweather.core.faults import sensor_faults
from mcweather.core.series import failed
from mcweather.core.times import DAY
from mcweather.flags import SUSPECT, WHY_MISSING, Check, Reason, Status
from mcweather.report.appearance import NOT_DUE, matrix, states_of, title_of
from mcweather.variables import Variable

TOLERATED_MISSING = 0.01
SILENT_HOURS = 6
ABSENT_SHARE = 0.25
# A station that was away once and is back needs no visit; one that keeps dropping out does.
DROPOUTS_A_DAY = 5
# What a failed check is called, and the hours' worth of values from which it points at the sensor.
FAILED_CHECKS = {
    "Frozen": (int(Check.FROZEN), 1),
    "Impossible values": (int(Check.RANGE), 2),
    "Suspect values": (SUSPECT & ~int(Check.NEIGHBOURS | Check.OUT_OF_SERVICE), 6),
}


@dataclass(frozen=True)
class StatusCounts:
    """One variable's values by status, without those that were not due."""

    variable: Variable
    counts: dict[str, int]
    reasons: dict[Reason, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Verdict:
    level: Literal["fine", "warning", "alarm"]
    headline: str
    details: list[str]


@dataclass(frozen=True)
class Visit:
    column: int
    problem: str
    variables: tuple[str, ...]
    everything: bool  # all of the station's instruments are affected
    hours: float
    when: str
    current: bool  # still so in the period's last 24 hours


def last_day(result: xr.Dataset) -> xr.Dataset:
    times = result["time"].to_numpy()
    return result.isel(time=slice(np.searchsorted(times, times[-1] - np.timedelta64(DAY), "right"), None))


def tally(result: xr.Dataset, variable: Variable) -> StatusCounts:
    states = states_of(result, variable.name)
    reasons = np.bincount(matrix(result, f"{variable.name}_reason")[states == Status.MISSING].astype(int))
    return StatusCounts(
        variable,
        {status.name.lower(): int((states == status).sum()) for status in Status},
        {Reason(code): int(count) for code, count in enumerate(reasons) if count},
    )


def judge(tallies: Sequence[StatusCounts], alarms: Sequence[str], nightly: bool) -> Verdict:
    missing = sum(each.counts["missing"] for each in tallies)
    total = sum(each.total for each in tallies)
    details = [
        f"{count:,} left missing: {WHY_MISSING[reason]}."
        for reason in Reason
        if reason and (count := sum(each.reasons.get(reason, 0) for each in tallies))
    ]
    if alarms:
        return Verdict("alarm", "Last night needs you" if nightly else "This run needs you", details)
    if not total:
        return Verdict("warning", "There are no values to show", details)
    if missing > TOLERATED_MISSING * total:
        return Verdict("warning", f"{percent(missing / total)} of the values are still missing", details)
    if nightly:
        return Verdict("fine", "Last night is fine", details)
    return Verdict("fine", "Nearly every gap is filled" if missing else "The series are complete", details)


def find_visits(result: xr.Dataset, variables: Mapping[str, Variable], step_hours: float) -> list[Visit]:
    """Stations' troubles: the current ones first, then the longest. One that sensors share counts once."""
    times = result["time"].to_numpy()
    troubles: dict[tuple[int, str, bool], dict[str, tuple[int, int, int]]] = defaultdict(dict)
    instruments = np.zeros(result.sizes["station"], int)
    for name in variables:
        due = states_of(result, name) != NOT_DUE
        instruments += due.any(0)
        for problem, cells, current in _troubles(result, name, due, step_hours):
            for column in map(int, np.flatnonzero(cells.any(0))):
                rows = np.flatnonzero(cells[:, column])
                troubles[column, problem, bool(current[column])][name] = (len(rows), rows[0], rows[-1])
    visits = []
    for (column, problem, is_current), spells in troubles.items():
        # "Silent since" must hold for every instrument named.
        count, first, last = (min if problem == "Silent" else max)(spells.values())
        everything = 1 < len(spells) == instruments[column]
        when = _when(times, first, last)
        visits.append(Visit(column, problem, tuple(spells), everything, count * step_hours, when, is_current))
    ids = result["station"].to_numpy().astype(str).tolist()
    for fault in (row for row in sensor_faults(result).itertuples() if row.variable in variables):
        hours, is_current = (
            (fault.end - fault.start) / pd.Timedelta(hours=1) + step_hours,
            fault.end > times[-1] - np.timedelta64(DAY),
        )
        visits.append(
            Visit(ids.index(fault.station), "Faulty", (fault.variable,), False, hours, fault.description, is_current)
        )
    return sorted(visits, key=lambda visit: (not visit.current, -visit.hours, visit.column))


def _troubles(result: xr.Dataset, name: str, due: Mask, step_hours: float) -> Iterator[tuple[str, Mask, Mask]]:
    """Each kind of trouble, the cells that show it, and the stations that have it on the last day.

    What befalls the whole network is no station's fault.
    """
    qc = matrix(result, f"{name}_qc").astype(np.uint16)
    reported = (matrix(result, f"{name}_status") == Status.OBSERVED) | ~np.isnan(matrix(result, f"{name}_original"))
    alive = reported.any(1, keepdims=True)
    recent = slice(-last_day(result).sizes["time"], None)

    def lasting(cells: Mask, hours: float) -> Mask:
        return cells.sum(0) >= round(hours / step_hours)

    silent = _more_to_come(alive) & ~_more_to_come(reported) & due & due[-1]
    silent &= lasting(silent, SILENT_HOURS)
    yield "Silent", silent, silent.any(0)

    absent = due & alive & ~reported & ~silent
    dropouts = (absent[1:] & reported[:-1])[recent].sum(0)
    flickering = lasting(absent[recent], SILENT_HOURS) & (dropouts >= DROPOUTS_A_DAY)
    often = lasting(absent, SILENT_HOURS) & (absent.sum(0) > ABSENT_SHARE * (due & alive).sum(0))
    yield "Often absent", absent & (often | flickering), flickering

    for problem, (bits, hours) in FAILED_CHECKS.items():
        cells = failed(qc, bits) & ~failed(qc, int(Check.EXCLUDED))
        cells &= (cells.sum(1) <= np.maximum(reported.sum(1) / 2, 1))[:, None]
        yield problem, cells & lasting(cells, hours), lasting(cells[recent], hours)


def _when(times: Times, first: int, last: int) -> str:
    pattern = "%d %b %H:%M" if times[-1] - times[0] < np.timedelta64(300 * DAY) else "%d %b %Y %H:%M"
    since, until = (pd.Timestamp(times[row]).strftime(pattern).lstrip("0") for row in (first, last))
    if last < len(times) - 1:
        return f"{since} to {until}"
    return f"since {since}" if first else "throughout"


def _more_to_come(cells: Mask) -> Mask:
    """True down to each column's last True."""
    return np.logical_or.accumulate(cells[::-1])[::-1]


def instruments_named(visit: Visit, variables: Mapping[str, Variable]) -> str:
    return "All instruments" if visit.everything else ", ".join(title_of(variables[name]) for name in visit.variables)


def percent(share: float) -> str:
    """To a tenth, but never 0% for something or 100% for less than all."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.0005 else f"{min(share, 0.999):.1%}"


def duration(hours: float) -> str:
    if hours >= 48:
        return f"{hours / 24:.0f} days" if hours >= 240 else f"{hours / 24:.1f} days"
    return f"{hours:.0f} h" if hours >= 1 else f"{hours * 60:g} min"
