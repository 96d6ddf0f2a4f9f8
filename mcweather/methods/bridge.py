"""Carry a station's residual (observed minus estimate) from the edges of a gap into it."""

from collections.abc import Iterator

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.core.runs import steps_to_observations
from mcweather.methods.base import Indices


def gap_edges(values: Floats, cells: Indices, like: Indices) -> Iterator[tuple[Floats, Floats]]:
    """The observation before each of `cells` with the steps to it, then the one after; NaN and inf if there is none.

    Each cell is taken to lie as deep in a gap as its counterpart in `like`, so that observations can stand for gaps.
    """
    (row, column), last = cells, len(values) - 1
    for sign, reach in zip((-1, 1), steps_to_observations(np.isfinite(values)), strict=True):
        steps = reach[like] + reach[(row + sign * reach[like]).clip(0, last).astype(int), column]
        at = row + sign * steps
        exists = (at >= 0) & (at <= last)
        yield np.where(exists, values[at.clip(0, last).astype(int), column], np.nan), np.where(exists, steps, np.inf)


def bridge(values: Floats, fitted: Floats, *, memory_steps: float) -> Floats:
    """`fitted`, bent to meet the observations: each column's residual is the conditional mean of an AR(1) process.

        r = (r_before a (1 − b²) + r_after b (1 − a²)) / (1 − a²b²)

    where a and b are exp(−steps / memory_steps), for the steps to the edge before and to the one after.
    """
    residuals, gaps = np.nan_to_num(values - fitted), np.nonzero(~np.isfinite(values))
    (before, back), (after, on) = gap_edges(np.where(np.isfinite(values), residuals, np.nan), gaps, gaps)
    a, b = np.exp(-np.array([back, on], float) / memory_steps)
    residuals[gaps] = np.nansum([before * a * (1 - b**2), after * b * (1 - a**2)], 0) / (1 - (a * b) ** 2)
    return fitted + residuals
