"""The error of a continuous variable's estimate x̂, which has the standard error σ:

    x = x̂ + join + σ · gain · restlessness · skewed(Σ_k √a_k z_k) + offset

z_k is the noise of time scale k. All else is measured on the residuals around the block:

- a_k fits each station's variogram. It shifts to short scales at restless hours, and near a gap's edge.
- An estimate has some roughness of its own. That share of the variance moves to the scale of a day, where it leaves
  the error as large but adds no false peaks.
- The gain is 1, or up to MOST_GAIN if σ is too small to give a series the roughness that observed ones have.
- Restlessness is log-normal and lasts for hours, which gives the heavy tails. The skew goes by the hour of the day.
- What σ has beyond the station's residuals becomes an offset, which lasts for weeks and adds no peaks either.
- A speed's errors grow with it as the residuals do, where σ does not know that.
- `join` closes the jump at a gap's edge, for the methods that leave one.
"""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr

from mcweather.core.arrays import Floats, Ints
from mcweather.core.runs import steps_to_observations
from mcweather.filling.ensemble import noise
from mcweather.filling.ensemble.residuals import (
    PSEUDO_PAIRS,
    lags_of,
    residuals,
    scale_shares,
    station_variograms,
    variograms,
)
from mcweather.filling.ensemble.tracks import Cells, Track, cells_of
from mcweather.methods.base import TINY, TINY_VARIANCE

# Roughness is judged at lags up to this, and the hours' and spells' character is smoothed over about as long.
ROUGH_HOURS, SPELL_HOURS, RESTLESS_HOURS = 2, 1.5, 12
# Prior pseudo-counts: days of estimates against no correction, stations for an instant being like its hour, and
# edges against a jump.
PSEUDO_ESTIMATED_DAYS, PSEUDO_STATIONS, PSEUDO_EDGES = 1, 3, 2
# A standardised residual counts for no more than this: one wild value should not shape the others.
WILD = 6
# One step's variance of more than this many times the residuals' is a method's lasting bias, or is stated too large.
MOST_OVER_RESIDUALS = 2.5
# The time that such an offset takes to grow from a gap's edge.
OFFSET_HOURS = 4
# The regression's own noise dilutes the skew: real networks' errors have about this many times their residuals'.
SKEW_OVER_RESIDUALS = 1.4
# Roughness that would take a larger gain comes from the slow scales: the estimate knew more than the neighbours do.
MOST_GAIN = 1.5
# A fit to the weeks around cannot see what lasts as long. Deep in an outage this share of the variance is a drift,
# half of it after this many days; and the size of a station's errors is itself unsure by this share.
DRIFT, DRIFT_DAYS, SIZE_DOUBT = 0.06, 3, 0.2
# Added to a speed over its station's mean, as even a calm has an error.
CALM = 0.25
FAR = 1e9


class Errors:
    """The model of one variable around one block. A station's residuals are in units of their root mean square."""

    def __init__(self, track: Track) -> None:
        self.track, per_day = track, track.steps_per_day
        self.spacings = noise.scales(per_day)
        self.hour = (track.first + np.arange(len(track.values))) % per_day * 24 // per_day
        self.back, self.on = (np.minimum(steps, FAR) for steps in steps_to_observations(track.observed))
        found = residuals(track)
        seen = track.observed & np.isfinite(found)
        self.spread = np.sqrt((np.where(seen, found, 0) ** 2).sum(0) / np.maximum(seen.sum(0), 1) + TINY_VARIANCE)
        self.residuals = (found / self.spread).clip(-WILD, WILD)
        self.fitted = np.asarray(seen.any(0))
        self.seen = np.where(seen, self.residuals, np.nan)
        self._fit_scales()
        self._fit_spells()
        self._fit_size()
        self._fit_jump()
        self._split_variance()

    def draw(self, cells: Cells, source: noise.Source) -> Floats:
        """(draws, cells)."""
        track, (rows, columns) = self.track, cells
        error, offset = self.error[cells], self.offset[cells]
        drawn = source("error", self._shares(cells), self.spacings)
        # A shifted log-normal, whose skewness is about 3c.
        c = SKEW_OVER_RESIDUALS * self.skewness[self.hour[rows]] / 3 * np.exp(-1.5 * self.restlessness**2)
        c = np.copysign(np.maximum(abs(c), 0.01), c).astype(np.float32)
        drawn = np.expm1(c * drawn - c**2 / 2) / (c * np.sqrt(np.expm1(c**2) / c**2))
        variances = np.array([0, self.restlessness**2, SIZE_DOUBT**2])
        spacings = np.array([1, max(RESTLESS_HOURS * track.steps_per_day / 24, 2), self.spacings[-1]])
        restless = source("restlessness", np.tile(variances / variances.sum(), (len(rows), 1)), spacings)
        drawn *= np.exp(float(variances.sum()) ** 0.5 * restless - float(variances.sum()))
        drawn *= error
        if offset.any():
            drawn += offset * source("offset", np.tile([0, 0.5, 0.5], (len(rows), 1)), self.spacings[[0, -2, -1]])
        reach = 3 * np.nan_to_num(track.error[cells])
        centre = track.values[cells] + (self._join(cells) * self.spread[columns]).clip(-reach, reach)
        if track.variable.kind == "direction":
            return (centre + drawn) % 360
        (low, high), error = track.variable.limits, np.hypot(error, offset)
        drawn = (centre + _allowance(centre - low, error) - _allowance(high - centre, error) + drawn).clip(low, high)
        return (
            np.where(track.values[cells] > 0, drawn, 0)
            if track.variable.needs_sun or track.variable.thinnest
            else drawn
        )

    def _fit_scales(self) -> None:
        """Each station's shares of the scales, and the share of the roughness that the estimates lack."""
        track, per_day = self.track, self.track.steps_per_day
        lags = lags_of(track)
        own, pooled, total = station_variograms(track, self.residuals, lags)
        self.shares = np.zeros((own.shape[1], len(self.spacings)))
        for station in np.flatnonzero(track.estimated.any(0)):
            self.shares[station] = scale_shares(own[:, station], total, lags, self.spacings)
        short = np.flatnonzero(lags <= max(ROUGH_HOURS * per_day / 24, 1))
        squares, pairs = (sums[short].sum(1) for sums in variograms(self.residuals, track.estimated, lags[short]))
        held = squares / (pairs + PSEUDO_ESTIMATED_DAYS * per_day / 4) / (pooled[short] + TINY)
        self.lacking = float(np.clip(1 - held.mean(), 0, 1))
        self.step_square = 2 * pooled[0]

    def _fit_spells(self) -> None:
        """How much quicker than usual the residuals change at each instant; their skew; and their heavy tails."""
        self.lag = max(self.track.steps_per_day // 48, 1)
        changes = np.full(self.seen.shape, np.nan)
        changes[self.lag :] = (self.seen[self.lag :] - self.seen[: -self.lag]) ** 2
        changes /= np.nansum(changes, 0) / np.maximum(np.isfinite(changes).sum(0), 1) + TINY
        _, changing = self._levels(np.minimum(changes, WILD**2))
        hourly, large = self._levels(self.seen**2)
        self.quickness, self.level = changing / large, large
        known = np.isfinite(self.seen)
        cubes = np.nansum((self.seen / np.sqrt(hourly)[:, None]).clip(-WILD, WILD) ** 3, 1)
        self.skewness = self._by_hour(cubes) / (self._by_hour(known.sum(1)) + PSEUDO_PAIRS)
        # What the stated error already knows of the hour and the spell is no surprise. For a normal value times a
        # log-normal one with the parameter s, (mean |r|)² / mean r² = (2/π) exp(−s²).
        surprise = abs(self.seen / np.sqrt(np.sqrt(hourly * large))[:, None])[known]
        ratio = (surprise.sum() + PSEUDO_PAIRS) ** 2 / (len(surprise) + PSEUDO_PAIRS)
        ratio /= float(surprise @ surprise) + PSEUDO_PAIRS * np.pi / 2
        self.restlessness = float(np.sqrt(np.clip(-np.log(ratio * np.pi / 2), 0, 0.25)))

    def _fit_size(self) -> None:
        """Compare the stated errors with the residuals."""
        track = self.track
        rows, columns = np.nonzero(track.estimated & np.isfinite(self.residuals) & (track.error > 0))
        counts, stated, implied = (
            np.bincount(columns, values, len(self.spread))
            for values in (
                None,
                track.error[rows, columns] ** 2,
                self._tapered((rows, columns)).sum(1) * self.level[rows],
            )
        )
        # A geometric mean, as one station's stated error may be far off.
        ratios = np.log((implied * self.spread**2 + TINY_VARIANCE) / (stated + TINY_VARIANCE)).clip(-2, 2)
        ratio = np.exp(ratios @ counts / (len(rows) + PSEUDO_ESTIMATED_DAYS * track.steps_per_day))
        # Where the whole network's errors are well above the residuals, that is the method's bias and no chance.
        self.most = float(np.clip(MOST_OVER_RESIDUALS * ratio, 1, MOST_OVER_RESIDUALS))
        self.kept = np.exp(ratios.clip(max=0))
        needed = max(ratio * self.lacking, 1) if track.variable.kind == "continuous" else 1
        self.gain = float(np.sqrt(min(needed, MOST_GAIN**2)))
        self.quickness *= needed / self.gain**2

    def _fit_jump(self) -> None:
        """The share of the jumps at the gaps' edges that an observed step does not explain, and the errors do."""
        track = self.track
        edges = (track.observed[1:] & track.estimated[:-1]) | (track.observed[:-1] & track.estimated[1:])
        jumps = np.diff(self.residuals, axis=0)
        edges &= np.isfinite(jumps)
        squares, stated = jumps[edges] ** 2, np.nan_to_num(np.fmax(track.error[1:], track.error[:-1])[edges]) ** 2
        beyond_steps = 1 - self.step_square * (len(squares) + PSEUDO_EDGES) / (squares.sum() + TINY)
        of_errors = 2 * squares @ self.spread[np.nonzero(edges)[1]] ** 2 / (stated.sum() + TINY_VARIANCE)
        # Jumps far beyond the stated errors are the regression's fault.
        self.jump = float(np.clip(min(beyond_steps, of_errors, 8 / (of_errors + TINY)), 0, 1)) * bool(len(squares))

    def _split_variance(self) -> None:
        """Into the `error` that is shaped like the residuals, and an `offset` that is even across each gap."""
        rows, columns = cells = cells_of(self.track.estimated)
        left = self._tapered(cells).sum(1).clip(TINY, 1)
        stated = np.nan_to_num(self.track.error[cells]) ** 2 * (1 - self.jump * (1 - left))
        # The residuals say nothing of the weather that all stations share, which is unknown when none reports.
        judged = self.fitted[columns] & np.asarray(self.track.observed.any(1))[rows]
        usual = np.where(judged, self.spread[columns] ** 2 * self.level[rows] * left, np.inf)
        shaped = np.minimum(stated * np.where(judged, self.kept[columns], 1), self.most * usual)
        gap = np.cumsum(np.diff(rows, prepend=-2) * (np.diff(columns, prepend=-1) == 0) != 1) - 1
        depth = np.minimum(self.back[cells], self.on[cells]) - 0.5
        grown = np.expm1(-depth / max(OFFSET_HOURS * self.track.steps_per_day / 24, 1)) ** 2
        room = np.maximum(np.bincount(gap, grown), self.jump * np.bincount(gap))
        excess = (np.bincount(gap, stated - shaped) / room)[gap] * grown
        shaped *= self._by_level(cells, stated / left)
        self.error, self.offset = np.zeros((2, *self.residuals.shape), np.float32)
        self.error[cells], self.offset[cells] = self.gain * np.sqrt(shaped), np.sqrt(excess)

    def _by_level(self, cells: Cells, stated: Floats) -> Floats | float:
        """A factor on each variance, so that a speed's errors grow with it as the residuals do: as a power."""
        track, columns, variable = self.track, cells[1], self.track.variable
        if variable.kind != "continuous" or variable.limits[0] != 0 or not self.fitted.any() or not len(columns):
            return 1.0
        seen = np.nonzero(np.isfinite(self.seen))
        expected = track.values[seen] - self.seen[seen] * self.spread[seen[1]]
        usual = np.nanmean(track.values, 0) + TINY
        own, theirs = (
            np.log(x.clip(0) / usual[at] + CALM) for x, at in ((track.values[cells], columns), (expected, seen[1]))
        )

        def station_means(values: Floats) -> Floats:
            return np.bincount(columns, values)[columns] / np.bincount(columns)[columns]

        def power(level: Floats, variance: Floats) -> float:
            centred = level - level.mean()
            return float(centred @ np.sqrt(variance) / (np.sqrt(variance).mean() + TINY) / (centred @ centred + 1))

        relative = stated / (station_means(stated) + TINY_VARIANCE)
        lacking = power(theirs, self.seen[seen] ** 2) - power(own - station_means(own), relative)
        factor = np.exp(2 * np.clip(lacking, -1, 1) * own)
        return factor * station_means(stated) / (station_means(factor * stated) + TINY_VARIANCE)

    def _by_hour(self, sums: Floats | Ints) -> Floats:
        """(24,): sums over the instants of each hour of the day, and of the hours beside it."""
        return gaussian_filter1d(np.bincount(self.hour, sums, 24), 1, mode="wrap")

    def _levels(self, squares: Floats) -> tuple[Floats, Floats]:
        """(T,) twice: the stations' mean at that hour of the day, and around that instant; 1 is usual."""
        total, count = np.nansum(squares, 1), np.isfinite(squares).sum(1).astype(float)
        total /= (total.sum() + TINY) / (count.sum() + TINY)
        hourly = ((self._by_hour(total) + PSEUDO_PAIRS) / (self._by_hour(count) + PSEUDO_PAIRS))[self.hour]
        total, count = gaussian_filter1d([total, count], SPELL_HOURS * self.track.steps_per_day / 24)
        return hourly, (total + PSEUDO_STATIONS * hourly) / (count + PSEUDO_STATIONS)

    def _tapered(self, cells: Cells) -> Floats:
        """(cells, scales): the variance of each scale that the observations at the gap's edges leave open."""
        back, on = (noise.correlation(steps[cells], self.spacings) ** 2 for steps in (self.back, self.on))
        return self.shares[cells[1]] * (1 - back) * (1 - on) / (1 - back * on + TINY)

    def _shares(self, cells: Cells) -> Floats:
        """Each cell's shares of the scales."""
        shares = self._tapered(cells) + TINY
        shares /= shares.sum(1, keepdims=True)
        quick = 1 - noise.correlation(np.array([self.lag]), self.spacings)[0]
        wanted = (shares @ quick * self.quickness[cells[0]]).clip(TINY, 0.98)[:, None]
        for _ in range(6):
            present = (shares @ quick).clip(TINY, 0.999)[:, None]
            shares *= quick * wanted / present + (1 - quick) * (1 - wanted) / (1 - present)
            shares /= shares.sum(1, keepdims=True)
        shares *= self.lacking
        shares[:, np.searchsorted(self.spacings, max(self.track.steps_per_day, 2))] += 1 - self.lacking
        days = np.minimum(self.back[cells], self.on[cells]) / self.track.steps_per_day
        drift = DRIFT * days / (days + DRIFT_DAYS)
        shares *= 1 - drift[:, None]
        shares[:, -1] += drift
        return shares

    def _join(self, cells: Cells) -> Floats:
        """The jumps at the two edges, carried into the gap as far as the residuals remember."""
        (rows, columns), last = cells, len(self.residuals) - 1
        carried, weights = [], []
        for steps, side in ((self.back[cells], -1), (self.on[cells], 1)):
            edge = (rows + side * np.minimum(steps, last + 1).astype(int)).clip(0, last)
            jump = self.residuals[edge, columns] - self.residuals[(edge - side).clip(0, last), columns]
            weights.append((noise.correlation(steps - 1, self.spacings) * self.shares[columns]).sum(1))
            carried.append(np.nan_to_num(jump) * weights[-1])
        nearness = self.on[cells] / (self.back[cells] + self.on[cells])
        both = weights[0] * weights[1]
        return self.jump * (carried[0] * (1 - both * (1 - nearness)) + carried[1] * (1 - both * nearness))


def _allowance(room: Floats, error: Floats) -> Floats:
    """The shift towards a limit, `room` away, that keeps the mean of draws cut off there; at most one error."""
    return error * np.interp(room / np.maximum(error, TINY), *_censored_means())


@cache
def _censored_means() -> tuple[Floats, Floats]:
    """The mean of max(m + z, 0) for a standard normal z, and m less that."""
    centre = np.linspace(-1, 8, 181)
    mean = centre * ndtr(centre) + np.exp(-(centre**2) / 2) / np.sqrt(2 * np.pi)
    return mean, centre - mean
