"""Iterated PCA: fill the gaps from the leading components, find the components again, and repeat."""

from functools import partial

import numpy as np
from pydantic import Field

from mcweather.core.arrays import Floats, Mask
from mcweather.methods.base import Estimate, MethodOptions, Problem
from mcweather.methods.lowrank.anomalies import complete_anomalies, components, supported_rank


class Options(MethodOptions):
    rank: int = Field(default=20, ge=1)
    # Take the noise's variance off each component (Josse and Husson, 2012). Without it, long gaps overfit.
    shrink: bool = True
    iterations: int = Field(default=200, ge=1)
    tolerance: float = Field(default=3e-3, ge=0)


PRESETS = {"paper": {"shrink": False}}
SEARCH = {"rank": tuple(range(2, 21)), "shrink": (True, False)}


def estimate(problem: Problem, options: Options) -> Estimate:
    return complete_anomalies(problem, partial(solve, options=options))


def solve(values: Floats, observed: Mask, options: Options) -> Floats:
    """`values`, with what is not `observed` replaced until its root-mean-square change is under the tolerance."""
    rank, reported = supported_rank(options.rank, observed), observed.any(1)
    current, missing = values[reported], ~observed[reported]
    for _ in range(options.iterations):
        squares, vectors = components(current)
        noise = squares[rank:].mean() if options.shrink and rank < len(squares) else 0
        kept = 1 - noise / np.maximum(squares[:rank], np.finfo(float).tiny)
        change = np.where(missing, (current @ vectors[:, :rank] * kept) @ vectors[:, :rank].T - current, 0)
        current += change
        if np.vdot(change, change) <= options.tolerance**2 * missing.sum():
            break
    completed = values.copy()
    completed[reported] = current
    return completed
