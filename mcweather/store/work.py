"""What is left to do: changed input, periods planned for filling, and months to publish.

Each record is removed in the transaction that stores its outcome, so a run that dies loses none.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

import pandas as pd

from mcweather.core.times import Period
from mcweather.store.database import Transaction, as_time


def merged(periods: Iterable[Period], apart: timedelta) -> list[Period]:
    """In order, with those joined that lie within `apart` of each other."""
    joined: list[Period] = []
    for period in sorted(periods):
        if joined and period.start - joined[-1].end <= apart:
            joined[-1] = Period(joined[-1].start, max(joined[-1].end, period.end))
        else:
            joined.append(period)
    return joined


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
    mark_changed(tx, [Period(end + step, row.end) for row in rows])
    return [Period(row.start, min(row.end, end)) for row in rows]


def planned(tx: Transaction) -> dict[Period, list[str]]:
    """The variables left to fill in each period, the latest period last."""
    periods: dict[Period, list[str]] = {}
    query = "SELECT end_time, start_time, variable FROM periods WHERE network_id = :network ORDER BY 1, 2, 3"
    for end, start, variable in tx.execute(query):
        periods.setdefault(Period(as_time(start), as_time(end)), []).append(variable)
    return periods


def replace_plan(tx: Transaction, plan: Mapping[str, Sequence[Period]]) -> None:
    tx.execute("DELETE FROM periods WHERE network_id = :network")
    for variable, periods in plan.items():
        for start, end in periods:
            tx.add("periods", network_id=tx.defaults["network"], variable=variable, start_time=start, end_time=end)


def complete(tx: Transaction, variable: str, period: Period, months: Iterable[pd.Period]) -> None:
    """The variable is stored for the period, and the archive's `months` must follow."""
    tx.execute(
        "DELETE FROM periods WHERE network_id = :network AND variable = :variable AND start_time = :start",
        variable=variable,
        start=period.start,
    )
    for month in months:
        tx.execute(
            "INSERT INTO months VALUES (:network, :month, TRUE) "
            "ON CONFLICT (network_id, month) DO UPDATE SET stale = TRUE",
            month=str(month),
        )


def months(tx: Transaction) -> dict[pd.Period, bool]:
    """Whether each month of the series is stale in the archive."""
    rows = tx.execute("SELECT month, stale FROM months WHERE network_id = :network ORDER BY month")
    return {pd.Period(row.month, "M"): bool(row.stale) for row in rows}


def mark_published(tx: Transaction, month: pd.Period) -> None:
    tx.execute("UPDATE months SET stale = FALSE WHERE network_id = :network AND month = :month", month=str(month))
