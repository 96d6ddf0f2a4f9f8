"""Store deliveries of readings, each whole or not at all."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.readings import precedence
from mcweather.core.steps import to_ms, to_times
from mcweather.core.times import Period, now
from mcweather.store.axes import read_sensors
from mcweather.store.bulk import id_list
from mcweather.store.claims import WITHDRAWN, ClaimBook
from mcweather.store.database import Transaction
from mcweather.store.entry import Entry
from mcweather.store.network import NetworkStore, record_variable
from mcweather.store.qualifiers import qualifier_ids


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
    @property
    def continues(self) -> bool: ...
    @property
    def retracts_own(self) -> bool: ...


class Receipt(NamedTuple):
    """A row of the table `deliveries`, with its withdrawal if it has one."""

    id: int
    source: str
    name: str
    fingerprint: str | None
    received_at: datetime
    start_time: datetime | None
    end_time: datetime | None
    first_sensor: int | None
    last_sensor: int | None
    is_file: bool
    in_place_of: int | None
    stored: int
    replaced: int
    read_again: bool
    notes: str | None
    withdrawn_at: datetime | None
    withdrawn_by: str | None
    withdrawn_reason: str | None

    @property
    def period(self) -> Period | None:
        return Period(self.start_time, self.end_time) if self.start_time and self.end_time else None

    def overlaps(self, other: Receipt) -> bool:
        mine, theirs = self.period, other.period
        return bool(mine and theirs and mine.start <= theirs.end and theirs.start <= mine.end)


def receipts(tx: Transaction, condition: str = "TRUE", last: int | None = None, **parameters: object) -> list[Receipt]:
    """Those, or the `last` of those, that meet a condition on the delivery `d`. Oldest first."""
    columns = ", ".join(f"d.{name}" for name in Receipt._fields[:-3])
    query = (
        f"SELECT {columns}, w.created_at, w.author, w.reason FROM deliveries d "
        "LEFT JOIN withdrawals w ON w.delivery_id = d.id AND w.revoked_at IS NULL "
        f"WHERE network_id = :network AND {condition} ORDER BY d.id DESC {f'LIMIT {last:d}' if last else ''}"
    )
    return tx.records(Receipt, query, **parameters)[::-1]


def sensors_of(tx: Transaction, deliveries: Iterable[Receipt]) -> Ints:
    """The network's sensors that the deliveries may have."""
    ids, bounds = read_sensors(tx)["id"].to_numpy(int), {(row.first_sensor, row.last_sensor) for row in deliveries}
    return ids[np.any([ids < 0, *((ids >= low) & (ids <= high) for low, high in bounds if low)], axis=0)]


def store_delivery(
    store: NetworkStore,
    source: str,
    delivery: Delivery,
    tables: Iterable[pd.DataFrame],
    until: datetime,
    *,
    reread: bool = False,
    unchanged: bool = False,
) -> int:
    """Store the tables of `sources.contract.conform`, and return how many values were new or different.

    A file that is `unchanged`, or is `reread` under new declarations, keeps its place among the others.
    """
    is_file, key = delivery.file_state is not None, {"source": source, "name": delivery.name}
    with store.writing() as tx:
        book = ClaimBook(tx, store, now())
        named = f"source = :source AND name = :name AND start_time IS NOT NULL AND NOT {WITHDRAWN}"
        versions = receipts(tx, named, 1 if delivery.continues else None, **key) if is_file else []
        versions = [version for version in versions if version.overlaps(versions[-1])]
        number = tx.insert(
            "deliveries",
            network_id=store.id,
            fingerprint=delivery.fingerprint,
            received_at=book.now,
            is_file=is_file,
            in_place_of=versions[0].in_place_of or versions[0].id if versions and (reread or unchanged) else None,
            **key,
        )
        former = tuple(to_ms(versions[-1].period).tolist()) if versions and not delivery.continues else None
        grows = len(versions) > 1 and versions[-1].start_time == versions[-2].start_time
        whole = reread and (unchanged or grows)
        entry = Entry(book, number, former, is_file and not versions, reread, whole, delivery.retracts_own)
        if delivery.continues:  # it stands for the whole file
            last = versions[-1]
            ends = dict(zip(("min", "max"), to_ms(last.period), strict=True))
            entry.ranges.append(pd.DataFrame(ends, index=[last.first_sensor, last.last_sensor]))
        if delivery.retracts_own:
            tables = (_of_reporting_sensors(tx, table) for table in tables)
        latest = []
        for table in (table for table in tables if len(table)):
            entry.add(
                _as_claims(tx, store, table).assign(
                    delivery_id=number, dropped_by=0, superseded_at=0, counts=False, hidden=True
                )
            )
            counts = (table["time"] <= until) & (table["value"].notna() | (not delivery.retracts_own))
            latest += [table["time"][counts].max()] if counts.any() else []
        if versions:
            entry.finish([version.id for version in versions], sensors_of(tx, versions[-1:]))
        book.close()
        _store_state(tx, source, delivery)
        if entry.recorded or delivery.fingerprint:
            _complete(tx, entry, max(latest, default=None), "\n".join(delivery.notes) or None)
        else:
            tx.execute("DELETE FROM deliveries WHERE id = :id", id=number)
    return entry.stored


def fingerprinted(store: NetworkStore, source: str) -> tuple[list[Receipt], set[str]]:
    """The source's latest delivery with a fingerprint under each name; and the names under which it is abridged."""
    rows = "FROM deliveries WHERE network_id = :network AND source = :source AND fingerprint IS NOT NULL"
    with store.reading() as tx:
        latest = receipts(tx, f"d.id IN (SELECT max(id) {rows} GROUP BY name)", source=source)
        query = f"SELECT name FROM deliveries WHERE id IN ({id_list([row.id for row in latest])}) AND abridged"
        return latest, set(tx.execute(query).scalars())


def original(store: NetworkStore, source: str, fingerprint: str | None) -> Receipt | None:
    """The source's first delivery of this content."""
    if fingerprint is None:
        return None
    rows = "FROM deliveries WHERE network_id = :network AND source = :source AND fingerprint = :fingerprint"
    with store.reading() as tx:
        return next(iter(receipts(tx, f"d.id = (SELECT min(id) {rows})", source=source, fingerprint=fingerprint)), None)


def file_states(store: NetworkStore, source: str) -> dict[str, str]:
    with store.reading() as tx:
        rows = tx.execute(
            "SELECT name, state FROM file_states WHERE network_id = :network AND source = :source", source=source
        ).all()
    return {row.name: row.state for row in rows}


def skip_delivery(store: NetworkStore, source: str, delivery: Delivery, original: str) -> None:
    """Note that stored content has been seen again, perhaps under another name."""
    with store.writing() as tx:
        _store_state(tx, source, delivery)
        if original != delivery.name:
            copy = {"name": delivery.name, "fingerprint": delivery.fingerprint, "notes": f"A copy of {original}."}
            is_file = delivery.file_state is not None
            tx.add("deliveries", network_id=store.id, source=source, received_at=now(), is_file=is_file, **copy)


def watermark(store: NetworkStore, source: str) -> datetime | None:
    """The latest observation that the source has delivered."""
    with store.reading() as tx:
        return tx.time(
            "SELECT last_time FROM deliveries d WHERE network_id = :network AND source = :source "
            f"AND last_time IS NOT NULL AND NOT {WITHDRAWN} ORDER BY last_time DESC LIMIT 1",
            source=source,
        )


def _complete(tx: Transaction, entry: Entry, latest: datetime | None, notes: str | None) -> None:
    row: dict[str, object] = {
        "stored": entry.stored,
        "replaced": entry.replaced,
        "abridged": entry.abridged,
        "notes": notes,
    }
    row |= {"last_time": latest}
    if entry.ranges:
        ranges = pd.concat(entry.ranges)
        # Rounded outwards, as only the large tables keep parts of a second.
        start, end = to_times([ranges["min"].min(), ranges["max"].max() + 999]).tolist()
        row |= {"start_time": start, "end_time": end}
        row |= {"first_sensor": int(ranges.index.min()), "last_sensor": int(ranges.index.max())}
    changes = ", ".join(f"{name} = :{name}" for name in row)
    tx.execute(f"UPDATE deliveries SET {changes} WHERE id = :id", id=entry.number, **row)


def _store_state(tx: Transaction, source: str, delivery: Delivery) -> None:
    if delivery.file_state:
        tx.execute(
            "INSERT INTO file_states VALUES (:network, :source, :name, :state) "
            "ON CONFLICT (network_id, source, name) DO UPDATE SET state = excluded.state",
            source=source,
            name=delivery.name,
            state=delivery.file_state,
        )


def _of_reporting_sensors(tx: Transaction, table: pd.DataFrame) -> pd.DataFrame:
    """A column of blanks is no sensor."""
    keys = pd.MultiIndex.from_frame(table[["station", "variable"]])
    known = pd.MultiIndex.from_frame(read_sensors(tx)[["station", "variable"]])
    return table[table["value"].notna() | keys.isin(known)]


def _as_claims(tx: Transaction, store: NetworkStore, table: pd.DataFrame) -> pd.DataFrame:
    """The one that counts on each slot, in the order of the primary key."""
    ids, time = _sensor_ids(tx, store, table), to_ms(table["time"])
    order: Ints = np.argsort(ids, kind="stable")
    # Only a source that makes its own tables can have a time twice, or out of order.
    if not ((np.diff(ids[order]) > 0) | (np.diff(time[order]) > 0)).all():
        order = precedence(ids, time, table["level"].to_numpy(np.int16, na_value=0))
        order = order[np.r_[(np.diff(ids[order]) != 0) | (np.diff(time[order]) != 0), True]]
    columns = {
        "sensor_id": ids,
        "time": time,
        "value": table["value"].to_numpy(),
        "qualifier_id": qualifier_ids(tx, table),
    }
    return pd.DataFrame({name: column[order] for name, column in columns.items()})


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
