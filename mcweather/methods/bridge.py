"""Carry a station's miss (observed minus estimate) from the edges of a gap into it."""

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.core.runs import steps_to_observations


def bridge(values: Floats, fitted: Floats, *, memory_steps: float) -> Floats:
    """`fitted`, bent to meet the observations: each column's miss is the conditional mean of an AR(1) process."""
    observed, misses = np.isfinite(values), np.nan_to_num(values - fitted)
    gaps = row, column = np.nonzero(~observed)
    back, on = (steps[gaps].astype(float) for steps in steps_to_observations(observed))
    before, after = (misses[at.clip(0, len(values) - 1).astype(int), column] for at in (row - back, row + on))
    left, right = np.exp(-back / memory_steps), np.exp(-on / memory_steps)
    misses[gaps] = (before * left * (1 - right**2) + after * right * (1 - left**2)) / (1 - (left * right) ** 2)
    return fitted + misses
