"""Sensors, the key of the large tables, and those tables as matrices of time by station."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.steps import to_ms
from mcweather.core.times import Period, ceil, floor, utc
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
    def over(cls, start: datetime, end: datetime, step: timedelta, stations: Sequence[str]) -> Axes:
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


def read_sensors(tx: Transaction, having: str | None = None) -> pd.DataFrame:
    """id, station and variable: of all, or of those `having` a row in that table."""
    only = f"AND EXISTS (SELECT 1 FROM {having} WHERE sensor_id = s.id)" if having else ""
    rows = tx.execute(f"SELECT id, station, variable FROM sensors s WHERE network_id = :network {only}").all()
    return pd.DataFrame(rows, columns=["id", "station", "variable"])


def sensor_ids(sensors: pd.DataFrame, variable: str, grid: Axes) -> Ints:
    """Each column's sensor; 0 where the station has none for this variable."""
    rows = zip(*(sensors[name].tolist() for name in ("id", "station", "variable")), strict=True)
    own = {station: sensor for sensor, station, name in rows if name == variable}
    return np.array([own.get(station, 0) for station in grid.stations], np.int32)


def read_matrices(
    tx: Transaction,
    table: str,
    ids: Ints,
    grid: Axes,
    columns: Mapping[str, str],
    into: Mapping[str, np.ndarray],
    every: timedelta | None = None,
) -> None:
    """Lay the stored rows that lie on the grid over the matrices `into`, leaving the other cells alone."""
    order = np.argsort(ids)
    block = max(1, READ_SLOTS // max(1, len(ids)))
    for first in range(0, len(grid.times), block):
        times = grid.times[first : first + block]
        records = read_slots(tx, table, ids[ids > 0], Period(utc(times[0]), utc(times[-1])), columns, every)
        row, off_grid = np.divmod(records["time"] - to_ms(grid.times[0]), grid.step // timedelta(milliseconds=1))
        row, records = row[off_grid == 0], records[off_grid == 0]
        column = order[np.searchsorted(ids, records["sensor_id"], sorter=order)]
        for name in columns:
            into[name][row, column] = records[name]
