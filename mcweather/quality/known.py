"""Carry on a fault that began too early for the data to show its start, until they show its end."""

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.core.faults import Kind
from mcweather.core.sites import Sites
from mcweather.quality.climates import FEWEST_DAYS, was_repair
from mcweather.quality.comparison import Comparison
from mcweather.quality.significance import FULL_DAYS, MEMORY, Record, daily_spread
from mcweather.quality.stretches import Stretch, evidence_of, reach

# A fault's level is the mean of its last days, and its end may be moved back by as many.
LEVEL_DAYS = 14
# The standard deviations by which the residual must return, and in a day more.
RETURNED = 2.0
RETURNED_BRIEF = 2.0
# A fault is long over if the data after it are so many times its own.
LONG_OVER = 4
# And it has faded once it is half of what it was, taken within these multiples of the variable's threshold.
FADED = (0.9, 1.4)


def carried(comparison: Comparison, fault: Stretch, sites: Sites) -> list[Stretch]:
    """With its end and size as the data now have them, or not at all if they refute it. It is set aside."""
    if (fault.kind == Kind.SCALE) != bool(comparison.variable.checks.ratio):
        return [fault]
    station, span = fault.station, comparison.blocks_of(fault.hours)
    comparison.sound[station, span] = comparison.blocks[station, span]
    comparison.update(np.array([station]))
    if _is_refuted(comparison, fault, span, sites):
        return []
    if fault.stop < comparison.hourly.shape[1]:
        fault = _followed(comparison, fault, span)
    comparison.set_aside(fault)
    return [fault]


def _is_refuted(comparison: Comparison, fault: Stretch, span: slice, sites: Sites) -> bool:
    """As when its readings have been delivered again, corrected."""
    record, size = Record.of(comparison, fault.station), comparison.shift_of(fault)
    before, inside = record.within(0, span.start), record.within(span.start, span.stop)
    if before.sum() >= FULL_DAYS and inside.any():
        return (record.level(inside) - record.level(before)) * np.sign(size) < abs(size) / 5
    return float(inside.sum()) >= FEWEST_DAYS and was_repair(comparison, sites, fault.station, span, size)


def _followed(comparison: Comparison, fault: Stretch, span: slice) -> Stretch:
    record, size = Record.of(comparison, fault.station), comparison.shift_of(fault)
    recent = max(span.start, span.stop - LEVEL_DAYS * record.per_day)
    long_over = record.weight[span.stop :].sum() >= LONG_OVER * record.weight[span].sum()
    if not size or long_over or not record.weight[recent : span.stop].any():
        return fault
    levels = _levels(record, span.start, record.level(record.within(recent, span.stop)), abs(size))
    sound = levels[span.stop - 1] - size
    stop = recent + reach((record.weight * evidence_of(record.residual - sound, size))[recent:])
    if not _has_returned(comparison, record, fault.station, slice(span.start, stop), size):
        stop = len(record.weight)
    elif abs(stop - span.stop) <= 1:
        return fault
    # The size follows the level, so that a fault that fades over weeks or months ends too.
    sizes = (levels - sound) * np.sign(size)
    peak = np.fmax.reduce(sizes[min(span.start + LEVEL_DAYS * record.per_day, span.stop - 1) : span.stop])
    least = np.clip(peak / 2, comparison.least_shift * FADED[0], comparison.least_shift * FADED[1])
    if (faded := np.flatnonzero(sizes[span.stop : stop] < least)).size:
        stop = span.stop + int(faded[0])
    now = float(levels[max(stop - 1, 0)] - sound)
    if stop == span.stop or np.isnan(now):
        return fault
    drifts, stop = fault.kind == Kind.DRIFT, stop * comparison.block_hours
    return comparison.stretch(fault.station, fault.first, stop, now, drifts=drifts)._replace(grounds=fault.grounds)


def _levels(record: Record, first: int, centre: float, farthest: float) -> Floats:
    """At each block from `first` on, the mean residual of the last days that have any, kept near to `centre`."""
    weight = record.within(first, len(record.weight))
    near = np.clip(record.residual, centre - farthest, centre + farthest)
    days, sums = np.r_[0, np.cumsum(weight)], np.r_[0, np.cumsum(weight * near)]
    since = np.searchsorted(days, days[1:] - LEVEL_DAYS)
    return (sums[1:] - sums[since]) / np.where(days[1:] > days[since], days[1:] - days[since], np.nan)


def _has_returned(comparison: Comparison, record: Record, station: int, span: slice, size: float) -> bool:
    before = record.within(max(span.start, span.stop - LEVEL_DAYS * record.per_day), span.stop)
    after = record.within(span.stop, len(record.weight))
    if not (before.any() and after.any()):
        return bool(after.any())
    days, fall = float(after.sum()), (record.level(before) - record.level(after)) * np.sign(size)
    spread = daily_spread(record.residual, record.weight, record.per_day) * days ** (-MEMORY / 2)
    if fall < spread * (RETURNED + RETURNED_BRIEF / days) and days < LEVEL_DAYS:
        return False
    return days >= LEVEL_DAYS or bool((comparison.second_opinions(station, before, after) / size).min() > 1 / 3)
