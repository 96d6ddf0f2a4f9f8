"""Runs. One that was taken over may no longer write, so it can do no harm."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from mcweather import __version__
from mcweather.core.times import Period, now
from mcweather.errors import BusyError
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore

# A run whose steps are separate tasks holds the network for this long after each step's start or end.
LEASE = timedelta(hours=2)
# A backfill's tasks may wait far longer for a slot, and it keeps no night out.
BACKFILL_LEASE = timedelta(days=1)


class Run(NamedTuple):
    id: int
    kind: str
    request: str | None
    owner: str | None
    state: str
    due_at: datetime
    started_at: datetime
    finished_at: datetime | None
    start_time: datetime | None
    last_period_time: datetime | None
    end_time: datetime | None
    version: str
    settings: str
    error: str | None
    # Whether the run has yet to score its holdouts.
    scoring_due: bool
    # On the readings that it has put on the grid, a line each.
    notes: str | None
    # Its last sign of life. None once a later run has taken over.
    alive_at: datetime | None

    @property
    def is_leased(self) -> bool:
        """Whether it is an open run of separate tasks, one of which was heard from lately."""
        lease = BACKFILL_LEASE if self.kind == "backfill" else LEASE
        return bool(self.owner and self.state == "running" and self.alive_at and now() - self.alive_at < lease)

    @property
    def variables(self) -> list[str] | None:
        """Those that it fills, if not all."""
        return json.loads(self.settings)["variables"]


_SELECT = f"SELECT {', '.join(Run._fields)} FROM runs WHERE network_id = :network"


def current(tx: Transaction) -> list[Run]:
    """Those that may write, oldest first: the latest, and a backfill that was under way when that began."""
    return tx.records(Run, f"{_SELECT} AND alive_at IS NOT NULL ORDER BY id")


def taken_over_by(tx: Transaction, run: int) -> Run | None:
    """The latest run before this one, leaving out a backfill that it runs beside."""
    query = f"{_SELECT} AND id < :run AND alive_at IS NULL ORDER BY id DESC LIMIT 1"
    return next(iter(tx.records(Run, query, run=run)), None)


def open_run(tx: Transaction, store: NetworkStore, *, beside: int | None, **fields: Any) -> int:
    """Start a run, which takes over from all others but the one that it runs `beside`."""
    others = "UPDATE runs SET alive_at = NULL WHERE network_id = :network AND alive_at IS NOT NULL AND id <> :beside"
    for other, state in tx.execute(f"{others} RETURNING id, state", beside=beside or -1).all():
        if state == "running":
            close_run(tx, other, "interrupted", "It stopped before it had finished.")
    return tx.insert(
        "runs", network_id=store.id, state="running", started_at=now(), alive_at=now(), version=__version__, **fields
    )


@contextmanager
def writing_as(store: NetworkStore, run: int) -> Iterator[Transaction]:
    """A transaction during which the run is sure not to be taken over."""
    with store.writing() as tx:
        renew = "UPDATE runs SET alive_at = :now WHERE id = :run AND alive_at IS NOT NULL"
        if not tx.execute(renew, now=now(), run=run).rowcount:
            raise BusyError(f'Run {run} of network "{store.name}" was taken over by a later run, which does its work.')
        yield tx


def set_periods(tx: Transaction, run: int, start: datetime, last: Period) -> None:
    """Record where the run's work starts, and which period it ends with."""
    tx.execute(
        "UPDATE runs SET start_time = :first, last_period_time = :start, end_time = :end WHERE id = :run",
        first=start,
        run=run,
        **last._asdict(),
    )


def close_run(tx: Transaction, run: int, state: str, error: str | None = None) -> None:
    tx.execute(
        "UPDATE runs SET state = :state, error = :error, finished_at = :now WHERE id = :run",
        state=state,
        error=error,
        now=now(),
        run=run,
    )


def read_run(tx: Transaction, run: int) -> Run:
    return tx.records(Run, f"{_SELECT} AND id = :run", run=run)[0]


def read_named(store: NetworkStore, ids: list[int]) -> list[Run]:
    with store.reading() as tx:
        return tx.records(Run, f"{_SELECT} AND id IN ({', '.join(str(int(number)) for number in ids)})")


def set_scoring_due(tx: Transaction, run: int, due: bool) -> None:
    tx.execute("UPDATE runs SET scoring_due = :due WHERE id = :run", due=due, run=run)


def set_notes(tx: Transaction, run: int, notes: list[str]) -> None:
    tx.execute("UPDATE runs SET notes = :notes WHERE id = :run", notes="\n".join(notes) or None, run=run)


def read_runs(store: NetworkStore, limit: int = 30, *, kind: str | None = None) -> list[Run]:
    """The latest runs, newest first."""
    with store.reading() as tx:
        return tx.records(
            Run, f"{_SELECT} AND kind = coalesce(:kind, kind) ORDER BY id DESC LIMIT {limit:d}", kind=kind
        )


def last_due(store: NetworkStore) -> datetime | None:
    """The latest time for which a night was run."""
    with store.reading() as tx:
        return tx.time("SELECT max(due_at) AS due_at FROM runs WHERE network_id = :network AND kind = 'night'")


def set_failure(tx: Transaction, run: int, subject: str, message: str) -> None:
    """Record why a variable or the scoring failed."""
    tx.execute("DELETE FROM run_failures WHERE run_id = :run AND subject = :subject", run=run, subject=subject)
    tx.add("run_failures", run_id=run, subject=subject, message=message)


def failures(tx: Transaction, run: int) -> dict[str, str]:
    rows = tx.execute("SELECT subject, message FROM run_failures WHERE run_id = :run ORDER BY subject", run=run)
    return {row.subject: row.message for row in rows}
