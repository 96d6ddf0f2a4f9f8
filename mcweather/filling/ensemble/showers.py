"""An amount's draws: dry steps and showers, with the series' totals on average.

    y = size · max(level + z, 0)^POWER

z is noise, and each step's level and size give it the mean μ and the variance φ μ. φ is the typical size of a shower
that the neighbours do not explain, Σ r² / Σ y over the residuals r around the block. The scales of z are those that
give √y the variogram of its residuals: that of y itself hangs on a few cloudbursts.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.ndimage import convolve1d
from scipy.special import factorial

from mcweather.core.arrays import Floats
from mcweather.filling.ensemble import noise
from mcweather.filling.ensemble.residuals import lags_of, residuals, scale_shares, station_variograms
from mcweather.filling.ensemble.tracks import Cells, Track
from mcweather.methods.base import TINY

# Normal values to this power are about as skewed as rain's wet steps.
POWER = 2.5
# The series holds its rain in the likeliest steps. These shares of it are spread back over these hours, in proportion
# to the error variances.
SPREAD_BACK = ((0.6, 12), (0.1, 48))
# A step's variance is at most this many times the stated one, which knows of the gap's edges.
MOST_OVER_STATED = 5
LEVELS, HERMITE_TERMS = np.linspace(-4.5, 12, 331), 24


class Showers:
    """The model of one amount around one block."""

    def __init__(self, track: Track) -> None:
        self.track, self.spacings = track, noise.scales(track.steps_per_day)
        self.stated = np.nan_to_num(track.error).astype(float) ** 2
        self.means, self.resolution = self._means(), _resolution(track.values[track.observed])
        found = residuals(track)
        seen = track.observed & np.isfinite(found)
        rain = track.values[seen]
        # With no observed rain to go by, the stated errors do.
        self.dispersion = found[seen] @ found[seen] / rain.sum() if rain.any() else 1 / TINY
        self.most = MOST_OVER_STATED if rain.any() else 1
        self.shares = self._fit_scales((rain - found[seen]).clip(0))

    def draw(self, cells: Cells, source: noise.Source) -> Floats:
        """(draws, cells)."""
        mean = self.means[cells]
        level = _level(mean, np.minimum(self.dispersion * mean, self.most * self.stated[cells]))
        size = (mean / np.interp(level, LEVELS, _moments(POWER)[0][:, 0])).astype(np.float32)
        drawn = source("error", np.tile(self.shares, (len(mean), 1)), self.spacings)
        drawn = (size * np.maximum(level.astype(np.float32) + drawn, 0) ** POWER).astype(float)
        if self.resolution:
            drawn = ((drawn / self.resolution).round() * self.resolution).round(6)
        return np.where(self.stated[cells] > 0, drawn, self.track.values[cells]).clip(*self.track.variable.limits)

    def _means(self) -> Floats:
        """μ (T, N), with each station's sum of estimates."""
        track = self.track
        free = track.estimated & ~track.shared & (self.stated > 0)
        columns = np.flatnonzero((free & (track.values > 0)).any(0))
        rain, weight = (np.where(free, matrix, 0)[:, columns] for matrix in (track.values, self.stated))
        means = np.zeros(free.shape)
        means[:, columns] = rain * (1 - sum(share for share, _ in SPREAD_BACK))
        for share, hours in SPREAD_BACK:
            window = np.ones(2 * round(hours * track.steps_per_day / 48) + 1)
            around = convolve1d(weight, window, axis=0, mode="constant")
            given = np.divide(rain, around, out=np.zeros_like(rain), where=rain > 0)
            means[:, columns] += share * weight * convolve1d(given, window, axis=0, mode="constant")
        return means

    def _fit_scales(self, expected: Floats) -> Floats:
        """By Mehler's formula, the correlation of √y is Σ c_n² ρⁿ / Σ c_n², for that of z and √y's Hermite series c."""
        track, lags = self.track, lags_of(self.track)
        found = np.where(track.observed, residuals(replace(track, values=np.sqrt(track.values.clip(0)))), np.nan)
        scaled = found / np.sqrt(np.nansum(found**2) / max(np.isfinite(found).sum(), 1) + TINY)
        _, variogram, pairs = station_variograms(track, scaled, lags)
        level = np.searchsorted(LEVELS, _level(expected, self.dispersion * expected)).clip(max=len(LEVELS) - 1)
        weights = np.bincount(level, np.sqrt(expected), len(LEVELS)) + TINY
        squares, latent = _moments(POWER / 2)[0][:, 1:] ** 2, np.linspace(0, 1, 101)
        seen = latent[:, None] ** np.arange(1, HERMITE_TERMS) @ (weights @ (squares / squares.sum(1, keepdims=True)))
        correlation = np.interp(1 - variogram / variogram[-1], seen / seen[-1], latent)
        return scale_shares(1 - correlation, pairs, lags, self.spacings)


def _resolution(observed: Floats) -> float:
    """The least amount reported, if it is reported often enough to be the gauges' step; else 0."""
    wet = observed[observed > 0].round(6)
    return float(wet.min()) if len(wet) and (wet == wet.min()).sum() >= 3 else 0


def _level(mean: Floats, variance: Floats) -> Floats:
    return np.interp(np.log((mean**2 + TINY**3) / (variance + TINY**2)), -np.log(_moments(POWER)[1]), LEVELS)


@cache
def _moments(power: float) -> tuple[Floats, Floats]:
    """For each of LEVELS, max(level + z, 0)^power's normalised Hermite series, mean first; and variance / mean²."""
    z = np.linspace(-9, 9, 1801)
    chance = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    values = np.maximum(LEVELS[:, None] + z, 0) ** power
    series = (values * chance) @ hermevander(z, HERMITE_TERMS - 1) / np.sqrt(factorial(np.arange(HERMITE_TERMS)))
    return series, values**2 @ chance / series[:, 0] ** 2 - 1
