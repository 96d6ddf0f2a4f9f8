"""Reading a time grid from stamps. Times and spans are whole milliseconds, times counted from 1970."""

import time as clock
from collections.abc import Mapping

import numpy as np
import pandas as pd

from mcweather.arrays import Ints
from mcweather.errors import InputError

SECOND, MINUTE, HOUR, DAY = 1_000, 60_000, 3_600_000, 86_400_000
USUAL_STEP = 10 * MINUTE
STEPS = tuple(minutes * MINUTE for minutes in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60))
# A logger's own interval can be shorter or longer than any step.
INTERVALS = np.array([*(n * SECOND for n in (1, 2, 3, 5, 6, 10, 12, 15, 20, 30)), *STEPS, 2 * HOUR])
MAX_YEARS = 150
MAX_CELLS = 500_000_000


def spoken(time: int) -> str:
    """A time for a message."""
    return str(np.datetime64(int(time), "ms").astype("M8[s]")).replace("T", " ").removesuffix(":00")


def spoken_span(span: float) -> str:
    unit, word = next(
        pair for pair in ((HOUR, "h"), (MINUTE, "min"), (SECOND, "s")) if span >= pair[0] or pair[1] == "s"
    )
    return f"{span / unit:g} {word}"


def nearest_interval(spans: Ints) -> Ints:
    """The usual interval that each span is nearest to, in ratio."""
    return INTERVALS[np.searchsorted(np.sqrt(INTERVALS[1:] * INTERVALS[:-1].astype(float)), spans)]


def interval_of(spans: Ints) -> int:
    """The interval of a series whose successive stamps lie `spans` apart, or 0 if there are none.

    Gaps lengthen spans and never shorten them, so it is the shortest span that is common, not the typical one.
    """
    spans = spans[spans > 0]
    if not len(spans):
        return 0
    near = nearest_interval(spans)
    intervals, counts = np.unique(near[abs(spans - near) <= near // 10], return_counts=True)
    commonest = int(intervals[len(counts) - 1 - counts[::-1].argmax()] if len(counts) else np.median(near))
    if spans.min() > 1.5 * HOUR:
        return int(spans.min())
    common = intervals[(counts >= max(3, 0.1 * len(spans))) & (commonest % intervals == 0)]
    interval = min([commonest, *common.tolist()])
    # A sparse series: every span is a multiple of something shorter.
    divisor = int(np.gcd.reduce(spans))
    sparse = divisor in STEPS and divisor >= 5 * MINUTE and np.mean(spans % interval > 0) >= 0.25
    return divisor if sparse else interval


def regular_interval(times: Ints) -> int:
    """The interval of these stamps taken together, if they all lie on its grid; else 0."""
    spans = np.diff(np.sort(pd.unique(times)))
    interval = interval_of(spans)
    return interval if interval and not (spans % interval).any() else 0


def network_step(intervals: Ints, rows: int = 0) -> int:
    """The interval that most series have, the shorter on a tie.

    If the rows, blank ones included, all lie on a usual grid of `rows`, that is the step: no value need move.
    """
    if rows in STEPS and rows >= USUAL_STEP:
        return rows
    found, counts = np.unique(intervals[intervals > 0], return_counts=True)
    if not len(found):
        return rows if rows in STEPS else USUAL_STEP
    usable = found <= HOUR
    if not usable.any():
        raise InputError(
            f"The stamps lie {spoken_span(found[0])} or more apart, and the step must be 1 minute to 1 hour. "
            "Check that the time of day was read."
        )
    return max(int(found[usable][counts[usable].argmax()]), MINUTE)


def checked_step(milliseconds: float) -> int:
    if milliseconds not in STEPS:
        choices = ", ".join(str(step // MINUTE) for step in STEPS)
        raise InputError(f"A step of {spoken_span(milliseconds)} does not work. Choose one of {choices} minutes.")
    return int(milliseconds)


def phase_of(times: Ints, step: int) -> int:
    """How far the grid lies past the round times: zero, unless most stamps share an offset of whole minutes."""
    offsets = times % step
    counts = np.bincount(offsets[offsets % MINUTE == 0] // MINUTE, minlength=1)
    return int(counts.argmax()) * MINUTE if counts.max() > 0.75 * len(times) else 0


def stray_days(counts: Mapping[int, int]) -> list[int]:
    """Of the days that hold `counts` stamps each, those that a wrong clock must have written.

    Stretches more than a year apart are judged against the main one: a stretch is stray if it is a sliver of the
    data, or lies where clocks land when they fail.
    """
    days = np.array(sorted(counts), dtype=np.int64)
    stretches = np.split(days, np.flatnonzero(np.diff(days) > 366) + 1)
    if len(stretches) < 2:
        return []
    sizes = np.array([sum(counts[day] for day in stretch) for stretch in stretches])
    failed = np.array([clock_failed(stretch) for stretch in stretches])
    main = np.lexsort((sizes, ~failed))[-1]
    stray = failed | (sizes <= max(0.02 * sizes[main], min(3, sizes[main] - 1)))
    stray[main] = False
    return [int(day) for stretch, is_stray in zip(stretches, stray, strict=True) if is_stray for day in stretch]


def clock_failed(days: Ints) -> bool:
    """Whether all these days lie in the weeks after a clock's reset to 1900 or 1970, or all in the future."""
    first, last = int(days.min()), int(days.max())
    return (first >= -1 and last < 60) or last < -25_500 or first > clock.time() * SECOND / DAY + 2


def count_slots(first: int, last: int, step: int, stations: int) -> int:
    """The length of the grid, which is refused if it could not be held."""
    slots = (last - first) // step + 1
    if last - first > MAX_YEARS * 365.25 * DAY or slots * stations > MAX_CELLS:
        raise InputError(
            f"The data runs from {spoken(first)} to {spoken(last)}: {slots:,} steps at {stations:,} stations. "
            f"The limit is {MAX_YEARS} years and {MAX_CELLS:,} values a variable. "
            "Check the dates, or fill a part at a time."
        )
    return slots
