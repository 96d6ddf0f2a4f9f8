"""Random search over a method's options."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from itertools import chain, islice
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from mcweather.evaluation.comparison import Contender
from mcweather.evaluation.scores import summarise

Grid = Mapping[str, tuple[Any, ...]]

# The paper's grid stops at λ = 0.1, and has one λ_L for both graphs.
LAMBDAS = (0.001, 0.005, 0.01, 0.1, 0.3, 1, 3, 10)
GRALS_GRID: Grid = {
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


def search_space(method: str) -> Grid:
    """The values to try for each option: `SEARCH` in the method's module."""
    return getattr(import_module(f"mcweather.methods.{method}"), "SEARCH", GRALS_GRID if method == "grals" else {})


def candidates(start: Contender, count: int, seed: int, pinned: Mapping[str, Any] | None = None) -> list[Contender]:
    """`start`, then up to `count` others, all with the `pinned` options.

    Half are drawn from the whole grid without replacement, as in the paper. The rest differ from `start` in two
    options, because a few draws from a large grid seldom beat settings that are already good.
    """
    rng, base = np.random.default_rng(seed), start.options | dict(pinned or {})
    grid = {name: values for name, values in search_space(start.method).items() if name not in (pinned or {})}
    found = [Contender.of(start.method, base)]
    for changes in chain(islice(_nearby(grid, rng), count // 2), _anywhere(grid, 2 * count + 1, rng)) if grid else ():
        if len(found) <= count and (candidate := Contender.of(start.method, base | changes)) not in found:
            found.append(candidate)
    return found


def _nearby(grid: Grid, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    while True:
        yield {str(name): grid[name][rng.integers(len(grid[name]))] for name in rng.permutation(list(grid))[:2]}


def _anywhere(grid: Grid, count: int, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    shape = [len(values) for values in grid.values()]
    for point in rng.choice(prod(shape), min(count, prod(shape)), replace=False):
        yield {name: grid[name][index] for name, index in zip(grid, np.unravel_index(point, shape), strict=True)}


def mean_rmse(scores: pd.DataFrame) -> pd.DataFrame:
    """The RMSE averaged over the draws, with a row per contender and a column per variable and scenario.

    It is infinite for a contender that left out values which most others filled: it had the easier task.
    """
    draws = summarise(scores, ["method", "variable", "scenario", "draw"])
    usual = draws.groupby(["variable", "scenario", "draw"])["filled_share"].transform("median")
    draws["rmse"] = draws["rmse"].mask(draws["filled_share"] < 0.99 * usual, np.inf)
    return draws.groupby(["method", "variable", "scenario"])["rmse"].mean().unstack(["variable", "scenario"])
