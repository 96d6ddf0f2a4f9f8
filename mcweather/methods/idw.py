"""Inverse distance weighting: x_i = Σ_j x_j d_ij^-p / Σ_j d_ij^-p, over the stations that report."""

import numpy as np
from pydantic import Field

from mcweather.methods.base import Estimate, MethodOptions, Problem
from mcweather.methods.graphs import SHORTEST_KM
from mcweather.methods.linear import interpolate
from mcweather.methods.similarity import distances, place_by_resemblance

SEARCH = {"power": (1, 1.5, 2, 3, 4)}


class Options(MethodOptions):
    power: float = Field(default=2, ge=0, le=10)


def estimate(problem: Problem, options: Options) -> Estimate:
    km = distances(place_by_resemblance(problem.sites, problem.values))
    weights = np.maximum(km, SHORTEST_KM) ** -options.power
    total = problem.observed @ weights
    mean = np.nan_to_num(problem.values) @ weights / np.where(total > 0, total, np.nan)
    return Estimate(interpolate(np.where(problem.observed, problem.values, mean)))
