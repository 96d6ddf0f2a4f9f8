"""The checked and filled series: written a variable and a period at a time, and read back as a result dataset.

Where `coverage` says that the series has a row, that row is in `series_values`, or else is the reading as it is.
A reading beside a row of `series_values` is marked `hidden`, so that the view `series` need not look for one.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.arrays import Ints, Mask
from mcweather.core.attributes import field_attributes
from mcweather.core.faults import to_attributes
from mcweather.core.messages import chosen
from mcweather.core.result import COMPANIONS, FIELDS, GRID
from mcweather.core.steps import to_ms
from mcweather.core.times import ALL_TIME, Period, ceil, floor, utc
from mcweather.flags import Method, Reason, Status, words
from mcweather.quality.gaps import find_gaps
from mcweather.store import stretches
from mcweather.store.axes import Axes, read_matrices, read_sensors, sensor_ids
from mcweather.store.bulk import at_slots, id_list, slots_where, write_rows
from mcweather.store.database import Transaction, as_text
from mcweather.store.faults import read_faults, replace_faults
from mcweather.store.network import NetworkStore
from mcweather.store.stations import stored_stations

_COLUMNS = {("run_id" if key == "run" else key): field for key, field in FIELDS.items()}
_STORED = {column: field.sql_type for column, field in _COLUMNS.items()}
# Where no value could be expected, the gap record suffices: a closed station must not grow rows for ever.
_NO_ROW = (Reason.NOT_MEASURED, Reason.OUT_OF_SERVICE, Reason.FAR_FROM_OBSERVATIONS)
_READING = {"value": "f8", "delivery_id": "i4", "hidden": "?"}
_NO_STATUS = 255
_COVERED = "FROM coverage JOIN sensors s ON s.id = sensor_id WHERE network_id = :network"

Matrices = dict[str, np.ndarray]


class Stored(NamedTuple):
    """One variable's series, by the columns of `series_values`."""

    matrices: Matrices
    covered: Mask
    # Where `series_values` has a row; and the readings, which stand for the other covered cells.
    listed: Mask
    readings: np.ndarray
    read: Mask  # even if retracted
    hidden: Mask


def hold(tx: Transaction) -> None:
    """Whoever changes the readings or the series does so alone, as each is stored relative to the other."""
    tx.hold(f"series-{tx.defaults['network']}")


def extent(store: NetworkStore) -> Period | None:
    with store.reading() as tx:
        return covered_period(tx)


def covered_period(tx: Transaction) -> Period | None:
    (period,) = tx.records(Period, f"SELECT min(start_time), max(end_time) {_COVERED}")
    return period if period.start else None


def present(tx: Transaction, period: Period) -> pd.DataFrame:
    """The station and variable of each sensor that the series has in the period."""
    query = f"SELECT DISTINCT station, variable {_COVERED} AND end_time >= :start AND start_time <= :end"
    return pd.DataFrame(tx.execute(query, **period._asdict()).all(), columns=["station", "variable"])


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
        found, sensors, sites = present(tx, period), read_sensors(tx, "coverage"), stored_stations(tx)
        faults = read_faults(tx, period)
    held = [name for name in store.variables if name in set(found["variable"])]
    names = chosen(variables or None, held, f"From {period}, the series has no variable")
    columns = chosen(stations or None, sorted(set(found["station"])), f"From {period}, the series has no station")
    attrs = to_attributes(fault for fault in faults if fault.variable in names and fault.station in columns)

    def read(first: datetime, last: datetime) -> xr.Dataset:
        axes, step_minutes = Axes.over(first, last, store.step, columns), store.step.total_seconds() / 60
        fields = {}
        with store.reading() as tx:  # one for all variables, as a run may store them meanwhile
            for name in names:
                ids = sensor_ids(sensors, name, axes)
                stored = read_variable(tx, ids, axes)
                _explain_absence(tx, name, ids, axes, stored)
                for column, matrix in stored.matrices.items():
                    field = _COLUMNS[column]
                    fields[field.of(name)] = GRID, matrix, field_attributes(field, store.variables[name])
        frame = xr.Dataset(coords={"time": axes.times} | sites.coords(columns, period.end))
        return frame.assign(fields).assign_attrs(step_minutes=step_minutes, **attrs)

    return read


def read_variable(tx: Transaction, ids: Ints, axes: Axes, *, thinned: bool = False) -> Stored:
    """A cell that is not covered is missing, for no stated reason. `thinned` axes skip most of the network's slots."""
    matrices = {name: np.full(axes.shape, field.absent, field.dtype) for name, field in _COLUMNS.items()}
    matrices["status"][:] = _NO_STATUS
    readings, (covered, read, hidden) = np.full(axes.shape, np.nan), np.zeros((3, *axes.shape), bool)
    if len(axes.times):
        spans = stretches.coverage_of(ids).read(tx, axes.period)
        columns = np.flatnonzero(ids)[pd.Index(ids[ids > 0]).get_indexer(spans["sensor_id"])]
        stretches.paint(spans, columns, True, axes, covered)
    read_matrices(tx, "series_values", ids, axes, _STORED, matrices)
    into = {"value": readings, "delivery_id": read, "hidden": hidden}
    read_matrices(tx, "observations", ids, axes, _READING, into, axes.step if thinned else None)
    listed = matrices["status"] != _NO_STATUS
    np.copyto(matrices["value"], readings, where=covered & ~listed)
    matrices["status"][~listed] = np.where(covered[~listed], Status.OBSERVED, Status.MISSING)
    return Stored(matrices, covered, listed, readings, read, hidden)


def store_variable(
    tx: Transaction, store: NetworkStore, result: xr.Dataset, name: str, run: int, *, only_for_cause: bool = False
) -> Mask | None:
    """Make the stored series and gaps agree with `result`. A value that is unchanged keeps its row and its run.

    Returns the instants that the series had, and at which more than an estimate has changed. With `only_for_cause`,
    if nothing but estimates would change, nothing is stored and None is returned.
    """
    axes = Axes(result.indexes["time"], pd.Index(result["station"].to_numpy(), dtype=object), store.step)
    ids = sensor_ids(read_sensors(tx, "observations"), name, axes)
    new = {column: result[_COLUMNS[column].of(name)].to_numpy() for column in ("value", *COMPANIONS)}
    # The fill sees some weeks only, so it takes a sensor that is long dead for one that never was.
    new["reason"] = np.where(
        (new["reason"] == Reason.NOT_MEASURED) & (ids > 0), Reason.FAR_FROM_OBSERVATIONS, new["reason"]
    )
    old = read_variable(tx, ids, axes)
    covered = (ids > 0) & ~(np.isin(new["reason"], _NO_ROW) & np.isnan(new["original"]))
    same = {column: _equal(old.matrices[column], matrix) for column, matrix in new.items()}
    caused = (covered != old.covered) | (covered & _has_cause(old.matrices, new, same))
    if only_for_cause and not caused.any():
        return None

    listed = covered & ~((new["status"] == Status.OBSERVED) & (new["qc"] == 0) & (new["value"] == old.readings))
    kept = old.listed & listed & np.logical_and.reduce(list(same.values()))
    for table, setting, cells in (
        ("series_values", None, old.listed & ~kept),
        ("observations", "hidden = TRUE", listed & ~old.hidden & old.read),
        ("observations", "hidden = NULL", covered & ~listed & old.hidden),
    ):
        keys = _rows(cells, ids, axes, {})
        at_slots(tx, table, keys.assign(time=to_ms(keys["time"])), setting)
    new["run_id"] = (new["method"] > 0) * np.int32(run)
    write_rows(tx, "series_values", _rows(listed & ~kept, ids, axes, new))
    stretches.replace_coverage(tx, ids, axes, covered)
    if not tx.postgres:
        instants = zip(map(as_text, axes.times), to_ms(axes.times).tolist(), strict=True)
        tx.cursor().executemany("INSERT OR IGNORE INTO instants VALUES (?, ?)", instants)
    found = find_gaps(result.assign({f"{name}_reason": (GRID, new["reason"].astype(np.uint8))}))
    stretches.replace_gaps(tx, name, axes.period, store.step, found)
    return caused.any(axis=1) & old.covered.any(axis=1)


def covers(tx: Transaction, rows: pd.DataFrame) -> Mask:
    """Whether the series has a row at each `sensor_id` and `time`."""
    if rows.empty:
        return np.zeros(0, bool)
    spans = stretches.coverage_of(rows["sensor_id"].unique()).read(tx, Period(rows["time"].min(), rows["time"].max()))
    if spans.empty:
        return np.zeros(len(rows), bool)
    slots = rows[["sensor_id", "time"]].assign(row=np.arange(len(rows))).sort_values("time")
    found = pd.merge_asof(slots, spans.sort_values("start_time"), left_on="time", right_on="start_time", by="sensor_id")
    return np.isin(np.arange(len(rows)), found["row"][found["time"] <= found["end_time"]])


def pin(tx: Transaction, readings: pd.DataFrame) -> None:
    """Keep these readings, which are not hidden and are about to go, in the series until a run has dealt with that."""
    write_rows(
        tx, "series_values", readings[covers(tx, readings)].assign(status=np.int16(Status.OBSERVED), qc=np.int16(0))
    )


def erase(tx: Transaction, store: NetworkStore, period: Period) -> bool:
    """Take out of the series a period that the record no longer has. False if it had nothing there."""
    had, sensors = not present(tx, period).empty, read_sensors(tx)
    ids = sensors["id"].to_numpy()
    tx.execute(f"DELETE FROM series_values WHERE {slots_where(tx, 'series_values', ids, period)}")
    write_rows(tx, "coverage", stretches.coverage_of(ids).replaced(tx, period, store.step, pd.DataFrame()))
    for name in set(sensors["variable"]):
        replace_faults(tx, store, name, period, ())
        stretches.replace_gaps(tx, name, period, store.step, pd.DataFrame())
    return had


def erase_unread_sensors(tx: Transaction) -> list[Period]:
    """Take out each sensor whose readings have all been withdrawn, and return the periods that this changes."""
    flipped = tx.execute(
        "UPDATE sensors SET erased = NOT erased WHERE network_id = :network "
        "AND erased = EXISTS (SELECT 1 FROM observations WHERE sensor_id = sensors.id) "
        "RETURNING id, station, variable, erased"
    ).all()
    if not (gone := [sensor for sensor in flipped if sensor.erased]):
        return []
    reporting, ids = set(read_sensors(tx, "observations")["station"]), np.array([sensor.id for sensor in gone])
    for sensor in gone:
        query = "DELETE FROM gaps WHERE network_id = :network AND station = :station AND (:whole OR variable = :name)"
        tx.execute(query, station=sensor.station, name=sensor.variable, whole=sensor.station not in reporting)
    tx.execute(f"DELETE FROM series_values WHERE sensor_id IN ({id_list(ids)})")
    spans = stretches.coverage_of(ids).read(tx, ALL_TIME, remove=True)
    return [Period(utc(row.start_time), utc(row.end_time)) for row in spans.itertuples()]


def count_statuses(store: NetworkStore, period: Period) -> dict[str, dict[str, int]]:
    """How many values of each variable have each status, as an export of the period has them."""
    period, counts = Period(ceil(period.start, store.step), floor(period.end, store.step)), {}
    with store.reading() as tx:
        found, sensors = present(tx, period), read_sensors(tx)
        cells = found["station"].nunique() * ((period.end - period.start) // store.step + 1)
        for name in (name for name in store.variables if name in set(found["variable"])):
            ids = sensors["id"][sensors["variable"] == name].to_numpy()
            spans = stretches.coverage_of(ids).read(tx, period)
            lengths = spans["end_time"].clip(upper=period.end) - spans["start_time"].clip(lower=period.start)
            covered = int((lengths // store.step + 1).sum())
            within = slots_where(tx, "series_values", ids, period)
            query = f"SELECT status, count(*) FROM series_values WHERE {within} GROUP BY status"
            listed = dict.fromkeys(Status, 0) | dict(map(tuple, tx.execute(query)))
            listed[Status.OBSERVED] += covered - sum(listed.values())
            listed[Status.MISSING] += cells - covered
            counts[name] = {word: listed[Status(code)] for code, word in words(Status).items()}
    return counts


def _equal(one: np.ndarray, other: np.ndarray) -> Mask:
    return (one == other) | ((one != one) & (other != other))


def _has_cause(old: Matrices, new: Matrices, same: dict[str, Mask]) -> Mask:
    """Where an observation, a flag or a status differs. A total's shares count as observations: they must add up."""
    measured = (new["status"] == Status.OBSERVED) & ~same["value"]
    shared = (old["method"] == Method.CATCH_UP) | (new["method"] == Method.CATCH_UP)
    shared &= ~(same["method"] & np.isclose(old["value"], new["value"], rtol=1e-9, atol=1e-12))
    return measured | shared | ~(same["status"] & same["qc"] & same["original"] & same["reason"])


def _explain_absence(tx: Transaction, name: str, ids: Ints, axes: Axes, stored: Stored) -> None:
    if stored.covered.all():
        return
    # Failing a gap's record, the time is before the sensor's first reading, or one at which no station reported.
    unrecorded = np.where(stored.covered.any(axis=1), Reason.FAR_FROM_OBSERVATIONS, Reason.NETWORK_SILENT)
    reasons = np.where(ids > 0, unrecorded[:, None], Reason.NOT_MEASURED)
    gaps = stretches.gaps_of(name).read(tx, axes.period).dropna(subset="reason")
    codes = gaps["reason"].map({word: code for code, word in words(Reason).items()}).to_numpy(int)
    stretches.paint(gaps, axes.stations.get_indexer(gaps["station"]), codes, axes, reasons)
    stored.matrices["reason"][~stored.covered] = reasons[~stored.covered]


def _rows(cells: Mask, ids: Ints, axes: Axes, matrices: Matrices) -> pd.DataFrame:
    column, row = np.nonzero(cells.T)
    rows = pd.DataFrame({"sensor_id": ids[column], "time": axes.times[row]})
    for name, matrix in matrices.items():
        values = matrix[row, column].astype(_STORED[name])
        rows[name] = pd.arrays.IntegerArray(values, values == 0) if name in ("method", "reason", "run_id") else values
    return rows
