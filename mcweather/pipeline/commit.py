"""Store a period's result, sparing the final months, and follow what has changed beyond the period's ends."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.observations import Observations
from mcweather.core.times import TICK, Period, ceil, floor, utc
from mcweather.flags import REJECTING, Status
from mcweather.outputs.archive import month_slots, months_between
from mcweather.pipeline import planning
from mcweather.pipeline.outages import Outages
from mcweather.pipeline.planning import MARGIN
from mcweather.store import series, work
from mcweather.store.axes import Axes, read_sensors, sensor_ids
from mcweather.store.database import Transaction
from mcweather.store.faults import read_faults, replace_faults
from mcweather.store.network import NetworkStore
from mcweather.store.observations import with_whole_totals
from mcweather.store.runs import Run


def commit_variable(
    tx: Transaction,
    store: NetworkStore,
    result: xr.Dataset,
    name: str,
    outages: Outages,
    run: Run,
    final: Collection[str],
) -> None:
    """A `final` month keeps its estimates, unless an observation, flag or status of this variable has changed."""
    period, caused = Period(*map(utc, result.indexes["time"][[0, -1]])), []
    checked, ended = outages.evidence.checked, list(outages.newly_ended(tx, name))
    for outage in filter(outages.outran, ended):
        # Its months get a new version in any case, and its first weeks should not keep the worse estimates.
        work.mark_months(tx, months_between(*outage, store.step), "asked")
    for month in months_between(*period, store.step):
        part, spared = result.sel(time=slice(*month_slots(month, store.step))), str(month) in final
        if (changed := series.store_variable(tx, store, part, name, run.id, only_for_cause=spared)) is not None:
            work.mark_stale(tx, month)
        caused.append([False] if changed is None else changed.tolist())
    replace_faults(tx, store, name, period, checked.faults)
    work.complete(tx, run.id, name, period)
    for outage in ended:
        work.reopen(tx, run.id, name, outage, run.end_time)
    planning.extend(tx, store, run.id, name, ended, work.AGAIN)

    before = Period(period.start - MARGIN, period.start - store.step)
    after = Period(period.end + store.step, period.end + MARGIN)
    # A change at an end of the period, such as the end of a long outage, need not stop there.
    unsettled = [
        with_whole_totals(tx, side) for side, changed in ((before, caused[0][0]), (after, caused[-1][-1])) if changed
    ]
    unsettled += [found for side in (before, after) for found in _misjudged(tx, store, checked, name, side)]
    unsettled += _unrecorded_faults(tx, checked, name, Period(before.start, after.end))
    aligned = (Period(floor(start, store.step), ceil(end, store.step)) for start, end in unsettled)
    planning.extend(tx, store, run.id, name, aligned)


def _misjudged(
    tx: Transaction, store: NetworkStore, checked: Observations, name: str, side: Period
) -> Iterator[Period]:
    """Where the stored series has other observations than these, or rejects others: a freeze has been confirmed."""
    rows = slice(*np.searchsorted(checked.times, np.array([side.start, side.end + TICK], "M8[us]")))
    seen = checked.part(rows, ~checked.is_reference)
    if not len(seen.times):
        return
    axes, found = Axes(pd.DatetimeIndex(seen.times), pd.Index(seen.ids, dtype=object), store.step), seen.series[name]
    stored = series.read_variable(tx, sensor_ids(read_sensors(tx), name, axes), axes).matrices
    raw = np.where(stored["status"] == Status.OBSERVED, stored["value"], stored["original"])
    differs = ~np.isclose(raw, found.raw, rtol=1e-9, equal_nan=True) | ((stored["qc"] ^ found.qc) & REJECTING > 0)
    if len(times := axes.times[differs.any(axis=1)]):
        yield Period(utc(times[0]) - planning.REACH, utc(times[-1]) + planning.REACH)


def _unrecorded_faults(tx: Transaction, checked: Observations, name: str, around: Period) -> Iterator[Period]:
    """Those that were confirmed only when they had left the trailing week."""
    recorded = [fault for fault in read_faults(tx, around) if fault.variable == name]
    for fault in (fault for fault in checked.faults if fault.variable == name and fault.overlaps(*around)):
        if not any(other.station == fault.station and other.overlaps(fault.start, fault.end) for other in recorded):
            yield Period(fault.start, fault.end)
