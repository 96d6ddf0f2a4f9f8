"""Store deliveries of observations, each whole or not at all, and remember those that failed."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from mcweather.core.times import DAY, Period, now, utc
from mcweather.store import work
from mcweather.store.axes import read_sensors
from mcweather.store.bulk import add_partitions, bounds, stage, write_rows
from mcweather.store.database import Transaction, as_time
from mcweather.store.network import NetworkStore, record_variable

_COLUMNS = "time, value, sensor_id, delivery_id, qc, level, flag, form, interval_seconds"
# Joins a stored row `o` to an incoming one.
_SLOT = "o.sensor_id = incoming.sensor_id AND o.time = incoming.time AND {bounds}"


class Delivery(Protocol):
    """What the store needs of a `sources.base.Delivery`."""

    @property
    def name(self) -> str: ...
    @property
    def fingerprint(self) -> str | None: ...
    @property
    def file_state(self) -> str | None: ...
    @property
    def notes(self) -> list[str]: ...


class Failure(NamedTuple):
    source: str
    name: str
    since: datetime
    message: str


def _same(row: str) -> str:
    """Whether `row` says what the incoming one does."""
    return (
        f"({row}.value = incoming.value OR {row}.value IS NULL AND incoming.value IS NULL) "
        f"AND {row}.qc = incoming.qc AND coalesce({row}.flag, '') = coalesce(incoming.flag, '')"
    )


_MERGE = (
    # A value that the provider has since checked further is no revision.
    f"UPDATE observations AS o SET level = incoming.level FROM incoming WHERE {_SLOT} AND {_same('o')} "
    "AND incoming.level > coalesce(o.level, incoming.level - 1)",
    f"DELETE FROM incoming WHERE EXISTS (SELECT 1 FROM observations o WHERE {_SLOT} "
    f"AND ({_same('o')} OR incoming.level < o.level))",
    # A file that grows, or a feed that is read again, must not undo a correction that came from elsewhere.
    "DELETE FROM incoming WHERE EXISTS ("
    "SELECT 1 FROM observations o JOIN deliveries correction ON correction.id = o.delivery_id "
    "JOIN revisions r ON r.sensor_id = o.sensor_id AND r.time = o.time JOIN deliveries d ON d.id = r.delivery_id "
    f"WHERE {_SLOT} AND correction.name <> :name AND d.name = :name AND {_same('r')})",
    f"INSERT INTO revisions ({_COLUMNS}, superseded_by) "
    "SELECT o.time, o.value, o.sensor_id, o.delivery_id, o.qc, o.level, o.flag, o.form, "
    "o.interval_seconds, incoming.delivery_id "
    f"FROM incoming CROSS JOIN observations o WHERE {_SLOT}",
    f"INSERT INTO observations ({_COLUMNS}) SELECT {_COLUMNS} FROM incoming WHERE TRUE "
    "ON CONFLICT (sensor_id, time) DO UPDATE SET value = excluded.value, delivery_id = excluded.delivery_id, "
    "qc = excluded.qc, level = excluded.level, flag = excluded.flag, form = excluded.form, "
    "interval_seconds = excluded.interval_seconds",
)


def store_delivery(
    store: NetworkStore, source: str, delivery: Delivery, tables: Iterable[pd.DataFrame], until: datetime
) -> int:
    """Store the tables of `sources.contract.conform`, and return how many values were new or different."""
    with store.writing() as tx:
        number = tx.insert(
            "deliveries",
            network_id=store.id,
            source=source,
            name=delivery.name,
            fingerprint=delivery.fingerprint,
            received_at=now(),
        )
        stored, changed, latest = 0, [], []
        for table in tables:
            if table.empty:
                continue
            rows = _as_rows(tx, store, table).assign(delivery_id=np.int32(number))
            counts = _merge(tx, rows, delivery.name)
            stored += int(counts.sum())
            changed += _stretches(counts.index)
            latest += [time for time in [rows["time"][rows["time"] <= until].max()] if pd.notna(time)]
        work.mark_changed(tx, work.merged(changed, DAY))
        _store_state(tx, source, delivery)
        if stored or delivery.fingerprint:
            tx.execute(
                "UPDATE deliveries SET stored = :stored, last_time = :last, notes = :notes WHERE id = :id",
                stored=stored,
                last=max(latest, default=None),
                notes="\n".join(delivery.notes) or None,
                id=number,
            )
        else:
            tx.execute("DELETE FROM deliveries WHERE id = :id", id=number)
    return stored


def fingerprints(store: NetworkStore, source: str) -> list[tuple[str, str]]:
    """The name and fingerprint of what the source has delivered, oldest first."""
    with store.reading() as tx:
        rows = tx.execute(
            "SELECT name, fingerprint FROM deliveries "
            "WHERE network_id = :network AND source = :source AND fingerprint IS NOT NULL ORDER BY id",
            source=source,
        ).all()
    return [(row.name, row.fingerprint) for row in rows]


def file_states(store: NetworkStore, source: str) -> dict[str, str]:
    with store.reading() as tx:
        rows = tx.execute(
            "SELECT name, state FROM file_states WHERE network_id = :network AND source = :source", source=source
        ).all()
    return {row.name: row.state for row in rows}


def skip_delivery(store: NetworkStore, source: str, delivery: Delivery) -> None:
    """Note that this copy of stored content has been seen."""
    with store.writing() as tx:
        _store_state(tx, source, delivery)


def watermark(store: NetworkStore, source: str) -> datetime | None:
    """The latest observation that the source has delivered."""
    with store.reading() as tx:
        return tx.time(
            "SELECT max(last_time) AS last_time FROM deliveries WHERE network_id = :network AND source = :source",
            source=source,
        )


def read_failures(store: NetworkStore) -> list[Failure]:
    with store.reading() as tx:
        return tx.records(
            Failure,
            "SELECT source, name, since_time, message FROM failures WHERE network_id = :network ORDER BY source, name",
        )


def record_failure(store: NetworkStore, source: str, name: str, since: datetime, message: str) -> None:
    """The next attempt reads from the earliest `since` that has failed."""
    with store.writing() as tx:
        tx.execute(
            "INSERT INTO failures VALUES (:network, :source, :name, :since, :now, :message) "
            "ON CONFLICT (network_id, source, name) DO UPDATE SET message = excluded.message, since_time = "
            "CASE WHEN excluded.since_time < failures.since_time THEN excluded.since_time ELSE failures.since_time END",
            source=source,
            name=name,
            since=since,
            now=now(),
            message=message,
        )


def clear_failures(store: NetworkStore, source: str, names: Iterable[str]) -> None:
    with store.writing() as tx:
        for name in names:
            query = "DELETE FROM failures WHERE network_id = :network AND source = :source AND name = :name"
            tx.execute(query, source=source, name=name)


def _store_state(tx: Transaction, source: str, delivery: Delivery) -> None:
    if delivery.file_state:
        tx.execute(
            "INSERT INTO file_states VALUES (:network, :source, :name, :state) "
            "ON CONFLICT (network_id, source, name) DO UPDATE SET state = excluded.state",
            source=source,
            name=delivery.name,
            state=delivery.file_state,
        )


def _as_rows(tx: Transaction, store: NetworkStore, table: pd.DataFrame) -> pd.DataFrame:
    """One row per slot, in the order of the primary key: the most checked, and among those the last."""
    ids = _sensor_ids(tx, store, table)
    time = table["time"].to_numpy()
    order = np.lexsort((table["level"].to_numpy(np.int16, na_value=0), time, ids))
    ids, time = ids[order], time[order]
    last = np.r_[(ids[1:] != ids[:-1]) | (time[1:] != time[:-1]), True]
    return (
        table[["time", "value", "qc", "level", "flag", "form", "interval_seconds"]]
        .iloc[order[last]]
        .assign(sensor_id=ids[last])
    )


def _sensor_ids(tx: Transaction, store: NetworkStore, table: pd.DataFrame) -> np.ndarray:
    station_codes, stations = pd.factorize(table["station"])
    variable_codes, variables = pd.factorize(table["variable"])
    codes, pairs = pd.factorize(station_codes * len(variables) + variable_codes)
    keys = list(zip(stations[pairs // len(variables)], variables[pairs % len(variables)], strict=True))
    known = {(station, variable): number for number, station, variable in read_sensors(tx).to_numpy()}
    for name in variables:
        record_variable(tx, store.variables[name])
    for station, variable in sorted(set(keys) - known.keys()):
        known[station, variable] = tx.insert("sensors", network_id=store.id, station=station, variable=variable)
    return np.array([known[key] for key in keys], np.int32)[codes]


def _merge(tx: Transaction, rows: pd.DataFrame, name: str) -> pd.Series:
    """Store what is new or different, and count it by time."""
    period = Period(utc(rows["time"].min()), utc(rows["time"].max()))
    is_new = ~_may_be_stored(tx, rows, period)
    write_rows(tx, "observations", rows[is_new])
    counts = rows["time"][is_new].value_counts()
    if is_new.all():
        return counts
    if tx.postgres:
        add_partitions(tx, "observations", rows["time"])
    stage(tx, "incoming", "observations", rows[~is_new])
    within = bounds(tx, "o", rows[~is_new])
    for statement in _MERGE:
        tx.execute(statement.format(bounds=within), name=name)
    merged = {as_time(row.time): row.n for row in tx.execute("SELECT time, count(*) AS n FROM incoming GROUP BY time")}
    tx.execute("DROP TABLE incoming")
    return pd.concat([counts, pd.Series(list(merged.values()), pd.DatetimeIndex(list(merged)), int)])


def _may_be_stored(tx: Transaction, rows: pd.DataFrame, period: Period) -> pd.Series:
    """Rows later than all that their sensor has in the period need no comparing, and are by far the most."""
    latest = tx.execute(
        "SELECT id, (SELECT max(time) FROM observations WHERE sensor_id = s.id AND time BETWEEN :start AND :end) "
        f"AS last_time FROM sensors s WHERE id IN ({', '.join(map(str, rows['sensor_id'].unique()))})",
        **period._asdict(),
    )
    last = pd.Series({row.id: as_time(row.last_time) for row in latest}, dtype="M8[us]")
    return rows["time"] <= last.reindex(rows["sensor_id"]).to_numpy()


def _stretches(times: pd.Index) -> list[Period]:
    by_day = pd.Series(times).groupby(pd.DatetimeIndex(times).normalize()).agg(["min", "max"])
    return work.merged((Period(utc(first), utc(last)) for first, last in by_day.itertuples(index=False)), DAY)
