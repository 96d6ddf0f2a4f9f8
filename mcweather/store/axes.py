"""Sensors, the key of the large tables, and those tables as matrices of time by station."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.times import ALL_TIME, Period, ceil, floor, utc
from mcweather.store.bulk import read_slots
from mcweather.store.database import Transaction

READ_SLOTS = 2_000_000


@dataclass(frozen=True)
class Axes:
    """The rows and columns of a matrix."""

    times: pd.DatetimeIndex
    stations: pd.Index
    step: timedelta

    @classmethod
    def over(cls, start: datetime, end: datetime, step: timedelta, stations: Sequence[str]) -> "Axes":
        times = pd.date_range(ceil(utc(start), step), floor(utc(end), step), freq=step, unit="us")
        return cls(times, pd.Index(stations, dtype=object), step)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.times), len(self.stations)

    @property
    def period(self) -> Period:
        return Period(utc(self.times[0]), utc(self.times[-1]))

    def rows(self, start: datetime, end: datetime | None) -> slice:
        return self.times.slice_indexer(start, end)


class _Extent(NamedTuple):
    station: str
    variable: str
    first_time: datetime
    last_time: datetime


def read_sensors(tx: Transaction) -> pd.DataFrame:
    """id, station and variable."""
    rows = tx.execute("SELECT id, station, variable FROM sensors WHERE network_id = :network").all()
    return pd.DataFrame(rows, columns=["id", "station", "variable"])


def sensor_ids(sensors: pd.DataFrame, variable: str, grid: Axes) -> Ints:
    """Each column's sensor; 0 where the station has none for this variable."""
    own = sensors[sensors["variable"] == variable].set_index("station")["id"]
    return own.reindex(grid.stations, fill_value=0).to_numpy(np.int32)


def read_matrices(
    tx: Transaction, table: str, ids: Ints, grid: Axes, columns: Mapping[str, str], into: Mapping[str, np.ndarray]
) -> None:
    """Lay the stored rows over the matrices `into`, leaving the other cells alone."""
    order = np.argsort(ids)
    block = max(1, READ_SLOTS // max(1, len(ids)))
    for first in range(0, len(grid.times), block):
        times = grid.times[first : first + block]
        records = read_slots(tx, table, ids[ids > 0], Period(utc(times[0]), utc(times[-1])), columns)
        row = (records["time"] - grid.times[0].to_datetime64()) // np.timedelta64(grid.step)
        column = order[np.searchsorted(ids, records["sensor_id"], sorter=order)]
        for name in columns:
            into[name][row, column] = records[name]


def first_and_last(tx: Transaction, table: str, period: Period = ALL_TIME) -> pd.DataFrame:
    """station, variable, first_time and last_time of each sensor with rows in the period."""
    rows = tx.records(
        _Extent,
        f"SELECT station, variable, {_edge(table, 'min')} AS first_time, {_edge(table, 'max')} AS last_time "
        "FROM sensors s WHERE network_id = :network",
        **period._asdict(),
    )
    return pd.DataFrame([row for row in rows if row.first_time], columns=_Extent._fields)


def span(tx: Transaction, table: str, period: Period = ALL_TIME) -> Period | None:
    """From the slot of the network's first row in the period to that of its last."""
    found = first_and_last(tx, table, period)
    if found.empty:
        return None
    step = timedelta(seconds=tx.value("SELECT step_seconds FROM networks WHERE id = :network"))
    return Period(
        *(floor(utc(time) + step / 2, step) for time in (found["first_time"].min(), found["last_time"].max()))
    )


def _edge(table: str, extreme: str) -> str:
    # Asked per sensor, this is one step into the primary key, however long the table.
    return f"(SELECT {extreme}(time) FROM {table} WHERE sensor_id = s.id AND time BETWEEN :start AND :end)"
