"""Linear interpolation in time, station by station."""

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.methods.base import Estimate, MethodOptions, Problem


class Options(MethodOptions):
    """There are none."""


def interpolate(values: Floats) -> Floats:
    """Fill each column along straight lines, holding its first and last value. An empty column stays empty."""
    filled = np.array(values, order="F")
    for column in filled.reshape(len(filled), -1, order="F").T:
        missing = np.isnan(column)
        if missing.any() and not missing.all():
            column[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), column[~missing])
    return filled


def estimate(problem: Problem, options: Options) -> Estimate:
    return Estimate(interpolate(problem.values))
