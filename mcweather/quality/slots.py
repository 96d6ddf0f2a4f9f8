"""Bringing one series of readings to the slots of the grid, by its variable's own rule."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from mcweather.arrays import Floats, Ints
from mcweather.errors import InputError
from mcweather.quality.steps import DAY, MINUTE, interval_of, spoken_span
from mcweather.variables import Variable

# The share of an interval's readings that each rule needs. A total allows no missing part.
COVERAGE = {"sum": 1.0, "mean": 2 / 3, "maximum": 2 / 3, "mode": 0.5}
REMARKS = {
    "moved": "{count:,} values had a stamp off the grid, and went to the nearest slot.",
    "displaced": "{count:,} values were set aside because another lay nearer to their slot.",
    "combined": "{count:,} values were finer than the step, and were combined by their variable's rule.",
    "incomplete": "{count:,} intervals had too few of their finer values, and count as gaps.",
    "coarse": "{count:,} totals cover more than one step, and will be spread over their interval.",
}


@dataclass(frozen=True)
class Grid:
    """Slots lie `phase` past each multiple of `step`, in milliseconds."""

    step: int
    phase: int = 0

    def nearest(self, times: Ints) -> Ints:
        return self.ending(times - (self.step - 1) // 2)

    def ending(self, times: Ints) -> Ints:
        """The slot whose interval holds each time."""
        return times + (self.phase - times) % self.step


@dataclass(frozen=True)
class Slots:
    """A slot's value comes from the readings `first` to `last`, inclusive."""

    time: Ints
    value: Floats
    first: Ints
    last: Ints

    def bits(self, qc: Ints) -> Ints:
        """For each slot, the bits that any of its readings has."""
        if not len(self.time) or not qc.any():
            return np.zeros(len(self.time), qc.dtype)
        bounds = np.column_stack([self.first, self.last + 1]).ravel()
        return np.bitwise_or.reduceat(np.append(qc, qc[:1]), bounds)[::2]


def remarks(tally: Counter[str]) -> list[str]:
    return [text.format(count=tally[key]) for key, text in REMARKS.items() if tally[key]]


def own_intervals(times: Ints, grid: Grid, usual: int = 0) -> Ints:
    """The interval of each of a series' sorted readings, day by day, as loggers get reprogrammed.

    `usual` stands in where the series is too short to show one.
    """
    spans = np.diff(times)
    whole = _believable(interval_of(spans) if len(spans) > 2 or not usual else usual, times, grid)
    intervals = np.full(len(times), whole)
    if len(spans) and spans.min() == whole and np.count_nonzero(spans != whole) < 3:
        return intervals
    bounds = np.r_[0, np.flatnonzero(np.diff((times - 1) // DAY)) + 1, len(times)]
    for start, stop in itertools.pairwise(bounds):
        day = spans[start : stop - 1]
        if len(day) >= 12 and not (day == whole).any():
            intervals[start:stop] = _believable(interval_of(day), times[start:stop], grid)
        elif len(day) >= 12 and day.min() < 0.75 * whole:
            intervals[start:stop] = min(whole, _believable(interval_of(day), times[start:stop], grid))
    return intervals


def _believable(interval: int, times: Ints, grid: Grid) -> int:
    """Readings that only crowd around the slots are no finer data, and a few sparse ones no coarser data."""
    if interval < grid.step:
        between = abs(times - grid.nearest(times)) >= min(MINUTE, grid.step / 5)
        return interval if interval and between.mean() >= 0.3 else grid.step
    steady = len(times) >= 12 and np.mean(abs(np.diff(times) - interval) <= interval / 10) >= 0.5
    return interval if steady and interval <= DAY else grid.step


def to_slots(
    times: Ints, values: Floats, intervals: Ints, variable: Variable, grid: Grid, tally: Counter[str]
) -> Slots:
    """`times` are sorted and distinct, and `values` finite."""
    bounds = np.r_[0, np.flatnonzero(np.diff(intervals)) + 1, len(times)]
    parts = []
    for start, stop in itertools.pairwise(bounds):
        interval, part = int(intervals[start]), slice(start, stop)
        if interval < grid.step:
            slots = _combine(times[part], values[part], interval, variable, grid, tally)
        else:
            slot, chosen = snap(times[part], grid, tally)
            slots = Slots(slot, values[part][chosen], chosen, chosen)
        parts.append((slots.time, slots.value, slots.first + start, slots.last + start))
    time, value, first, last = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    # Where the interval changes, both sides can claim one slot.
    keep = np.diff(time, prepend=time[:1] - 1) > 0
    return Slots(time[keep], value[keep], first[keep], last[keep])


def snap(times: Ints, grid: Grid, tally: Counter[str]) -> tuple[Ints, Ints]:
    """Each slot that has a reading near it, and the position of the nearest."""
    slots = grid.nearest(times)
    off = abs(times - slots)
    if not off.any():
        return slots, np.arange(len(times))
    order = np.lexsort((off, slots))
    chosen = order[np.diff(slots[order], prepend=slots[0] - 1) > 0]
    tally["moved"] += int(np.count_nonzero(off[chosen]))
    tally["displaced"] += len(times) - len(chosen)
    return slots[chosen], chosen


def _combine(times: Ints, values: Floats, interval: int, variable: Variable, grid: Grid, tally: Counter[str]) -> Slots:
    if variable.aggregation == "sum" and grid.step % interval:
        raise InputError(
            f"{variable.name} comes every {spoken_span(interval)}, which does not add up to a step of "
            f"{spoken_span(grid.step)}. Choose a step that is a multiple of it."
        )
    times, chosen = snap(times, Grid(interval, grid.phase % interval), tally)
    values, slots = values[chosen], grid.ending(times)
    starts = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
    counts = np.diff(starts, append=len(slots))
    ends = starts + counts - 1
    if variable.aggregation == "point":
        combined, enough, starts = values[ends], slots[ends] - times[ends] <= grid.step // 5, ends
    else:
        combined = _reduce(values, starts, counts, variable)
        enough = counts >= COVERAGE[variable.aggregation] * (grid.step // interval)
    tally["combined"] += len(times)
    tally["incomplete"] += int(np.count_nonzero(~enough))
    return Slots(slots[ends][enough], combined[enough], chosen[starts][enough], chosen[ends][enough])


def _reduce(values: Floats, starts: Ints, counts: Ints, variable: Variable) -> Floats:
    if variable.aggregation == "mode":
        states = np.unique(values)
        return states[np.argmax([np.add.reduceat(values == state, starts, dtype=int) for state in states], axis=0)]
    if variable.aggregation == "maximum":
        combined = np.maximum.reduceat(values, starts)
    elif variable.kind == "direction":
        combined = np.angle(np.add.reduceat(np.exp(1j * np.radians(values)), starts), deg=True).round(9) % 360
    elif variable.aggregation == "sum":
        combined = np.add.reduceat(values.clip(*variable.limits), starts).round(9)
    else:
        combined = (np.add.reduceat(values, starts) / counts).round(9)
    # An impossible reading must not hide in a mean: it stands for the interval, which the checks then reject.
    impossible = np.flatnonzero((values < variable.possible[0]) | (values > variable.possible[1]))
    combined[np.searchsorted(starts, impossible, side="right") - 1] = values[impossible]
    return combined
