"""The checked and filled series: written a variable and a period at a time, and read back as a result dataset."""

from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.messages import chosen
from mcweather.core.result import COMPANIONS, FIELDS, GRID
from mcweather.core.times import Period, utc
from mcweather.flags import ESTIMATED, Reason, Status
from mcweather.quality.gaps import find_gaps
from mcweather.store import gaps
from mcweather.store.axes import Axes, first_and_last, read_matrices, read_sensors, sensor_ids, span
from mcweather.store.bulk import delete_slots, write_rows
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore
from mcweather.store.stations import stored_stations

_COLUMNS = {("run_id" if key == "run" else key): field for key, field in FIELDS.items()}
_STORED = {column: field.sql_type for column, field in _COLUMNS.items()}
# Where no value could be expected, the gap record suffices: a closed station must not grow rows for ever.
_NO_ROW = (Reason.NOT_MEASURED, Reason.OUT_OF_SERVICE, Reason.FAR_FROM_OBSERVATIONS)
_ABSENT = 255


def extent(store: NetworkStore) -> Period | None:
    with store.reading() as tx:
        return span(tx, "series_values")


def read_result(
    store: NetworkStore, start: datetime, end: datetime, variables: Sequence[str] | None = None
) -> xr.Dataset:
    """The period as `mcweather.fill` returns it, with NAME_run beside each estimate."""
    return reader(store, start, end, variables)(start, end)


def reader(
    store: NetworkStore,
    start: datetime,
    end: datetime,
    variables: Sequence[str] | None = None,
    stations: Sequence[str] | None = None,
) -> Callable[[datetime, datetime], xr.Dataset]:
    """Reads any part of the period, always with the stations and variables that the whole of it has."""
    period = Period(utc(start), utc(end))
    with store.reading() as tx:
        present = first_and_last(tx, "series_values", period)
        sensors, sites = read_sensors(tx), stored_stations(tx)
    held = set(present["variable"])
    names = chosen(
        variables or None,
        [name for name in store.variables if name in held],
        f"From {period}, the series has no variable",
    )
    columns = chosen(stations or None, sorted(set(present["station"])), f"From {period}, the series has no station")

    def read(first: datetime, last: datetime) -> xr.Dataset:
        grid = Axes.over(first, last, store.step, columns)
        step_minutes = store.step.total_seconds() / 60
        result = xr.Dataset(
            coords={"time": grid.times} | sites.coords(columns, period.end), attrs={"step_minutes": step_minutes}
        )
        with store.reading() as tx:
            for name in names:
                for column, matrix in _read_variable(tx, name, sensor_ids(sensors, name, grid), grid).items():
                    result[_COLUMNS[column].of(name)] = GRID, matrix
        return result

    return read


def store_variable(tx: Transaction, store: NetworkStore, result: xr.Dataset, name: str, run: int) -> None:
    """Make the stored series and gaps agree with `result`. A value that is unchanged keeps its row and its run."""
    grid = Axes(result.indexes["time"], pd.Index(result["station"].to_numpy(), dtype=object), store.step)
    ids = sensor_ids(read_sensors(tx), name, grid)
    new = {column: result[_COLUMNS[column].of(name)].to_numpy() for column in ("value", *COMPANIONS)}
    # The fill sees some weeks only, so it takes a sensor that is long dead for one that never was.
    new["reason"] = np.where(
        (new["reason"] == Reason.NOT_MEASURED) & (ids > 0), Reason.FAR_FROM_OBSERVATIONS, new["reason"]
    )
    old = _read_rows(tx, ids, grid)
    had_row = old["status"] != _ABSENT
    needs_row = (ids > 0) & ~(np.isin(new["reason"], _NO_ROW) & np.isnan(new["original"]))
    same = np.logical_and.reduce([(old[c] == new[c]) | ((old[c] != old[c]) & (new[c] != new[c])) for c in new])
    kept = had_row & needs_row & same
    delete_slots(tx, "series_values", _rows(had_row & ~kept, ids, grid, {}))
    estimated = np.isin(new["status"], ESTIMATED)
    write_rows(tx, "series_values", _rows(needs_row & ~kept, ids, grid, new | {"run_id": estimated * np.int32(run)}))
    found = find_gaps(result.assign({f"{name}_reason": (GRID, new["reason"].astype(np.uint8))}))
    gaps.replace_gaps(tx, name, grid.period, store.step, found)


def count_statuses(store: NetworkStore, period: Period) -> dict[str, dict[str, int]]:
    """How many values of each variable have each status."""
    with store.reading() as tx:
        rows = tx.execute(
            "SELECT variable, status, count(*) AS n FROM sensors s CROSS JOIN series_values v "
            "WHERE network_id = :network AND v.sensor_id = s.id AND time BETWEEN :start AND :end "
            "GROUP BY variable, status",
            **period._asdict(),
        ).all()
    found = {(row.variable, row.status): row.n for row in rows}
    return {
        name: {status.name.lower(): found.get((name, status), 0) for status in Status}
        for name in store.variables
        if any((name, status) in found for status in Status)
    }


def _read_rows(tx: Transaction, ids: np.ndarray, grid: Axes) -> dict[str, np.ndarray]:
    matrices = {name: np.full(grid.shape, field.absent, field.dtype) for name, field in _COLUMNS.items()}
    matrices["status"][:] = _ABSENT
    read_matrices(tx, "series_values", ids, grid, _STORED, matrices)
    return matrices


def _read_variable(tx: Transaction, name: str, ids: np.ndarray, grid: Axes) -> dict[str, np.ndarray]:
    matrices = _read_rows(tx, ids, grid)
    absent = matrices["status"] == _ABSENT
    if absent.any():
        # A time that no run has covered is one at which no station reported.
        reasons = np.tile(np.where(ids > 0, Reason.NETWORK_SILENT, Reason.NOT_MEASURED), (len(grid.times), 1))
        gaps.paint_reasons(tx, name, grid, reasons)
        matrices["status"][absent] = Status.MISSING
        matrices["reason"][absent] = reasons[absent]
    return matrices


def _rows(chosen: np.ndarray, ids: np.ndarray, grid: Axes, matrices: dict[str, np.ndarray]) -> pd.DataFrame:
    column, row = np.nonzero(chosen.T)
    rows = pd.DataFrame({"sensor_id": ids[column], "time": grid.times[row]})
    for name, matrix in matrices.items():
        values = matrix[row, column].astype(_STORED[name])
        rows[name] = pd.arrays.IntegerArray(values, values == 0) if name in ("method", "reason", "run_id") else values
    return rows
