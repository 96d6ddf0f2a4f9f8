"""A sensor's interval, from its own record. Each reading's depends on the record within `REACH` of it, no further."""

import numpy as np

from mcweather.core.arrays import Ints
from mcweather.core.runs import run_bounds
from mcweather.core.steps import DAY_MS, Grid, nearest_interval

REACH = 7 * DAY_MS
# A run of longer spans is lost rows, unless it has so many spans and would have lost so many rows.
LEAST_SPANS, LEAST_LOST = 4, 15


def own_intervals(times: Ints, grid: Grid) -> Ints:
    """For each of a sensor's sorted stamps: the span of the nearest run of equal spans, as loggers get reprogrammed.

    A run is no evidence if it may be lost rows: if it is short and a finer one is near, or if it is coarser than the
    step and lies between finer ones that are at most `REACH` apart. With no evidence, the interval is the step.
    """
    intervals, spans = np.full(len(times), grid.step), np.diff(times)
    if (spans == grid.step).all():
        return intervals
    nominal = np.where(spans > grid.step, np.round(spans / grid.step).astype(int) * grid.step, nearest_interval(spans))
    bounds = run_bounds(nominal)
    span, count = nominal[bounds[:-1]], np.diff(bounds)
    first, last = times[bounds[:-1] + 1], times[bounds[1:]]

    coarse = (count >= 2) & (count * (span // grid.step - 1) >= LEAST_LOST) & (DAY_MS % span == 0)
    evident = np.select([span < grid.step, span == grid.step], [count >= 3, count >= 2], coarse)
    # A gauge that loses every third row has no run of steps, but single ones close together.
    single = np.flatnonzero(span == grid.step)
    close = np.flatnonzero(single[2:] - single[:-2] <= 6)
    evident[single[np.r_[close, close + 1, close + 2]]] = True
    for length in np.unique(span[evident])[1:]:
        own, finer = np.flatnonzero(evident & (span == length)), np.flatnonzero(evident & (span < length))
        before, after = _either_side(first[own], first[finer], last[finer])
        near = np.minimum(before, after - (last - first)[own]) <= REACH
        short = (count[own] < LEAST_SPANS) | (count[own] * (length / span[finer].max() - 1) < LEAST_LOST)
        evident[own[(near & short) | ((length > grid.step) & (before + after <= REACH))]] = False

    # Failing that, two readings on a finer grid are more likely finer data than stamps that went astray.
    hint = (span < grid.step) & ((first - grid.phase) % span == 0) & (spans[bounds[:-1]] == span)
    for runs in map(np.flatnonzero, (hint, evident)):
        before, after = _either_side(times, first[runs], last[runs])
        nearest = np.searchsorted(first[runs], times, "right") - (before <= after)
        reached = np.minimum(before, after) <= REACH
        intervals[reached] = span[runs[nearest[reached]]]
    return intervals


def _either_side(times: Ints, firsts: Ints, lasts: Ints) -> tuple[np.ndarray, np.ndarray]:
    """How long ago the latest run ended (negative inside it), and how soon the next begins; inf if there is none."""
    following = np.searchsorted(firsts, times, "right")
    return times - np.r_[-np.inf, lasts][following], np.r_[firsts, np.inf][following] - times
