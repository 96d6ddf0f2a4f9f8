"""Complete a whole window: GRALS on the metadata graphs, refined with the learned ones."""

from dataclasses import dataclass, replace

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.methods import grals
from mcweather.methods.auto import spectral
from mcweather.methods.auto.features import LEAST_COVERAGE, linearised
from mcweather.methods.auto.prior import kernels
from mcweather.methods.base import Problem
from mcweather.methods.linear import interpolate
from mcweather.methods.similarity import place_by_resemblance

START = grals.Options(rank=12, sweeps=2)


@dataclass(frozen=True)
class Completion:
    values: Floats
    # What the rest of the network predicts for each station, leaving the station itself out.
    expected: Floats
    related: dict[str, Floats]


def complete(problem: Problem, *, prior_weight: float) -> Completion:
    """Instants at which nothing reports are left out of the fit, and interpolated."""
    reporting = problem.reporting
    sites = place_by_resemblance(problem.sites, problem.values)
    dense = replace(problem, sites=sites, covariates={}, doubted=None).part(reporting)
    matrices, columns = [dense.values], [np.arange(len(sites))]
    if name := _related(problem):
        other = linearised(problem.variables.get(name), problem.covariates[name][reporting])
        columns.append(np.flatnonzero(np.isfinite(other).mean(0) > LEAST_COVERAGE))
        matrices.append(other[:, columns[1]])
    starts = [
        grals.estimate(replace(dense.part(columns=site), values=values), START).values
        for values, site in zip(matrices, columns, strict=True)
    ]
    variable = np.repeat(np.arange(len(columns)), [len(site) for site in columns])
    scale = np.array([start.std(0).mean() + 1e-9 for start in starts])[variable]
    values, surprises = spectral.complete(
        np.hstack(starts) / scale,
        np.isnan(np.hstack(matrices)),
        dense.days,
        np.concatenate(columns),
        variable,
        kernels(sites, ~problem.sites.located),
        prior_weight,
    )

    def on_grid(matrix: Floats, which: int) -> Floats:
        whole = np.full(problem.values.shape, np.nan)
        whole[np.ix_(reporting, columns[which])] = (matrix * scale)[:, variable == which]
        return interpolate(whole)

    return Completion(on_grid(values, 0), on_grid(values - surprises, 0), {name: on_grid(values, 1)} if name else {})


def _related(problem: Problem) -> str | None:
    """The related variable that is most often there during the gaps, if any is."""
    reporting = problem.reporting

    def helps(name: str) -> int:
        seen = np.isfinite(problem.covariates[name])
        return int((seen & problem.wanted)[:, seen[reporting].mean(0) > LEAST_COVERAGE].sum())

    best = max((name for name in problem.variable.related if name in problem.covariates), key=helps, default=None)
    return best if best and helps(best) else None
