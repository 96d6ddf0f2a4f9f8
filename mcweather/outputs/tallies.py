"""Reduce one block of a variable to sums and extremes by hour or day: of the series, and of each draw."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.runs import run_bounds
from mcweather.filling.ensemble.draws import Sampler
from mcweather.filling.ensemble.tracks import Cells, Track
from mcweather.flags import Status
from mcweather.outputs.statistics import Rules, daily_statistics
from mcweather.variables import Variable

# A mean over the draws is then off by less than a tenth of its standard error. The seed is fixed, so that a statistic
# depends on the series alone.
DRAWS, SEED = 64, 0
# The stations that are drawn at a time hold about this many values.
VALUES_PER_DRAW = 30_000
EXTREMES = {"minimum": np.fmin, "maximum": np.fmax}


class Drawn(NamedTuple):
    """A matrix of the series, and (draws, cells) for those of its cells that rest on estimates."""

    plain: Floats
    cells: Cells
    draws: Floats

    def stacked(self) -> Floats:
        """(1 + draws, rows, stations), the series first."""
        whole = np.repeat(self.plain[None], 1 + len(self.draws), axis=0)
        whole[1:, *self.cells] = self.draws
        return whole

    def scaled(self, factor: Floats) -> Drawn:
        return Drawn(self.plain * factor, self.cells, self.draws * factor[self.cells])

    def reduced(self, function: np.ufunc, rows: Ints) -> Drawn:
        """Over the periods that start at these rows. NaN counts for nothing."""
        nothing = 0 if function is np.add else np.nan
        values = np.nan_to_num(self.plain, nan=nothing)
        plain, period = function.reduceat(values, rows), np.searchsorted(rows, self.cells[0], "right") - 1
        if not len(period):
            return Drawn(plain, self.cells, self.draws)
        starts = run_bounds(self.cells[1], period)[:-1]
        cells = period[starts], self.cells[1][starts]
        values[self.cells] = nothing
        fixed = function.reduceat(values, rows)[cells]
        return Drawn(plain, cells, function(fixed, function.reduceat(self.draws, starts, axis=1)))


@dataclass(frozen=True)
class Tally:
    """By period and station."""

    # The counts of values, "enough", and "variance": the sum of the errors' squares, NaN if one is not stated.
    exact: dict[str, np.ndarray]
    drawn: dict[str, Drawn]


class Block:
    """The hours or days between some edges, which are numbers of steps, in tracks that reach beyond them."""

    def __init__(self, tracks: Mapping[str, Track], edges: Ints, rules: Rules) -> None:
        self.tracks, self.rules, self.steps = tracks, rules, range(edges[0], edges[-1])
        self.rows, self.expected = edges[:-1] - edges[0], np.diff(edges).astype(np.int32)[:, None]
        self.samplers: dict[str, Sampler] = {}

    def tallies(self, variable: Variable, stations: Ints) -> Iterator[Tally]:
        """For these columns, some at a time."""
        width = max(VALUES_PER_DRAW // len(self.steps), 1)
        for first in range(0, len(stations), width):
            yield self._tally(variable, stations[first : first + width])
        self.samplers.clear()

    def _tally(self, variable: Variable, columns: Ints) -> Tally:
        track, series = self._part(variable.name, columns), self._series(variable.name, columns)
        known, statistics = np.isfinite(series.plain), daily_statistics(variable)
        present, observed = self._sum(known), self._sum(track.status == Status.OBSERVED)
        filled = self._sum(known & (track.status != Status.OBSERVED))
        needed = 1 if statistics == ("total",) else self.rules.min_coverage
        exact = {
            "observed": observed,
            "filled": filled,
            "missing": self.expected - observed - filled,
            "suspect": self._sum(track.suspect),
            "enough": (present > 0) & (present / self.expected >= needed),
            "variance": self._variance(track),
        }
        share = 1 / np.where(present > 0, present, np.nan)
        if variable.categories:
            codes = range(len(variable.categories))
            return Tally(exact | {f"count{code}": self._sum(series.plain == code) for code in codes}, {})
        if variable.kind == "direction":
            return Tally(
                exact, {key: one.scaled(share) for key, one in self._arrows(variable, series, columns).items()}
            )
        drawn = {}
        for statistic in statistics:
            if statistic in EXTREMES:
                extremes = self._with_logger(variable, statistic, series, columns, exact)
                drawn[statistic] = extremes.reduced(EXTREMES[statistic], self.rows)
            else:
                total = series.reduced(np.add, self.rows)
                drawn[statistic] = total.scaled(share) if statistic == "mean" else total
        return Tally(exact, drawn)

    def _part(self, name: str, columns: Ints) -> Track:
        track = self.tracks[name]
        return track.part(slice(self.steps.start - track.first, self.steps.stop - track.first), columns)

    def _values(self, track: Track) -> Floats:
        return np.where(track.observed, track.values, np.nan) if self.rules.observed_only else track.values

    def _series(self, name: str, columns: Ints) -> Drawn:
        track = self._part(name, columns)
        if self.rules.observed_only or track.variable.categories or not track.estimated.any():
            return Drawn(self._values(track), (columns[:0], columns[:0]), np.empty((DRAWS, 0)))
        if name not in self.samplers:
            self.samplers[name] = Sampler(self.tracks[name], SEED)
        sampler = self.samplers[name]
        rows, own = cells = sampler.cells(self.steps, columns)
        place = np.zeros(len(self.tracks[name].stations), int)
        place[columns] = np.arange(len(columns))
        cells_here = rows + sampler.track.first - self.steps.start, place[sampler.columns[own]]
        return Drawn(track.values, cells_here, sampler.draw(cells, DRAWS, sampler.paired(DRAWS)))

    def _with_logger(
        self, variable: Variable, statistic: str, series: Drawn, columns: Ints, exact: dict[str, np.ndarray]
    ) -> Drawn:
        """The series with the logger's own extreme in each interval that has one. Its errors are added to `exact`."""
        variables = (track.variable for track in self.tracks.values())
        name = next((x.name for x in variables if (x.extreme_of, x.aggregation) == (variable.name, statistic)), None)
        if name is None:
            return series
        logger, extreme = self._series(name, columns), EXTREMES[statistic]
        exact["variance"] = exact["variance"] + self._variance(self._part(name, columns))
        readings = np.where(self._part(variable.name, columns).observed, series.plain, np.nan)
        lacking = np.isnan(logger.plain)
        own = lacking[series.cells]
        rows, stations = (np.r_[mine[own], theirs] for mine, theirs in zip(series.cells, logger.cells, strict=True))
        draws = np.hstack([series.draws[:, own], extreme(logger.draws, readings[logger.cells])])
        order = np.lexsort((rows, stations))
        plain = np.where(lacking, series.plain, extreme(logger.plain, readings))
        return Drawn(plain, (rows[order], stations[order]), draws[:, order])

    def _arrows(self, variable: Variable, series: Drawn, columns: Ints) -> dict[str, Drawn]:
        """A direction weighs as its speed. Where that is unknown, the period's mean speed stands in, or else 1."""
        weights = np.ones(series.plain.shape)
        if variable.magnitude and variable.magnitude in self.tracks:
            speeds = np.maximum(self._values(self._part(variable.magnitude, columns)), 0)
            known = self._sum(np.isfinite(speeds))
            usual = np.where(known, np.add.reduceat(np.nan_to_num(speeds), self.rows) / np.maximum(known, 1), 1)
            weights = np.where(np.isnan(speeds), np.repeat(usual, self.expected[:, 0], axis=0), speeds)
        plain, draws = np.radians(series.plain), np.radians(series.draws)
        return {
            key: Drawn(wave(plain), series.cells, wave(draws)).scaled(weights).reduced(np.add, self.rows)
            for key, wave in (("east", np.sin), ("north", np.cos))
        }

    def _variance(self, track: Track) -> Floats:
        """The shares of a total are left out: their errors cancel."""
        counted = track.estimated & ~track.shared & (not self.rules.observed_only)
        return np.add.reduceat(np.where(counted, track.error.astype(float) ** 2, 0), self.rows)

    def _sum(self, cells: Mask) -> Ints:
        return np.add.reduceat(cells, self.rows, dtype=np.int32)
