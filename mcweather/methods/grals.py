"""GRALS: low-rank completion, regularised by a graph of the stations and a graph of the instants."""

from itertools import islice

import numpy as np
from pydantic import Field
from scipy import sparse

from mcweather.core.arrays import Floats
from mcweather.methods.base import TINY, Estimate, Problem
from mcweather.methods.bridge import bridge
from mcweather.methods.graphs import GraphOptions, graph_penalty
from mcweather.methods.lowrank.anomalies import network_level
from mcweather.methods.lowrank.factors import sweeps

# The step for which `lambda_time` is meant.
REFERENCE_MINUTES = 10
# Keeps the systems solvable when a λ is zero.
LEAST_LAMBDA = 1e-7


class Options(GraphOptions):
    rank: int = Field(default=20, ge=1, le=100)
    lambda_time: float = Field(default=10, ge=0)
    lambda_space: float = Field(default=1, ge=0)
    lambda_a: float = Field(default=2, ge=0)
    lambda_b: float = Field(default=2, ge=0)
    # Fit anomalies of unit size, with spatial weights of mean 1 and `lambda_time` meant for 10-minute steps, so
    # that one set of λ serves every variable and network. Off, the values and weights are taken as they are.
    centre: bool = True
    # Carry the residuals at a gap's edges into it, fading over an hour.
    bridge: bool = True
    sweeps: int = Field(default=6, ge=1, le=1000)


_PAPER = {"lambda_time": 0.001, "lambda_space": 0.001, "lambda_b": 0.005, "altitude_limit": 100}
_UNAIDED = {"centre": False, "bridge": False}
PRESETS = {
    "paper_block": _PAPER | _UNAIDED | {"rank": 10, "lambda_a": 0.005, "neighbours": 4, "lags": (1,)},
    "paper_spread": _PAPER | _UNAIDED | {"rank": 11, "lambda_a": 0.001, "neighbours": 3, "lags": (1, 2, 3)},
}
# The paper's grid stops at λ = 0.1, and has one λ_L for both graphs.
LAMBDAS = (0.001, 0.005, 0.01, 0.1, 0.3, 1, 3, 10)
SEARCH = {
    "rank": tuple(range(2, 21)),
    "lambda_time": (*LAMBDAS, 30, 100),
    "lambda_space": LAMBDAS,
    "lambda_a": LAMBDAS,
    "lambda_b": LAMBDAS,
    "neighbours": (1, 2, 3, 4, 5),
    "weighted": (True, False),
    "altitude_limit": (None, 100),
    "lags": ((1,), (1, 2), (1, 2, 3), (1, 2, 3, 4, 5)),
    "lag_decay": (True, False),
}


def penalties(problem: Problem, options: Options) -> tuple[sparse.csr_array, sparse.csr_array]:
    """λ_L · Laplacian + λ · I, for the instants and for the stations."""
    time, space = graph_penalty(problem, options, unit_links=options.centre)
    if options.centre:
        time = time * (REFERENCE_MINUTES / problem.step_minutes)
    return _with_ridge(time, options.lambda_a), _with_ridge(space, options.lambda_b)


def _with_ridge(penalty: sparse.csr_array, ridge: float) -> sparse.csr_array:
    return sparse.csr_array(penalty + max(ridge, LEAST_LAMBDA) * sparse.eye_array(penalty.shape[0]))


def estimate(problem: Problem, options: Options) -> Estimate:
    level: Floats = np.zeros(1)
    scale = 1.0
    if options.centre:
        level = np.add.outer(*network_level(problem.values))
        scale = float(np.sqrt(np.nanmean((problem.values - level) ** 2))) + TINY
    solver = sweeps((problem.values - level) / scale, *penalties(problem, options), rank=options.rank)
    a, b = next(islice(solver, options.sweeps - 1, None))
    fitted = level + scale * a @ b.T
    if options.bridge:
        fitted = bridge(problem.values, fitted, memory_steps=problem.steps_per_hour)
    return Estimate(fitted)
