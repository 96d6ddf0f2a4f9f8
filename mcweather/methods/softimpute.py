"""SoftImpute (Mazumder, Hastie and Tibshirani, 2010), optionally with graph regularisation.

    minimise ½‖P_Ω(M − Z)‖² + λ‖Z‖_* + ½ λ_time tr ZᵀL_time Z + ½ λ_space tr Z L_space Zᵀ

by soft-thresholding singular values, with Nesterov's momentum.
"""

from functools import partial

import numpy as np
from pydantic import Field

from mcweather.core.arrays import Floats, Mask
from mcweather.methods.base import Estimate, Problem
from mcweather.methods.graphs import GraphOptions, GraphPenalty, graph_penalty
from mcweather.methods.lowrank.anomalies import complete_anomalies, components


class Options(GraphOptions):
    # λ, as a share of the largest singular value of the observed anomalies.
    shrinkage: float = Field(default=0.03, gt=0, le=1)
    iterations: int = Field(default=300, ge=1)
    tolerance: float = Field(default=0.01, ge=0)


PRESETS = {"graph": {"lambda_time": 0.5, "lambda_space": 0.001}}
SEARCH = {
    "shrinkage": (0.003, 0.01, 0.02, 0.03, 0.05, 0.1),
    "lambda_time": (0, 0.1, 0.5, 2),
    "lambda_space": (0, 0.001, 0.003, 0.01),
}


def estimate(problem: Problem, options: Options) -> Estimate:
    return complete_anomalies(problem, partial(solve, penalty=graph_penalty(problem, options), options=options))


def solve(values: Floats, observed: Mask, penalty: GraphPenalty, options: Options) -> Floats:
    """The minimiser Z, for `values` that are zero where not `observed`."""
    # No eigenvalue of a Laplacian is above twice its largest degree.
    step = 1 / (1 + 2 * float(penalty.time.diagonal().max() + penalty.space.diagonal().max()))
    threshold = step * options.shrinkage * np.sqrt(components(values)[0][0])
    current = ahead = values
    run = 0
    for _ in range(options.iterations):
        gradient = observed * (ahead - values) + penalty.gradient(ahead)
        previous, current = current, soft_threshold(ahead - step * gradient, threshold)
        descent = current - ahead
        # One step moves the gaps by about the threshold at most, so convergence is judged against that.
        if np.linalg.norm(descent) <= options.tolerance * threshold:
            break
        # The momentum starts afresh once it points uphill (O'Donoghue and Candès, 2015).
        run = 0 if np.vdot(descent, current - previous) < 0 else run + 1
        ahead = current + run / (run + 3) * (current - previous)
    return current


def soft_threshold(matrix: Floats, threshold: float) -> Floats:
    """`matrix` with `threshold` taken off each singular value, down to zero."""
    squares, vectors = components(matrix)
    kept = squares > threshold**2
    return matrix @ ((vectors[:, kept] * (1 - threshold / np.sqrt(squares[kept]))) @ vectors[:, kept].T)
