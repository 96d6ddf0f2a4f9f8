"""Decide what a run must fill, from the data's watermark and from what has changed."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from mcweather.config import Network
from mcweather.core.times import ALL_TIME, Period
from mcweather.store import work
from mcweather.store.axes import read_sensors, span
from mcweather.store.database import Transaction
from mcweather.store.observations import catch_up_outages

# A changed observation alters the checks and estimates this far around it.
REACH = timedelta(days=1)
# The most that is filled at once. It bounds memory, and holds the catch-up after a week's downtime.
LONGEST = timedelta(days=21)
# A silence of the whole network is recorded as a gap up to this length. Beyond it, the record is in separate parts.
SILENCE = timedelta(days=62)
# The least data after a period that its checks and estimates get to see.
LOOKAHEAD = timedelta(days=3)


def plan(tx: Transaction, network: Network, as_of: datetime, settings: str, wanted: Period | None) -> datetime | None:
    """Add to the planned periods whatever has changed, and `wanted`. Returns the watermark: the latest observation."""
    horizon = tx.time("SELECT end_time FROM networks WHERE id = :network")
    # Never earlier than the last run's, or a repeat of an old night would refill it from less data.
    held = span(tx, "observations", Period(ALL_TIME.start, max(as_of, horizon or as_of)))
    if held is None:
        return None
    week = Period(held.end - timedelta(network.refill_days) + network.step, held.end)
    changes = work.merged(work.take_changes(tx, held.end, network.step), REACH)
    fresh = [_affected(tx, change, week) for change in changes]
    if settings != tx.value("SELECT settings FROM networks WHERE id = :network") or any(
        period.end >= week.start for period in fresh
    ):
        fresh.append(week)
    if wanted:
        fresh.append(Period(max(wanted.start, held.start), min(wanted.end, held.end)))
    fresh = [with_whole_totals(tx, period, held.end) for period in fresh]
    fresh = [part for period in work.merged(fresh, network.step) for part in _with_data(tx, period, network.step)]
    left, names = work.planned(tx), _variables(tx, network)
    work.replace_plan(
        tx,
        {
            name: list(_cut([*fresh, *(period for period in left if name in left[period])], network.step))
            for name in names
        },
    )
    tx.execute(
        "UPDATE networks SET end_time = :end, settings = :settings WHERE id = :network", end=held.end, settings=settings
    )
    return held.end


def context(tx: Transaction, period: Period, history: timedelta, step: timedelta) -> Period:
    """The observations to learn from. At the start of a record, later weeks make up for the lack of earlier ones."""
    horizon = tx.time("SELECT end_time FROM networks WHERE id = :network") or period.end
    earlier = span(tx, "observations", Period(period.start - history, period.start))
    start = earlier.start if earlier else period.start
    ahead = max(LOOKAHEAD, history - (period.start - start))
    later = span(tx, "observations", Period(period.end, min(period.end + ahead, horizon)))
    end = max(later.end if later else period.end, with_whole_totals(tx, period, horizon).end)
    return Period(min(start, end - step), end)


def with_whole_totals(tx: Transaction, period: Period, horizon: datetime) -> Period:
    """Widened so that no outage that a catch-up total covers is refilled in part, which would change its sum."""
    start = min([period.start, *(outage.start for outage in catch_up_outages(tx, period.start))])
    return Period(start, min(max([period.end, *(outage.end for outage in catch_up_outages(tx, period.end))]), horizon))


def _variables(tx: Transaction, network: Network) -> list[str]:
    observed = set(read_sensors(tx)["variable"])
    return [name for name in network.variables or network.fill.known_variables if name in observed]


def _affected(tx: Transaction, change: Period, week: Period) -> Period:
    """From the last observation out of the change's reach to the next, which takes in any silence around it."""
    start, end = change.start - REACH, min(change.end + REACH, week.end)
    # Routine revisions of the trailing week must not reopen a month that has just become final.
    if change.start >= week.start:
        start = max(start, week.start)
    before = span(tx, "observations", Period(start - SILENCE, start))
    after = span(tx, "observations", Period(end, min(end + SILENCE, week.end)))
    return Period(before.end if before else start, after.start if after else end)


def _with_data(tx: Transaction, period: Period, step: timedelta) -> Iterator[Period]:
    """The period without its empty ends and its longest silences."""
    held = span(tx, "observations", period)
    while held:
        end = held.start
        while end < held.end and (more := span(tx, "observations", Period(end + step, min(end + SILENCE, held.end)))):
            end = more.end
        yield Period(held.start, end)
        held = span(tx, "observations", Period(end + step, held.end))


def _cut(periods: list[Period], step: timedelta) -> Iterator[Period]:
    """Counted from the end, so that the trailing week is whole, and what a dead run left is cut as it was before."""
    for start, end in work.merged(periods, step):
        while end >= start:
            yield Period(max(start, end - LONGEST + step), end)
            end -= LONGEST
