"""Carry on a fault that began too early for the data to show its start, until they show its end."""

import numpy as np

from mcweather.core.faults import Kind
from mcweather.core.sites import Sites
from mcweather.quality.climates import was_repair
from mcweather.quality.comparison import Comparison
from mcweather.quality.significance import MEMORY, Record, daily_spread
from mcweather.quality.stretches import Stretch, evidence_of, reach

# A fault's level is the mean of its last days, and its end may be moved back by as many.
LEVEL_DAYS = 14
# The standard deviations by which the residual must return, and in a day more.
RETURNED = 2.0
RETURNED_BRIEF = 2.0
# A fault is long over if the data after it are so many times its own.
LONG_OVER = 4
# And it has faded once it is under this share of the variable's threshold.
FADED = 0.75


def carried(comparison: Comparison, fault: Stretch, sites: Sites) -> Stretch:
    """With its end and its size as the data now have them. The fault has been set aside, and stays so."""
    if fault.stop >= comparison.hourly.shape[1] or (fault.kind == Kind.SCALE) != bool(comparison.variable.checks.ratio):
        return fault
    station, span = fault.station, comparison.blocks_of(fault.hours)
    comparison.sound[station, span] = comparison.blocks[station, span]
    comparison.update(np.array([station]))
    fault = _followed(comparison, fault, span, sites)
    comparison.set_aside(fault)
    return fault


def _followed(comparison: Comparison, fault: Stretch, span: slice, sites: Sites) -> Stretch:
    record = Record.of(comparison, fault.station)
    size = comparison.shift_of(fault)
    recent = max(span.start, span.stop - LEVEL_DAYS * record.per_day)
    if not size or not record.weight[span].sum() * LONG_OVER > record.weight[span.stop :].sum():
        return fault
    if not record.weight[recent : span.stop].any():
        return fault
    centre = record.level(record.within(recent, span.stop))

    def level(stop: int) -> float:
        weight = record.within(max(span.start, stop - LEVEL_DAYS * record.per_day), stop)
        near = np.clip(record.residual, centre - abs(size), centre + abs(size))
        return float(np.average(near, weights=weight)) if weight.any() else centre

    sound = level(span.stop) - size
    stop = recent + reach((record.weight * evidence_of(record.residual - sound, size))[recent:])
    if not _has_returned(comparison, record, fault.station, slice(span.start, stop), size):
        stop = len(record.weight)
    elif abs(stop - span.stop) <= 1:
        return fault
    # The size follows the level, so that a fault that fades over months ends too.
    now = level(stop) - sound
    if now * np.sign(size) < FADED * comparison.least_shift:
        return fault
    if was_repair(comparison, sites, fault.station, slice(span.start, stop), now):
        return fault
    drifts = fault.kind == Kind.DRIFT
    return comparison.stretch(fault.station, fault.first, stop * comparison.block_hours, now, drifts=drifts)


def _has_returned(comparison: Comparison, record: Record, station: int, span: slice, size: float) -> bool:
    before = record.within(max(span.start, span.stop - LEVEL_DAYS * record.per_day), span.stop)
    after = record.within(span.stop, len(record.weight))
    if not (before.any() and after.any()):
        return bool(after.any())
    days, fall = after.sum(), (record.level(before) - record.level(after)) * np.sign(size)
    spread = daily_spread(record.residual, record.weight, record.per_day) * days ** (-MEMORY / 2)
    if fall < spread * (RETURNED + RETURNED_BRIEF / days) and days < LEVEL_DAYS:
        return False
    return days >= LEVEL_DAYS or bool((comparison.second_opinions(station, before, after) / size).min() > 1 / 3)
