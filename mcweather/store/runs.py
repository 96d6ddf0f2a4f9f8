"""Runs. Only a network's latest may write, so one that was taken over can do no harm."""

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


_SELECT = f"SELECT {', '.join(Run._fields)} FROM runs WHERE network_id = :network"


def open_run(tx: Transaction, store: NetworkStore, *, owner: str | None, take_over: bool, **fields: Any) -> int:
    """Start a run. The caller holds the run lock, so a run in a single process that is still `running` has died."""
    alive = tx.time("UPDATE networks SET run_id = NULL WHERE id = :network RETURNING alive_at")
    for other in tx.records(Run, f"{_SELECT} AND state = 'running'"):
        if alive and other.owner not in (None, owner) and now() - alive < LEASE and not take_over:
            raise BusyError(
                f'Network "{store.name}" is held by run {other.id} of {other.owner}, last heard at {alive} UTC. '
                "Wait for it, or, if it is dead, use `mcweather run --take-over`."
            )
        close_run(tx, other.id, "interrupted", "It stopped before it had finished.")
    run = tx.insert(
        "runs", network_id=store.id, owner=owner, state="running", started_at=now(), version=__version__, **fields
    )
    tx.execute("UPDATE networks SET run_id = :run, alive_at = :now WHERE id = :network", run=run, now=now())
    return run


@contextmanager
def writing_as(store: NetworkStore, run: int) -> Iterator[Transaction]:
    """A transaction during which the run is sure to hold the network."""
    with store.writing() as tx:
        renew = "UPDATE networks SET alive_at = :now WHERE id = :network AND run_id = :run"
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
