"""Runs. Only a network's latest may write, so one that was taken over can do no harm."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from mcweather import __version__
from mcweather.errors import BusyError
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore
from mcweather.times import Period, utc

# A run whose steps are separate tasks holds the network for this long after each step's start or end.
LEASE = timedelta(hours=2)


def open_run(tx: Transaction, store: NetworkStore, *, owner: str | None, take_over: bool, **fields: Any) -> int:
    """Start a run. The caller holds the run lock, so a run in a single process that is still `running` has died."""
    alive = tx.value("UPDATE networks SET run_id = NULL WHERE id = :network RETURNING alive_at")
    for other in tx.rows("SELECT id, owner FROM runs WHERE network_id = :network AND state = 'running'"):
        if other["owner"] not in (None, owner) and utc() - alive < LEASE and not take_over:
            raise BusyError(
                f'Network "{store.name}" is held by run {other["id"]} of {other["owner"]}, last heard at {alive} UTC. '
                "Wait for it, or, if it is dead, use `mcweather run --take-over`."
            )
        close_run(tx, other["id"], "interrupted", "It stopped before it had finished.")
    run = tx.insert(
        "runs", network_id=store.id, owner=owner, state="running", started_at=utc(), version=__version__, **fields
    )
    tx.execute("UPDATE networks SET run_id = :run, alive_at = :now WHERE id = :network", run=run, now=utc())
    return run


@contextmanager
def writing_as(store: NetworkStore, run: int) -> Iterator[Transaction]:
    """A transaction during which the run is sure to hold the network."""
    with store.writing() as tx:
        renew = "UPDATE networks SET alive_at = :now WHERE id = :network AND run_id = :run"
        if not tx.execute(renew, now=utc(), run=run).rowcount:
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
        now=utc(),
        run=run,
    )


def read_run(tx: Transaction, run: int) -> dict[str, Any]:
    return tx.rows("SELECT * FROM runs WHERE id = :run", run=run)[0]


def read_runs(store: NetworkStore, limit: int = 30, *, kind: str | None = None) -> list[dict[str, Any]]:
    """The latest runs, newest first."""
    with store.reading() as tx:
        return tx.rows(
            "SELECT * FROM runs WHERE network_id = :network AND kind = coalesce(:kind, kind) "
            "ORDER BY id DESC LIMIT :limit",
            kind=kind,
            limit=limit,
        )


def last_due(store: NetworkStore) -> datetime | None:
    """The latest time for which a night was run."""
    with store.reading() as tx:
        return tx.value("SELECT max(due_at) AS due_at FROM runs WHERE network_id = :network AND kind = 'night'")


def read_origins(store: NetworkStore, ids: list[int]) -> list[dict[str, Any]]:
    """What an output says about the runs that made its estimates."""
    with store.reading() as tx:
        numbers = ", ".join(str(int(number)) for number in ids)
        return tx.rows(f"SELECT id, started_at, version, settings FROM runs WHERE id IN ({numbers})")


def set_failure(tx: Transaction, run: int, subject: str, message: str | None) -> None:
    """Record why a variable or the scoring failed; None once it has succeeded."""
    tx.execute("DELETE FROM run_failures WHERE run_id = :run AND subject = :subject", run=run, subject=subject)
    if message is not None:
        tx.add("run_failures", run_id=run, subject=subject, message=message)


def failures(tx: Transaction, run: int) -> dict[str, str]:
    rows = tx.rows("SELECT subject, message FROM run_failures WHERE run_id = :run ORDER BY subject", run=run)
    return {row["subject"]: row["message"] for row in rows}
