"""Decide which gaps there is evidence to fill, and name the reason for the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask, Times
from mcweather.core.observations import Observations
from mcweather.core.runs import gap_depth, runs, steps_to_observations
from mcweather.core.series import Series
from mcweather.core.site_columns import SiteColumns
from mcweather.filling.outside import Outside
from mcweather.filling.settings import FillSettings
from mcweather.flags import Reason

# A silence of one step counts for no more than this, or no gap of a daily record could be bridged.
ONE_STEP_MINUTES = 180


class Gaps(NamedTuple):
    """Each gap's site, and the rows of the observations around it. These may lie outside the data, or at infinity."""

    site: Ints
    before: Floats
    after: Floats

    @property
    def steps(self) -> Floats:
        return self.after - self.before - 1

    def chosen(self, which: Mask) -> Gaps:
        return Gaps(self.site[which], self.before[which], self.after[which])


@dataclass(frozen=True)
class Evidence:
    checked: Observations
    columns: SiteColumns
    outside: Outside
    settings: FillSettings

    def gaps(self, series: Series, sites: Ints | slice = slice(None)) -> Gaps:
        """Those of a series that has a column for each of these `sites`.

        A listed start of service stands for an observation, if the gap since then is short enough to fill.
        """
        columns, times = self.columns, self.checked.times
        column, first, length = runs(~(series.kept & columns.in_service[:, sites]))
        site = np.arange(len(columns.station))[sites][column]
        known = self.outside.bounds.get(series.variable.name, np.full((2, len(self.checked.ids)), "NaT", times.dtype))
        earlier, later = self._rows(known[:, columns.station])
        opened = np.ceil(self._rows(np.maximum(columns.opened, self.outside.began or times[0])))
        earlier = np.where(columns.owned[0] & ~(earlier < opened) & (earlier < 0), earlier, -np.inf)
        later = np.where(columns.owned[-1] & (later >= len(times)), later, np.inf)
        before = np.where(first > 0, first - 1, earlier[site])
        after = np.where(first + length < len(times), first + length, later[site])
        since_opening = np.isinf(before) & (after - opened[site] <= self.steps(self.settings.max_gap_days))
        return Gaps(column, np.where(since_opening, np.minimum(opened[site], after) - 1, before), after)

    def _beyond_limits(self, series: Series, sites: Ints) -> Mask:
        """The cells that a limit on a gap's length keeps from being filled."""
        settings, gaps, row = self.settings, self.gaps(series, sites), np.arange(len(series.raw))
        beyond = np.zeros(series.raw.shape, bool)
        for site, before, after in zip(*gaps.chosen(gaps.steps > self.steps(settings.max_gap_days)), strict=True):
            leading = self.steps(settings.max_days_before_observation) if np.isinf(before) else 0
            running = self.steps(settings.max_days_from_observation) if np.isfinite(before) and np.isinf(after) else 0
            beyond[(row > before + running) & (row < after - leading), site] = True
        # A sensor can be suspect for years.
        farthest = self.steps(max(settings.max_gap_days, settings.max_days_from_observation))
        return beyond | (series.kept & (gap_depth(series.usable) > farthest)) if len(row) > farthest else beyond

    def reasons(self, series: Series, sites: Ints, dark: Mask) -> Ints:
        """Why each cell of these `sites` could not be filled if it were missing; `Reason.NONE` where it could.

        What is `dark` is known without a report.
        """
        series = series.part(columns=sites)
        observed, reason = series.usable, np.zeros(series.raw.shape, np.uint8)
        steps = _silence_steps(np.asarray(observed.any(1) | dark.all(1)))
        silence = steps * self.checked.step_minutes
        if series.variable.kind != "amount":  # one day's rain says nothing of the next
            silence[steps == 1] = min(self.checked.step_minutes, ONE_STEP_MINUTES)
        reason[(silence > 60 * self.settings.max_silence_hours)[:, None] & ~dark] = Reason.NETWORK_SILENT
        reason[self._beyond_limits(series, sites)] = Reason.FAR_FROM_OBSERVATIONS
        reason[:, ~observed.any(0)] = Reason.NO_EVIDENCE
        reason[:, np.isnan(series.raw).all(0)] = Reason.NOT_MEASURED
        reason[~self.columns.in_service[:, sites]] = Reason.OUT_OF_SERVICE
        return reason

    def steps(self, days: float) -> float:
        return days * self.checked.steps_per_day

    def _rows(self, times: Times) -> Floats:
        return (times - self.checked.times[0]) / np.timedelta64(self.checked.step_minutes, "m")


def _silence_steps(reporting: Mask) -> Floats:
    """The length of the silence that each instant is part of."""
    before, after = steps_to_observations(np.pad(reporting, 1, constant_values=True))
    return np.maximum(before + after - 1, 0)[1:-1]
