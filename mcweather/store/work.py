"""What is left to do: changed input, periods planned for filling, and months to publish.

Each record is closed in the transaction that stores its outcome, so a run that dies loses none.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

import pandas as pd

from mcweather.core.times import Period
from mcweather.store.database import Transaction, as_time

# Each run has its own plan. A period to be filled AGAIN waits until the rest of it is stored.
DUE, PAUSED, DONE, AGAIN = "due", "paused", "done", "again"
# A backfill's periods are CHECKED and FILLED ahead of being stored. One that has FAILED is left to a later run.
CHECKED, FILLED, FAILED = "checked", "filled", "failed"
AHEAD = (CHECKED, FILLED)
LEFT = (DUE, *AHEAD, FAILED, AGAIN)

Plan = dict[Period, list[str]]

# The first time's share of the work on a period that is filled again.
_FIRST_OF_TWO = 0.4
_OWN = "network_id = :network AND run_id = :run"


def merged(periods: Iterable[Period], apart: timedelta) -> list[Period]:
    """In order, with those joined that lie within `apart` of each other."""
    joined: list[Period] = []
    for period in sorted(periods):
        if joined and period.start - joined[-1].end <= apart:
            joined[-1] = Period(joined[-1].start, max(joined[-1].end, period.end))
        else:
            joined.append(period)
    return joined


def without(period: Period, others: Iterable[Period], step: timedelta) -> list[Period]:
    """The slots of a period that lie in none of the others."""
    left, start = [], period.start
    for other in sorted(others):
        left.append(Period(start, min(other.start - step, period.end)))
        start = max(start, other.end + step)
    return [part for part in (*left, Period(start, period.end)) if part.start <= part.end]


def horizon(tx: Transaction) -> datetime | None:
    """How far runs have planned."""
    return tx.time("SELECT end_time FROM networks WHERE id = :network")


def mark_changed(tx: Transaction, periods: Iterable[Period]) -> None:
    for start, end in periods:
        if start <= end:
            tx.add("changes", network_id=tx.defaults["network"], start_time=start, end_time=end)


def take_changes(tx: Transaction, end: datetime, step: timedelta) -> list[Period]:
    """Remove and return the changes up to `end`."""
    rows = tx.records(
        Period,
        "DELETE FROM changes WHERE network_id = :network AND start_time <= :end RETURNING start_time, end_time",
        end=end,
    )
    mark_changed(tx, merged([Period(end + step, row.end) for row in rows if row.end > end], step))
    return [Period(row.start, min(row.end, end)) for row in rows]


def planned(tx: Transaction, run: int, *states: str) -> Plan:
    """The variables of each of the run's periods that are due, or in one of these states. The latest period is last."""
    return _plan(tx, f"run_id = :run AND {_in(states or [DUE])}", run=run)


def provided_for(tx: Transaction, run: int) -> Plan:
    """What the run has filled, and what it or another is yet to fill."""
    return _plan(tx, f"(run_id = :run AND state = '{DONE}' OR {_in(LEFT)})", run=run)


def unsettled(tx: Transaction, run: int) -> list[Period]:
    """Where work is left. A backfill that is under way beside the run may yet return to any of its periods."""
    beside = (
        "SELECT id FROM runs WHERE network_id = :network AND kind = 'backfill' AND state = 'running' AND id <> :run"
    )
    return list(_plan(tx, f"({_in(LEFT)} OR state = '{DONE}' AND run_id IN ({beside}))", run=run))


def take_plans(tx: Transaction, beside: int | None) -> Plan:
    """Remove the plans of all runs but one, and return what they left. A month stays asked for while work is left."""
    if not (beside or _plan(tx, _in(LEFT))):
        tx.execute("UPDATE months SET asked = FALSE WHERE network_id = :network AND asked")
    left = _plan(tx, f"run_id <> :run AND state <> '{DONE}'", run=beside or -1)
    tx.execute("DELETE FROM periods WHERE network_id = :network AND run_id <> :run", run=beside or -1)
    return left


def add_periods(tx: Transaction, run: int, variable: str, periods: Iterable[Period], state: str = DUE) -> None:
    for start, end in periods:
        row = {"variable": variable, "start_time": start, "end_time": end, "state": state}
        tx.add("periods", network_id=tx.defaults["network"], run_id=run, **row)


def drop(tx: Transaction, lost: Period, step: timedelta) -> None:
    """Cut out of the plans a period that the record no longer has."""
    rows = tx.execute(
        "DELETE FROM periods WHERE network_id = :network AND start_time <= :end AND end_time >= :start "
        "RETURNING run_id, variable, start_time, end_time, state",
        **lost._asdict(),
    )
    for run, variable, start, end, state in rows.all():
        add_periods(tx, run, variable, without(Period(as_time(start), as_time(end)), [lost], step), state)


def drop_unread_variables(tx: Transaction) -> None:
    read = "SELECT variable FROM sensors WHERE network_id = :network AND NOT erased"
    tx.execute(f"DELETE FROM periods WHERE network_id = :network AND variable NOT IN ({read})")


def move(tx: Transaction, run: int, period: Period, state: str, to: str) -> None:
    """Those of the period's variables that are in that state."""
    query = f"UPDATE periods SET state = :to, tries = 0 WHERE {_OWN} AND start_time = :start AND end_time = :end"
    tx.execute(f"{query} AND state = :state", run=run, state=state, to=to, **period._asdict())


def count_try(tx: Transaction, run: int, period: Period, state: str) -> int:
    """Which try this is at taking a period on from that state. 0 if it is no longer in it."""
    query = f"UPDATE periods SET tries = tries + 1 WHERE {_OWN} AND start_time = :start AND end_time = :end"
    return tx.value(f"{query} AND state = :state RETURNING tries", run=run, state=state, **period._asdict()) or 0


def forget_tries(tx: Transaction, run: int) -> None:
    tx.execute(f"UPDATE periods SET tries = 0 WHERE {_OWN}", run=run)


def check_anew(tx: Transaction, run: int, *states: str) -> None:
    """The periods in these states become due."""
    tx.execute(f"UPDATE periods SET state = '{DUE}', tries = 0 WHERE {_OWN} AND {_in(states)}", run=run)


def complete(tx: Transaction, run: int, variable: str, period: Period) -> None:
    query = f"UPDATE periods SET state = '{DONE}', tries = 0 WHERE {_OWN} AND variable = :variable"
    tx.execute(f"{query} AND start_time = :start", run=run, variable=variable, start=period.start)


def reopen(tx: Transaction, run: int, variable: str, period: Period, latest: datetime | None) -> None:
    """Those that are done and overlap the period, but for the one that ends at `latest`."""
    tx.execute(
        f"UPDATE periods SET state = '{AGAIN}' WHERE {_OWN} AND variable = :variable "
        f"AND state = '{DONE}' AND start_time <= :end AND end_time >= :start AND end_time <> :latest",
        run=run,
        variable=variable,
        latest=latest,
        **period._asdict(),
    )


def resume(tx: Transaction, run: int) -> bool:
    """Make due what is to be filled again, if there is any. A third time is left to the next run."""
    query = f"UPDATE periods SET state = '{DUE}', reopened = TRUE WHERE {_OWN} AND state = '{AGAIN}' AND NOT reopened"
    return bool(tx.execute(query, run=run).rowcount)


def first_timers(tx: Transaction, run: int, period: Period) -> list[str]:
    """The period's variables that can still be filled again."""
    return _plan(tx, "run_id = :run AND start_time = :start AND NOT reopened", run=run, start=period.start).get(
        period, []
    )


def share_done(tx: Transaction, run: int, also: Period | None = None) -> float:
    """Of the run's periods and variables, with one period more if that is given. Filling is most of the work."""
    done = f"{_in([FILLED, DONE, FAILED])} OR state = '{CHECKED}' AND start_time = :start"
    share = f"CASE WHEN {done} THEN 1.0 WHEN reopened OR state = '{AGAIN}' THEN {_FIRST_OF_TWO} ELSE 0.0 END"
    query = f"SELECT avg({share}) FROM periods WHERE {_OWN} AND state <> '{PAUSED}'"
    return float(tx.value(query, run=run, start=also and also.start) or 0)


def mark_stale(tx: Transaction, month: pd.Period) -> None:
    """The archive must follow."""
    tx.execute(
        "INSERT INTO months VALUES (:network, :month, TRUE, FALSE) "
        "ON CONFLICT (network_id, month) DO UPDATE SET stale = TRUE",
        month=str(month),
    )


def mark_months(tx: Transaction, months: Sequence[pd.Period], column: Literal["stale", "asked"]) -> None:
    """Those of the successive `months` that the series has had."""
    tx.execute(
        f"UPDATE months SET {column} = TRUE WHERE network_id = :network AND month BETWEEN :first AND :last",
        first=str(months[0]),
        last=str(months[-1]),
    )


def asked_months(tx: Transaction) -> set[str]:
    return set(tx.execute("SELECT month FROM months WHERE network_id = :network AND asked").scalars())


def months(tx: Transaction) -> dict[pd.Period, bool]:
    """Whether each month of the series is stale in the archive."""
    rows = tx.execute("SELECT month, stale FROM months WHERE network_id = :network ORDER BY month")
    return {pd.Period(row.month, "M"): bool(row.stale) for row in rows}


def mark_published(tx: Transaction, month: pd.Period) -> None:
    tx.execute("UPDATE months SET stale = FALSE WHERE network_id = :network AND month = :month", month=str(month))


def _plan(tx: Transaction, condition: str, **parameters: Any) -> Plan:
    periods: Plan = {}
    query = f"SELECT end_time, start_time, variable FROM periods WHERE network_id = :network AND {condition}"
    for end, start, variable in tx.execute(f"{query} ORDER BY 1, 2, 3", **parameters):
        periods.setdefault(Period(as_time(start), as_time(end)), []).append(variable)
    return periods


def _in(states: Iterable[str]) -> str:
    return f"state IN ({', '.join(map(repr, states))})"
