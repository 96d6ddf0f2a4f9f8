"""Complete a whole window: GRALS on the metadata graphs, refined with the learned ones."""

from dataclasses import dataclass, replace

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.methods import grals
from mcweather.methods.auto import spectral
from mcweather.methods.auto.prior import kernels
from mcweather.methods.base import TINY, Problem
from mcweather.methods.covariates import LEAST_COVERAGE, definition, linearised
from mcweather.methods.linear import interpolate
from mcweather.methods.similarity import place_by_resemblance

# A rough first guess will do, as the learned graphs replace it.
START = grals.Options(rank=12, sweeps=2)


@dataclass(frozen=True)
class Completion:
    """Matrices (T, N)."""

    values: Floats
    # What the rest of the network predicts for each station, leaving the station itself out.
    expected: Floats
    # The related variable that was filled along, linearised, by its name; NaN at the sites that lack it.
    related: dict[str, Floats]


def complete(problem: Problem, *, prior_weight: float) -> Completion:
    """Complete the joint matrix [y / s_y, x / s_x] (instants, N + M): first by GRALS, then by `spectral.complete`.

    x is the related variable at the M sites that have it, if there is one, and s is a variable's mean standard
    deviation. Instants at which nothing reports are left out of the fit, and interpolated.
    """
    reporting = problem.reporting
    sites = place_by_resemblance(problem.sites, problem.values)
    dense = replace(problem, sites=sites, covariates={}).part(reporting)
    matrices, columns = [dense.values], [np.arange(len(sites))]
    if name := problem.related:
        other = linearised(definition(problem, name), problem.covariates[name][reporting])
        columns.append(np.flatnonzero(np.isfinite(other).mean(0) > LEAST_COVERAGE))
        matrices.append(other[:, columns[1]])
    starts = [
        grals.estimate(replace(dense.part(columns=site), values=values), START).values
        for values, site in zip(matrices, columns, strict=True)
    ]
    variable = np.repeat(np.arange(len(columns)), [len(site) for site in columns])
    scale = np.array([start.std(0).mean() + TINY for start in starts])[variable]
    start, missing, site = np.hstack(starts) / scale, np.isnan(np.hstack(matrices)), np.concatenate(columns)
    priors = kernels(sites, unplaced=~problem.sites.located)
    values, residuals = spectral.complete(start, missing, dense.days, site, variable, priors, prior_weight)

    def on_grid(matrix: Floats, which: int) -> Floats:
        whole = np.full(problem.values.shape, np.nan, order="F")
        for column in np.flatnonzero(variable == which):
            whole[:, site[column]][reporting] = matrix[:, column] * scale[column]
        return interpolate(whole)

    return Completion(on_grid(values, 0), on_grid(values - residuals, 0), {name: on_grid(values, 1)} if name else {})
