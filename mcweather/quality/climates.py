"""Sensors that were never right, which show only against the others' climates and against the sun."""

from collections.abc import Iterator

import numpy as np

from mcweather.core.arrays import Floats, Mask, Times
from mcweather.core.faults import Kind
from mcweather.core.sites import Sites
from mcweather.core.solar import clear_sky
from mcweather.quality.comparison import Comparison, block_means, wrapped
from mcweather.quality.peers import row_medians
from mcweather.quality.shifts import dated
from mcweather.quality.stretches import Shift, Stretch, evidence_of, strongest_run
from mcweather.quality.traces import Neighbours

FEWEST_DAYS = 7
FEWEST_WITNESSES = 3
NEAREST_WITNESSES = 6
LIKE_METRES = 300
# The distance must be this many times the witnesses' median distance from their own middle.
SPREADS = 5
# An opposite departure excuses one that is up to this many times as large, each over its threshold.
EXCUSE = 3

# With the sun high enough to give this many W m-2, in so many hours, a sound pyranometer sees it at times.
HIGH_SUN = 500
HIGH_SUN_HOURS = 150
BRIGHTEST_SHARE = 0.03


def find_strangers(comparison: Comparison, opposite: Comparison | None, sites: Sites) -> list[Stretch]:
    """Sensors that on most days lie far from all stations at their height. They are set aside."""
    limit = _limit(comparison)
    if not np.isfinite(limit):
        return []
    daily, sizes, apart = _standing(comparison, sites)
    strange = stands_apart(apart, limit)
    if comparison.variable.checks.ratio and comparison.variable.kind != "solar":
        strange &= sizes > 0  # a sheltered site can have any share of its neighbours' wind
    if opposite is not None and strange.any():
        strange &= ~(EXCUSE * _standing(opposite, sites)[1] / _limit(opposite) * np.sign(sizes) < -abs(sizes) / limit)
    found = []
    for station in np.flatnonzero(strange).tolist():
        days = wrapped(row_medians(daily[station].T) - sizes[station], comparison.period) + sizes[station]
        # A day is sound only if it has lost most of the departure.
        first, stop, _ = strongest_run(evidence_of(days, 0.7 * sizes[station]))
        shift = Shift(first * comparison.per_day, stop * comparison.per_day, float(sizes[station]))
        comparison.sound[station, shift.first : shift.stop] = np.nan
        if np.isfinite(days[:first]).sum() + np.isfinite(days[stop:]).sum() < 2:
            found.append(comparison.stretch(station, 0, comparison.hourly.shape[1], shift.size))
        else:
            found.append(dated(comparison, station, shift))
        comparison.set_aside(found[-1])
    return found


def find_dim(comparison: Comparison, hourly: Floats, sites: Sites, hours: Times) -> Iterator[Stretch]:
    """Pyranometers with too few witnesses, whose brightest hours stay far below a clear sky's."""
    limit = comparison.variable.checks.climate
    alone = (witnesses(comparison.neighbours, sites) >= 0).sum(1) < FEWEST_WITNESSES
    stations = np.flatnonzero(alone & sites.located & ~np.isnan(comparison.sound).all(1))
    if comparison.variable.kind != "solar" or not limit or not len(stations):
        return
    for station, clear in zip(stations.tolist(), clear_sky(hours, sites[stations], 60).T, strict=True):
        high = (clear > HIGH_SUN) & ~np.isnan(hourly[station])
        if high.sum() >= HIGH_SUN_HOURS:
            brightest = float(np.quantile(hourly[station, high] / clear[high], 1 - BRIGHTEST_SHARE))
            if brightest < 1 / limit:
                yield Stretch(station, Kind.SCALE, 0, len(hours), max(brightest, 0))


def witnesses(neighbours: Neighbours, sites: Sites) -> Neighbours:
    """The nearest of the neighbours that are not known to stand much higher or lower; -1 for the rest."""
    alike = (neighbours >= 0) & ~(np.abs(sites.altitude[:, None] - sites.altitude[neighbours]) > LIKE_METRES)
    return np.where(alike & (alike.cumsum(1) <= NEAREST_WITNESSES), neighbours, -1)


def stands_apart(apart: Floats, limit: float) -> Mask:
    """From each station's distance to each witness: far from their middle, and from all but one of five or more."""
    size, count = row_medians(apart), (~np.isnan(apart)).sum(1)
    near = (apart * np.sign(size)[:, None] < 0.6 * limit).sum(1)
    far = np.abs(size) > np.maximum(limit, SPREADS * row_medians(np.abs(apart - size[:, None])))
    return far & (count >= FEWEST_WITNESSES) & (near <= (count >= 5))


def _limit(comparison: Comparison) -> float:
    checks = comparison.variable.checks
    return np.inf if not checks.climate else float(np.log(checks.climate)) if checks.ratio else checks.climate


def _standing(comparison: Comparison, sites: Sites) -> tuple[Floats, Floats, Floats]:
    """What height cannot explain of the difference from each witness: by day, its middle, and by witness."""
    others, period = witnesses(comparison.neighbours, sites), comparison.period
    others = np.take_along_axis(others, np.argsort(others < 0, 1, kind="stable"), 1)[:, :NEAREST_WITNESSES]
    means = block_means(comparison.sound, comparison.per_day, period)
    daily = np.where(others[..., None] >= 0, means[:, None] - means[others], np.float32(np.nan))
    if period:
        centre = np.angle(np.nansum(np.exp(2j * np.pi * daily / period), (1, 2), keepdims=True)) * period / (2 * np.pi)
        daily = wrapped(daily - centre, period) + centre
    if lapse := comparison.variable.checks.lapse:
        # Anything up to the full lapse is natural: there are inversions, and pressures reduced to sea level.
        most = (lapse * (sites.altitude[:, None] - sites.altitude[others]) / 100)[..., None].astype(np.float32)
        daily = daily - np.clip(daily, np.minimum(most, 0), np.maximum(most, 0))
    apart = np.where((~np.isnan(daily)).sum(2) >= FEWEST_DAYS, row_medians(daily), np.nan)
    return daily, row_medians(apart), apart
