"""Decide what a run must fill, from the data's watermark and from what has changed."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise

from mcweather.config import Network
from mcweather.core.times import ALL_TIME, DAY, TICK, Period, ceil, coarseness, floor, until_end
from mcweather.filling.settings import FillSettings
from mcweather.outputs.archive import months_between
from mcweather.sources.base import UNCHECKED
from mcweather.sources.settings import FeedSettings
from mcweather.store import series, work
from mcweather.store.axes import read_sensors
from mcweather.store.database import Transaction
from mcweather.store.extents import highest_levels, stamps_within
from mcweather.store.faults import doubt, forget_doubted
from mcweather.store.network import NetworkStore
from mcweather.store.observations import slots_within, with_whole_totals
from mcweather.store.runs import Run

# A changed observation alters the checks and estimates this far around it.
REACH = timedelta(days=1)
# What a period's fill shows of the time around it is compared with the stored series this far.
MARGIN = timedelta(days=8)
# The most that is filled at once, at steps up to an hour. It bounds memory, and holds a week's downtime.
LONGEST = timedelta(days=21)
# A silence of the whole network is recorded as a gap up to this length. Beyond it, the record is in separate parts.
SILENCE = timedelta(days=62)
# These move each day from one file to another, and it can be in neither meanwhile. One renewal may be missed.
DAILY_FILES, SERVED_WITHIN = ("meteoswiss", "dwd"), timedelta(days=2)
USUAL_DAYS_FROM_OBSERVATION = FillSettings().max_days_from_observation


def plan(
    tx: Transaction, store: NetworkStore, network: Network, run: Run, wanted: Period | None, beside: int | None
) -> datetime | None:
    """Plan whatever has changed, `wanted`, and what other runs have left, but for a backfill that goes on `beside`.

    Returns the watermark: the latest observation.
    """
    series.hold(tx)
    horizon, step, settings = work.horizon(tx), store.step, run.settings
    left = work.take_plans(tx, beside)
    if beside:  # what it has checked may be about to change
        work.check_anew(tx, beside, *work.AHEAD)
    elif wanted or run.kind == "night":
        forget_doubted(tx, store, network.variables or store.variables, ALL_TIME.end)
    # The midnight that ends a day is already the next one's date.
    as_of = _served_until(tx, network, run.due_at, horizon) - TICK * (step == DAY)
    # Never earlier than the last run's, or a repeat of an old night would refill it from less data.
    held = slots_within(tx, store, Period(ALL_TIME.start, max(as_of, horizon or as_of)))
    if covered := series.covered_period(tx):
        _erase(tx, store, covered, [held] if held else [])
    for period in series.erase_unread_sensors(tx):
        work.mark_months(tx, months_between(*period, step), "stale")
    work.drop_unread_variables(tx)
    if held is None:
        return None
    renewed = settings != tx.value("SELECT settings FROM networks WHERE id = :network") or held.end != horizon
    tx.execute(
        "UPDATE networks SET end_time = :end, settings = :settings WHERE id = :network", end=held.end, settings=settings
    )
    week = Period(held.end - timedelta(network.refill_days) + step, held.end)
    changes = work.take_changes(tx, held.end + _lateness(step), step)
    fresh = [_affected(tx, store, change, week) for change in work.merged(changes, REACH)]
    # A backfill comes to the trailing week last, which is too late.
    awaited = [*fresh, *(work.planned(tx, beside) if beside else ())]
    fresh += [week] if renewed or any(period.end >= week.start for period in awaited) else []
    if wanted and wanted.start <= held.end and held.start <= wanted.end:
        fresh.append(Period(max(wanted.start, held.start), floor(min(wanted.end, held.end), step)))
        work.mark_months(tx, months_between(*fresh[-1], step), "asked")
        doubt(tx, fresh[-1])
    parts = {period: list(_recorded(tx, store, period)) for period in work.merged(fresh, step)}
    for period, recorded in parts.items():
        _erase(tx, store, period, recorded)
    fresh = [part for recorded in parts.values() for part in recorded]
    for name in set(read_sensors(tx, "observations")["variable"]):
        undone = work.merged((period for period in left if name in left[period]), step)
        if name in (network.variables or store.variables):
            undone = [part for period in undone for part in _recorded(tx, store, period)]
            work.add_periods(tx, run.id, name, _cut([*fresh, *undone], step))
        else:
            work.add_periods(tx, run.id, name, work.merged([*fresh, *undone], step), work.PAUSED)
    return held.end


def extend(
    tx: Transaction, store: NetworkStore, run: int, variable: str, periods: Iterable[Period], state: str = work.DUE
) -> None:
    """Plan these periods too, as far as the run has not filled them and no run is going to."""
    if not (periods := work.merged(periods, store.step)):
        return
    known = [period for period, names in work.provided_for(tx, run).items() if variable in names]
    more = [part for period in periods for part in work.without(period, known, store.step)]
    recorded = [part for period in more for part in _recorded(tx, store, period)]
    work.add_periods(tx, run, variable, _cut(recorded, store.step), state)


def context(tx: Transaction, store: NetworkStore, period: Period, settings: FillSettings) -> Period:
    """The observations to learn from, and to judge the period and its margins by.

    At the start of a record, later weeks make up for the lack of earlier ones.
    """
    history, horizon = timedelta(settings.history_days), work.horizon(tx) or period.end
    # Far enough to find the observations that decide whether a gap is filled.
    days = min(settings.max_days_from_observation, max(settings.history_days, USUAL_DAYS_FROM_OBSERVATION))
    reach = max(timedelta(days) + REACH, 2 * MARGIN)
    totals = with_whole_totals(tx, Period(period.start - MARGIN, period.end + MARGIN))
    first = min(period.start - max(history, reach), totals.start - MARGIN)
    start = min((slots_within(tx, store, Period(first, period.start)) or period).start, period.start)
    last = max(period.end + max(reach, history - (period.start - start)), totals.end + MARGIN)
    end = max((slots_within(tx, store, Period(period.end, min(last, horizon))) or period).end, period.end)
    return Period(min(start, end - store.step), end)


def _lateness(step: timedelta) -> timedelta:
    """How long after its slot a reading can be stamped, if that is a date: a day's rain is read the next morning."""
    return 2 * until_end(step)


def _served_until(tx: Transaction, network: Network, as_of: datetime, horizon: datetime | None) -> datetime:
    """A hole between a publisher's checked file and today is time yet to be served, so the run ends before it."""
    if not any(isinstance(source, FeedSettings) and source.provider in DAILY_FILES for source in network.sources):
        return as_of
    today = floor(as_of, DAY)
    stamps = highest_levels(tx, Period(today - SERVED_WITHIN - network.step, as_of))
    settled = max([horizon or ALL_TIME.start, *(stamp.time for stamp in stamps if stamp.level > UNCHECKED)])
    for before, after in pairwise(stamp.time for stamp in stamps):
        if settled <= before < today and after - before > network.step:
            return before
    return as_of


def _affected(tx: Transaction, store: NetworkStore, change: Period, week: Period) -> Period:
    """From the last observation out of the change's reach to the next, which takes in any silence around it."""
    start, end = change.start - REACH - _lateness(store.step), min(change.end + REACH, week.end)
    # Routine revisions of the trailing week must not reopen a month that has just become final.
    if change.start >= week.start:
        start = max(start, week.start)
    before, after = Period(start - SILENCE, start), Period(end, min(end + SILENCE, week.end))
    start = found.end if (found := stamps_within(tx, before)) else before.start
    end = found.start if (found := stamps_within(tx, after)) else after.end
    return Period(ceil(start, store.step), ceil(end, store.step))


def _recorded(tx: Transaction, store: NetworkStore, period: Period) -> Iterator[Period]:
    """The parts of a period that belong to the record: not before it, after it, or in one of its longest silences."""
    last = min(period.end + SILENCE + store.step, work.horizon(tx) or period.end)
    late = _lateness(store.step)
    held = stamps_within(tx, Period(period.start - SILENCE - store.step, last + late))
    while held:
        end = held.start
        while end < held.end and (more := stamps_within(tx, Period(end + TICK / 1000, min(end + SILENCE, held.end)))):
            end = more.end
        slots = slots_within(tx, store, Period(held.start - REACH - late, min(end + REACH, last + late)))
        if slots and slots.start <= period.end and period.start <= slots.end:
            yield Period(max(slots.start, period.start), min(slots.end, period.end))
        held = stamps_within(tx, Period(end + TICK / 1000, held.end))


def _erase(tx: Transaction, store: NetworkStore, period: Period, recorded: list[Period]) -> None:
    """Take out of the series what withdrawals have taken out of the record."""
    for lost in work.without(period, recorded, store.step):
        work.drop(tx, lost, store.step)
        if series.erase(tx, store, lost):
            work.mark_months(tx, months_between(*lost, store.step), "stale")


def _cut(periods: list[Period], step: timedelta) -> Iterator[Period]:
    """Counted from the end, so that the trailing week is whole, and what a dead run left is cut as it was before."""
    longest = LONGEST * coarseness(step / timedelta(minutes=1))
    for start, end in work.merged(periods, step):
        while end >= start:
            yield Period(max(start, end - longest + step), end)
            end -= longest
