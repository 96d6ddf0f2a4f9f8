"""Outages that reach beyond the weeks that a period reads. The stored series is the memory of the rest.

Once a long outage has ended, it is filled again from years of that series. No other night reads more than its weeks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import pandas as pd

from mcweather.core.observations import Observations
from mcweather.core.series import Series
from mcweather.core.site_columns import SiteColumns
from mcweather.core.times import ALL_TIME, DAY, Period, floor, utc
from mcweather.filling import long_outages
from mcweather.filling.evidence import Evidence, Gaps
from mcweather.filling.jobs import site_groups
from mcweather.filling.outside import Outside
from mcweather.filling.settings import MOST_DAYS, FillSettings
from mcweather.filling.windows import SAMPLE_DAYS
from mcweather.flags import Status
from mcweather.quality.checks import check
from mcweather.store import series, work
from mcweather.store.axes import Axes, read_sensors, sensor_ids
from mcweather.store.database import Transaction
from mcweather.store.extents import stamps_within
from mcweather.store.faults import read_faults
from mcweather.store.network import NetworkStore
from mcweather.store.stations import stored_stations

# A record has more to teach than a period's own weeks if it is longer than those by this much.
MORE_RECORD = timedelta(days=30)


def widened(tx: Transaction, window: Period, around: pd.DataFrame, settings: FillSettings) -> Period:
    """To the nearer end of each gap that must be filled, and that leaves its sensor no observation in the window.

    `around` is the result of `observations_around`.
    """
    starts = stored_stations(tx).table.groupby("station")["start"].min()
    opened = starts.reindex(around["station"]).astype("M8[us]").set_axis(around.index)
    before, after, record = around["before"], around["after"], _record(tx)
    began = before.fillna(opened.clip(lower=record.start))
    unseen = (
        ~(before >= window.start) & (after > window.end) & (after - began <= timedelta(settings.max_gap_days) + DAY)
    )
    earlier = window.start - before <= after - window.end
    starts, ends = before[unseen & earlier] - SAMPLE_DAYS * DAY, after[unseen & ~earlier] + SAMPLE_DAYS * DAY
    start, end = max(min([window.start, *starts]), record.start), min(max([window.end, *ends]), record.end)
    return Period(min(window.start, utc(start)), max(window.end, utc(end)))


def outside_of(tx: Transaction, checked: Observations, around: pd.DataFrame) -> Outside:
    bounds = {
        str(name): own.set_index("station").reindex(checked.ids)[["before", "after"]].to_numpy("M8[us]").T
        for name, own in around.groupby("variable")
    }
    return Outside(bounds=bounds, began=np.datetime64(_record(tx).start, "us"))


def _record(tx: Transaction) -> Period:
    """As far as runs have planned."""
    return stamps_within(tx, Period(ALL_TIME.start, work.horizon(tx) or ALL_TIME.end)) or ALL_TIME


@dataclass(frozen=True)
class Outages:
    """The long ones that have ended, and that touch a period."""

    store: NetworkStore
    period: Period
    evidence: Evidence

    @classmethod
    def of(
        cls, store: NetworkStore, period: Period, checked: Observations, outside: Outside, settings: FillSettings
    ) -> Outages:
        return cls(store, period, Evidence(checked, SiteColumns.of(checked), outside, settings))

    def years(self, tx: Transaction, names: Sequence[str], *, latest: bool) -> Observations | None:
        """The hours to learn from. Not for an outage whose end is yet to be stored, as it is then filled again."""
        checked, columns, settings = self.evidence.checked, self.evidence.columns, self.evidence.settings
        if not (self._has_more_record(tx) and (stored := series.covered_period(tx))):
            return None
        points, wanted = site_groups(columns, settings.tile_stations)[0], np.zeros(len(checked.ids), bool)
        for one in (columns.series[name] for name in names):
            gaps, useful = self._gaps(one), np.asarray(one.usable.any(0))
            for site, before, after in zip(*gaps, strict=True) if long_outages.learns_from_years(one.variable) else ():
                fits = after - before - 1 <= self.evidence.steps(settings.max_gap_days)
                if fits and (latest or self._span(before, after).end <= stored.end):
                    wanted[columns.station[long_outages.teachers(points, site, useful)]] = True
        return self._by_the_hour(tx, checked.part(columns=wanted), stored) if wanted.any() else None

    def newly_ended(self, tx: Transaction, name: str) -> Iterator[Period]:
        """What must be filled again if the period is stored, which is yet to be done."""
        checked, columns, settings = self.evidence.checked, self.evidence.columns, self.evidence.settings
        one, rows = columns.series[name], checked.rows(*self.period)
        for site, before, after in zip(*self._gaps(one), strict=True):
            ends = [int(row) for row in (before, after) if rows.start <= row < rows.stop]
            ends = [row for row in ends if one.part(slice(row, row + 1), [site]).kept.all()]
            if all(self._was_observed(tx, name, columns.station[site], row) for row in ends):
                continue
            span = self._span(before, after)
            if after - before - 1 > self.evidence.steps(settings.max_gap_days):
                yield Period(span.start, min(floor(span.start + self._running, self.store.step), span.end))
            elif self.outran(span) or self._has_more_record(tx):
                yield span

    def outran(self, outage: Period) -> bool:
        """Whether it lasted longer than a running outage is filled."""
        return outage.end - outage.start > self._running

    @property
    def _running(self) -> timedelta:
        return timedelta(min(self.evidence.settings.max_days_from_observation, MOST_DAYS))

    def _gaps(self, one: Series) -> Gaps:
        checked, gaps = self.evidence.checked, self.evidence.gaps(one)
        rows, filled = checked.rows(*self.period), ~checked.is_reference[self.evidence.columns.station[gaps.site]]
        long = np.isfinite(gaps.steps) & (gaps.steps >= self.evidence.steps(long_outages.LONG_DAYS))
        return gaps.chosen(long & filled & (gaps.before < rows.stop) & (gaps.after >= rows.start))

    def _span(self, before: float, after: float) -> Period:
        first = utc(pd.Timestamp(self.evidence.checked.times[0]))
        return Period(first + int(before + 1) * self.store.step, first + int(after - 1) * self.store.step)

    def _has_more_record(self, tx: Transaction) -> bool:
        record = _record(tx)
        return record.end - record.start > len(self.evidence.checked.times) * self.store.step + MORE_RECORD

    def _was_observed(self, tx: Transaction, name: str, station: int, row: int) -> bool:
        checked = self.evidence.checked
        axes = Axes(pd.DatetimeIndex(checked.times[[row]]), pd.Index(checked.ids[[station]], object), self.store.step)
        stored = series.read_variable(tx, sensor_ids(read_sensors(tx), name, axes), axes)
        return bool(stored.matrices["status"].item() == Status.OBSERVED)

    def _by_the_hour(self, tx: Transaction, checked: Observations, stored: Period) -> Observations:
        """The stored observations, and the `checked` ones where those are at hand.

        A reference station has no series, so its readings on the hour are checked here.
        """
        first, last = (utc(time) for time in pd.DatetimeIndex(checked.times[[0, -1]]))
        hour = long_outages.stride(checked.step_minutes) * self.store.step
        axes = Axes.over(min(stored.start, first), max(stored.end, last), hour, checked.ids.tolist())
        middle = int(axes.times.searchsorted(self.period.end))
        axes = replace(axes, times=axes.times[long_outages.nearest_instants(len(axes.times), middle)])
        own, sensors, found = pd.DatetimeIndex(checked.times).get_indexer(axes.times), read_sensors(tx), {}
        for name, one in checked.series.items():
            read = series.read_variable(tx, sensor_ids(sensors, name, axes), axes, thinned=True)
            held, qc = read.matrices, read.matrices["qc"]
            raw = np.where(held["status"] == Status.OBSERVED, held["value"], np.nan).astype(np.float32)
            if one.variable.kind in ("continuous", "direction"):  # others can be rates or counts until derived
                raw[:, checked.is_reference] = read.readings[:, checked.is_reference]
            raw[own >= 0], qc[own >= 0] = one.raw[own[own >= 0]], one.qc[own[own >= 0]]
            found[name] = Series(one.variable, raw, qc)
        years = replace(checked, times=axes.times.to_numpy(), series=found, faults=())
        if checked.is_reference.any():
            hourly = replace(years, step_minutes=hour // timedelta(minutes=1), faults=read_faults(tx, axes.period))
            for name, one in check(hourly).series.items():
                found[name].qc[:, checked.is_reference] |= one.qc[:, checked.is_reference]
        return years
