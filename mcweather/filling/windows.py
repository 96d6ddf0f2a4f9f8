"""Cut a period into overlapping windows, and say what data each one sees."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mcweather.core.arrays import Floats, Mask
from mcweather.core.runs import gap_depth

WEEK_DAYS = 7
OVERLAP_DAYS = 0.5
MARGIN_DAYS = 1
# What a station that is silent throughout a window must show of itself.
SAMPLE_DAYS = 3


@dataclass(frozen=True)
class Window:
    """The rows that one fit fills."""

    rows: slice
    # Each row's weight against the window before, rising across their overlap so that no seam shows.
    fade_in: Floats


def windows(rows: slice, steps_per_day: int, days: int) -> list[Window]:
    """Overlapping windows of about `days` that cover `rows`, in order."""
    count = max(round((rows.stop - rows.start) / (days * steps_per_day)), 1)
    edges = np.linspace(rows.start, rows.stop, count + 1).round().astype(int)
    half = max(round(OVERLAP_DAYS * steps_per_day / 2), 1)
    found = []
    for left, right in pairwise(edges):
        row = np.arange(max(left - half, rows.start), min(right + half, rows.stop))
        found.append(Window(slice(row[0], row[-1] + 1), np.minimum((row - row[0] + 0.5) / (2 * half), 1)))
    return found


def context(rows: slice, observed: Mask, steps_per_day: int, history_days: int) -> slice:
    """The rows to fit on: a margin, or enough history to make `history_days` and a week, and more for the silent.

    History is taken evenly from both sides, as far as the data goes. `observed` holds the stations to be filled.
    """
    steps = len(observed)
    length = rows.stop - rows.start + 2 * MARGIN_DAYS * steps_per_day
    if history_days:
        length = max(length, (history_days + WEEK_DAYS) * steps_per_day + 1)
    first = (rows.start + rows.stop - length) // 2
    if history_days:
        first = min(max(first, 0), steps - length)
    first, stop = max(first, 0), min(first + length, steps)
    sample = SAMPLE_DAYS * steps_per_day
    for series in observed[:, ~observed[first:stop].any(0)].T:
        depth = gap_depth(series)
        before, after = rows.start - int(depth[rows.start]), rows.stop - 1 + int(depth[rows.stop - 1])
        if before >= 0 and series[before]:
            first = min(first, max(before - sample, 0))
        if after < steps and series[after]:
            stop = max(stop, min(after + sample, steps))
    return slice(first, stop)
