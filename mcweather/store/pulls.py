"""What a source must be asked for again: deliveries that failed, a pull that was killed, and stations' backlogs."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from mcweather.core.times import now
from mcweather.store.extents import Outage, outages
from mcweather.store.network import NetworkStore

# A gauge that is read daily has no outage between its readings.
SHORTEST_OUTAGE = timedelta(hours=25)
LONGEST_BACKLOG = timedelta(days=366)
# A backlog is asked for about daily, as it may be uploaded some days after its station has returned.
BACKLOG_PAUSE = timedelta(hours=20)
_OF_SOURCE = "network_id = :network AND source = :source"
_DUE = f"{_OF_SOURCE} AND (asked_at IS NULL OR asked_at < :paused)"


class Failure(NamedTuple):
    source: str
    name: str
    since: datetime
    message: str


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
            tx.execute(f"DELETE FROM failures WHERE {_OF_SOURCE} AND name = :name", source=source, name=name)


def begin(store: NetworkStore, source: str, since: datetime) -> datetime:
    """Where to read from. A pull's first delivery moves the watermark, so one that was killed must be remembered."""
    with store.writing() as tx:
        since = min(
            since, tx.time(f"DELETE FROM pulls WHERE {_OF_SOURCE} RETURNING since_time", source=source) or since
        )
        tx.add("pulls", network_id=store.id, source=source, since_time=since)
    return since


def end(store: NetworkStore, source: str) -> None:
    with store.writing() as tx:
        tx.execute(f"DELETE FROM pulls WHERE {_OF_SOURCE}", source=source)


def due_backlogs(store: NetworkStore, source: str, since: datetime, until: datetime, watch: timedelta) -> list[Outage]:
    """The outages from before `since` that the source's readings have ended within the last `watch`."""
    with store.writing() as tx:
        for station, start, end in outages(tx, since, "d.source = :source", source=source):
            if end - start > SHORTEST_OUTAGE:
                tx.execute(
                    "INSERT INTO backlogs VALUES (:network, :source, :station, :start, :until, NULL) "
                    "ON CONFLICT DO NOTHING",
                    source=source,
                    station=station,
                    start=start,
                    until=until,
                )
        times = {"expired": until - watch, "paused": until - BACKLOG_PAUSE}
        tx.execute(
            f"DELETE FROM backlogs WHERE {_OF_SOURCE} AND found_at < :expired AND asked_at IS NOT NULL",
            source=source,
            **times,
        )
        rows = tx.records(
            Outage,
            f"SELECT station, start_time, found_at FROM backlogs WHERE {_DUE}",
            source=source,
            **times,
        )
    return [row._replace(start=max(row.start, until - LONGEST_BACKLOG)) for row in rows if row.start < since]


def mark_asked(store: NetworkStore, source: str, until: datetime) -> None:
    with store.writing() as tx:
        tx.execute(
            f"UPDATE backlogs SET asked_at = :until WHERE {_DUE}",
            source=source,
            until=until,
            paused=until - BACKLOG_PAUSE,
        )
