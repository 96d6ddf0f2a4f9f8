"""The mixed-type autoencoder as a method: from the neighbours, the station's other variables and the time of day."""

import numpy as np

from mcweather.methods.autoencoder.completion import complete
from mcweather.methods.autoencoder.options import PRESETS, Options
from mcweather.methods.autoencoder.stations import estimate_cells, informed
from mcweather.methods.base import Estimate, Problem
from mcweather.methods.linear import interpolate

__all__ = ["PRESETS", "Options", "estimate"]


def estimate(problem: Problem, options: Options) -> Estimate:
    """An instant at which nothing else was measured gives the network no input, and is interpolated in time."""
    asked = problem.wanted & informed(problem)
    if options.published:
        rows = problem.reporting | asked.any(1)
        values = np.full(asked.shape, np.nan)
        values[rows] = complete(problem.values[rows], np.zeros(len(problem.sites), int), options)
    else:
        values = estimate_cells(problem, asked, options)
    return Estimate(np.where(asked, values, interpolate(problem.values)))
