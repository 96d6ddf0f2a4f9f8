"""The record of sensor faults. One that outlasts a run's period stays one record."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import pandas as pd

from mcweather.core.faults import Fault, Kind, describe
from mcweather.core.steps import to_times
from mcweather.core.times import ALL_TIME, Period, ceil, floor
from mcweather.store import work
from mcweather.store.axes import read_sensors
from mcweather.store.bulk import id_list
from mcweather.store.database import Transaction, as_time
from mcweather.store.network import NetworkStore

LEAST_CORRECTION = timedelta(hours=6)
_OVERLAPPING = "end_time >= :start AND start_time <= :end"


def read_faults(tx: Transaction, period: Period = ALL_TIME) -> tuple[Fault, ...]:
    """Those that overlap the period, by station."""
    rows = tx.execute(
        "SELECT station, variable, kind, start_time, end_time, size FROM faults JOIN sensors s ON s.id = sensor_id "
        f"WHERE network_id = :network AND NOT erased AND {_OVERLAPPING}",
        **period._asdict(),
    )
    return tuple(
        sorted(
            Fault(station, name, Kind(kind), as_time(start), as_time(end), size)
            for station, name, kind, start, end, size in rows
        )
    )


def replace_faults(
    tx: Transaction, store: NetworkStore, name: str, period: Period, found: Iterable[Fault], station: str | None = None
) -> None:
    """Put the faults `found` in the place of those recorded in the period for the variable, or for one station's."""
    sensors = read_sensors(tx)
    ids = sensors[sensors["variable"] == name].set_index("station")["id"]
    faults = [fault for fault in found if fault.variable == name and fault.overlaps(*period)]
    recorded = [
        fault
        for fault in read_faults(tx, _reach(period, faults, store.step))
        if fault.variable == name and station in (None, fault.station)
    ]
    for old in recorded:
        key = {"sensor": int(ids[old.station]), "start": old.start, "end": old.end}
        tx.execute("DELETE FROM faults WHERE sensor_id = :sensor AND start_time = :start AND end_time = :end", **key)
    latest: datetime = work.horizon(tx) or period.end
    for fault in _replaced(recorded, period, faults, store.step):
        tx.add(
            "faults",
            sensor_id=int(ids[fault.station]),
            kind=str(fault.kind),
            start_time=fault.start,
            end_time=fault.end,
            size=fault.size,
            description=describe(fault, store.variables[name], latest),
        )


def foresee_faults(
    tx: Transaction, store: NetworkStore, within: Period, findings: Sequence[tuple[str, Period, Sequence[Fault]]]
) -> tuple[Fault, ...]:
    """What `read_faults` will give once `replace_faults` has had each of these variables, periods and faults."""
    reaches = [within, *(_reach(period, found, store.step) for _, period, found in findings)]
    known = list(read_faults(tx, Period(min(reaches).start, max(reach.end for reach in reaches))))
    for name, period, found in findings:
        faults = [fault for fault in found if fault.variable == name and fault.overlaps(*period)]
        reach = _reach(period, faults, store.step)
        recorded = [fault for fault in known if fault.variable == name and fault.overlaps(*reach)]
        known = sorted([*(set(known) - set(recorded)), *_replaced(recorded, period, faults, store.step)])
    return tuple(fault for fault in known if fault.overlaps(*within))


def doubt(tx: Transaction, period: Period) -> None:
    """The period's faults are to be judged afresh. They stand until a backfill comes near, as the nights need them."""
    tx.execute(
        "UPDATE networks SET doubted_start_time = :start, doubted_end_time = :end WHERE id = :network",
        **period._asdict(),
    )


def forget_doubted(tx: Transaction, store: NetworkStore, names: Iterable[str], until: datetime) -> None:
    (doubted,) = tx.records(Period, "SELECT doubted_start_time, doubted_end_time FROM networks WHERE id = :network")
    if doubted.start and doubted.start <= (until := min(until, doubted.end)):
        for name in names:
            replace_faults(tx, store, name, Period(doubted.start, until), ())
        doubt(tx, Period(until + store.step, doubted.end))


def forget_corrected(tx: Transaction, store: NetworkStore, before: pd.DataFrame, changed: pd.DataFrame) -> None:
    """A run carries on the faults that it knows. So none may be known where the readings that showed it are gone.

    Both tables have a `sensor_id` and a `time`, in milliseconds, for each reading. A lone revision is no cause.
    """
    query = "SELECT DISTINCT id, station, variable FROM faults JOIN sensors ON id = sensor_id WHERE id IN ({})"
    for sensor, station, name in tx.execute(query.format(id_list(changed["sensor_id"].unique()))).all():
        times, held = (table["time"][table["sensor_id"] == sensor] for table in (changed, before))
        first, last = to_times([times.min(), times.max()]).tolist()
        if last - first >= LEAST_CORRECTION and 2 * len(times) >= held.between(times.min(), times.max()).sum():
            replace_faults(tx, store, name, Period(floor(first, store.step), ceil(last, store.step)), (), station)


def _reach(period: Period, faults: Sequence[Fault], step: timedelta) -> Period:
    """Where a recorded fault can touch the period, or one of its faults."""
    starts, ends = [period.start, *(fault.start for fault in faults)], [period.end, *(fault.end for fault in faults)]
    return Period(min(starts) - step, max(ends) + step)


def _replaced(recorded: Iterable[Fault], period: Period, faults: list[Fault], step: timedelta) -> list[Fault]:
    """The parts of the recorded ones outside the period stay, as their flags do, and join a new one that they touch."""
    for old in recorded:
        before = replace(old, end=min(old.end, period.start - step))
        after = replace(old, start=max(old.start, period.end + step))
        for part in (part for part in (before, after) if part.start <= part.end):
            faults = _joined(faults, part, Period(part.start - step, part.end + step))
    return faults


def _joined(faults: list[Fault], old: Fault, around: Period) -> list[Fault]:
    """The later of two says what the fault is now."""
    for number, fault in enumerate(faults):
        if fault.station == old.station and fault.overlaps(*around):
            whole = replace(old if old.end > fault.end else fault, start=min(old.start, fault.start))
            return [*faults[:number], whole, *faults[number + 1 :]]
    return [*faults, old]
