"""The other variables at the same stations, as numbers that a regression can use."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcweather.core.arrays import Floats, Mask
from mcweather.core.compiled import compiled
from mcweather.methods.base import Problem
from mcweather.variables import Variable

# A logarithm is taken of at least this share of the upper limit, lest the lowest values decide the fit.
LOG_FLOOR = 0.03
# Each category costs a matrix, so only the commonest get one.
MOST_CATEGORIES = 12
# A site has an instrument if it gives this share of the instants.
LEAST_COVERAGE = 0.15
# Filling a related variable along is no help to the gaps that lack it, so it must be there in this share of them.
LEAST_RELATED_SHARE = 0.05


def with_related(problem: Problem) -> Problem:
    """Name the related variable that is most often there during the gaps, if that is often enough."""

    def helps(name: str) -> int:
        seen = np.isfinite(problem.covariates[name])
        return int((seen & problem.wanted)[:, seen[problem.reporting].mean(0) > LEAST_COVERAGE].sum())

    best = max((name for name in problem.variable.related if name in problem.covariates), key=helps, default=None)
    return (
        replace(problem, related=best) if best and helps(best) > LEAST_RELATED_SHARE * problem.wanted.sum() else problem
    )


def distrust(missing: Mask) -> Floats:
    """For each column, the noise to assume in it once it is completed, in units of its own: (missing / observed)².

    What was filled in follows the other stations exactly. A sparse station would else pass for their best predictor.
    """
    return (missing.sum(0) / np.maximum((~missing).sum(0), 1)) ** 2


def definition(problem: Problem, name: str) -> Variable:
    """What the covariate `name` is. An undeclared one, such as a direction's component, is a plain number."""
    return problem.variables.get(name) or Variable(name=name)


def encode(problem: Problem, name: str) -> Iterator[Floats]:
    """The covariate x called `name` as matrices (instants, stations), NaN where it is missing.

    direction    √v sin x and √v cos x, with v its speed, or 1 if it has none
    categorical  [x = c] for each category c that occurs, so that their order means nothing
    amount       the mean of √x over the past hour or so: how wet it is
    any other    see `linearised`
    """
    variable, values = definition(problem, name), problem.covariates[name]
    if variable.kind == "direction":
        speed, angle = problem.covariates.get(variable.magnitude or "", 1.0), np.radians(values)
        yield from (np.sqrt(speed) * wave(angle) for wave in (np.sin, np.cos))
    elif variable.kind == "categorical":
        categories, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        for category in categories[np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]]:
            yield np.where(np.isnan(values), np.nan, values == category)
    elif variable.kind == "amount":
        yield np.where(np.isnan(values), np.nan, past_mean(np.sqrt(np.nan_to_num(values)), problem.steps_per_hour))
    else:
        yield linearised(variable, values)


def linearised(variable: Variable, values: Floats) -> Floats:
    """On the scale on which it relates to others most nearly in a straight line: ln x, √x if x ≥ 0, or x."""
    if variable.log_floor:
        return np.log(values.clip(variable.log_floor))
    if variable.logarithmic and np.isfinite(variable.limits[1]):
        return np.log(np.maximum(values, LOG_FLOOR * variable.limits[1]))
    return np.sqrt(values.clip(0)) if variable.limits[0] == 0 else values


def past_mean(values: Floats, steps: float) -> Floats:
    """The exponentially weighted mean down each column: y_t = a y_{t−1} + (1 − a) x_t, with a = exp(−1/steps)."""
    means = np.ascontiguousarray(values - values[0], np.result_type(values, np.float32))
    _decay(means.reshape(len(means), -1), *np.array([keep := np.exp(-1 / steps), 1 - keep], means.dtype))
    return means + values[0]


@compiled(fastmath={"contract"})
def _decay(values: Floats, keep: float, take: float) -> None:
    """In place. SciPy's `lfilter` does the same, but takes half a second to import."""
    for row in range(1, len(values)):
        before, now = values[row - 1], values[row]
        for column in range(len(now)):
            now[column] = keep * before[column] + take * now[column]


def future_mean(values: Floats, steps: float) -> Floats:
    """`past_mean` with time reversed."""
    return past_mean(values[::-1], steps)[::-1]


def smoothed(values: Floats, steps: float) -> Floats:
    """One after the other, which reaches both ways."""
    return future_mean(past_mean(values, steps), steps)
