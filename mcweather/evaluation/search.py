"""Random search over a method's options."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from itertools import chain, islice
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from mcweather.evaluation.comparison import Candidate
from mcweather.evaluation.scores import summarise

SearchSpace = Mapping[str, tuple[Any, ...]]


def search_space(method: str) -> SearchSpace:
    """The values to try for each option: `SEARCH` in the method's module."""
    return getattr(import_module(f"mcweather.methods.{method}"), "SEARCH", {})


def candidates(start: Candidate, count: int, seed: int, pinned: Mapping[str, Any] | None = None) -> list[Candidate]:
    """`start`, then up to `count` others, all with the `pinned` options.

    Half are drawn from the whole grid without replacement, as in the paper. The rest differ from `start` in two
    options, because a few draws from a large grid seldom beat settings that are already good.
    """
    rng, base = np.random.default_rng(seed), start.options | dict(pinned or {})
    grid = {name: values for name, values in search_space(start.method).items() if name not in (pinned or {})}
    found = [Candidate.of(start.method, base)]
    for changes in chain(islice(_nearby(grid, rng), count // 2), _anywhere(grid, 2 * count + 1, rng)) if grid else ():
        if len(found) <= count and (candidate := Candidate.of(start.method, base | changes)) not in found:
            found.append(candidate)
    return found


def _nearby(grid: SearchSpace, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    while True:
        yield {str(name): grid[name][rng.integers(len(grid[name]))] for name in rng.permutation(list(grid))[:2]}


def _anywhere(grid: SearchSpace, count: int, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    shape = [len(values) for values in grid.values()]
    for point in rng.choice(prod(shape), min(count, prod(shape)), replace=False):
        yield {name: grid[name][index] for name, index in zip(grid, np.unravel_index(point, shape), strict=True)}


def mean_rmse(scores: pd.DataFrame) -> pd.DataFrame:
    """The RMSE averaged over the draws, with a row per candidate and a column per variable and scenario.

    It is infinite for a candidate that left out values which most others filled: it had the easier task.
    """
    draws = summarise(scores, ["method", "variable", "scenario", "draw"])
    usual = draws.groupby(["variable", "scenario", "draw"])["filled_share"].transform("median")
    draws["rmse"] = draws["rmse"].mask(draws["filled_share"] < 0.99 * usual, np.inf)
    return draws.groupby(["method", "variable", "scenario"])["rmse"].mean().unstack(["variable", "scenario"])
