"""Noise that errs alike where the estimates do: in a station's related variables, and at stations out together."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from mcweather.core.arrays import Floats
from mcweather.core.runs import run_bounds
from mcweather.filling.ensemble import noise
from mcweather.filling.ensemble.draws import Sampler, Sources
from mcweather.filling.ensemble.errors import Errors
from mcweather.filling.ensemble.residuals import RIDGE, anomalies
from mcweather.filling.ensemble.tracks import Cells
from mcweather.methods.base import TINY

# The prior pseudo-count of pairs against any correlation between two variables.
PSEUDO_PAIRS = 24


def coherent_sources(samplers: Mapping[str, Sampler], shape: tuple[int, ...], count: int) -> dict[str, Sources]:
    """For the variables of one block, whose whole tracks have this shape."""
    return {name: _sources(samplers[name], mix, count) for name, mix in _mixes(samplers, shape).items()}


def _mixes(samplers: Mapping[str, Sampler], shape: tuple[int, ...]) -> dict[str, dict[str, float]]:
    """Each variable's weights on its own noise and its relatives': a root of their residuals' correlation."""
    mixes = {name: {name: 1.0} for name in samplers}
    variables = [one.track.variable for one in samplers.values() if one.track.variable.kind == "continuous"]
    if not variables:
        return mixes
    linked = np.array([[other.name in one.partners for other in variables] for one in variables])
    groups, group = connected_components(linked, directed=False)
    for names in ([one.name for one, at in zip(variables, group, strict=True) if at == x] for x in range(groups)):
        if len(names) > 1:
            factor = np.linalg.cholesky(_correlation([samplers[name] for name in names], shape))
            mixes |= {name: dict(zip(names[: at + 1], factor[at], strict=False)) for at, name in enumerate(names)}
    return mixes


def _correlation(samplers: list[Sampler], shape: tuple[int, ...]) -> Floats:
    found = np.full((len(samplers), *shape), np.nan, np.float32)
    for matrix, sampler in zip(found, samplers, strict=True):
        assert isinstance(sampler.model, Errors)
        matrix[sampler.offset : sampler.offset + len(sampler.model.seen), sampler.columns] = sampler.model.seen
    seen, known = (x.reshape(len(found), -1).astype(float) for x in (np.isfinite(found), np.nan_to_num(found)))
    squares = known**2 @ seen.T + PSEUDO_PAIRS
    correlation = known @ known.T / np.sqrt(squares * squares.T)
    np.fill_diagonal(correlation, 1)
    # Pairs that are measured on different cells need not make a valid matrix.
    strengths, modes = np.linalg.eigh(correlation)
    return _unit((modes * np.maximum(strengths, RIDGE)) @ modes.T)


def _sources(sampler: Sampler, mix: dict[str, float], count: int) -> Sources:
    def sources(cells: Cells) -> noise.Source:
        def source(stream: str, shares: Floats, spacings: Floats) -> Floats:
            def normal(name: str) -> Floats:
                keys = sampler.keys(stream, name)[cells[1]]
                return noise.normal(keys, sampler.track.first + cells[0], shares, spacings, count)

            if stream == "restlessness":
                return normal(next(iter(mix)))
            drawn = np.sum([np.float32(weight) * normal(name) for name, weight in mix.items()], axis=0)
            return drawn if sampler.track.variable.kind == "direction" else _across_stations(sampler, cells, drawn)

        return source

    return sources


def _across_stations(sampler: Sampler, cells: Cells, drawn: Floats) -> Floats:
    """Give the stations that are out at an instant the correlation that they have when all the others are known."""
    field = anomalies(sampler.track)
    products = _unit(field.T @ field + TINY * np.eye(field.shape[1]))
    # With more stations than instants the ridge must do more.
    precision = np.linalg.inv(products + RIDGE * (1 + 10 * len(products) / len(field)) * np.eye(len(products)))
    order = np.lexsort((cells[1], cells[0]))
    before, root = cells[1][:0], np.eye(0)
    for low, high in pairwise(run_bounds(cells[0][order])):
        if high - low > 1:
            together = order[low:high]
            if not np.array_equal(out := cells[1][together], before):
                # The symmetric root changes least when a station drops out or comes back.
                strengths, modes = np.linalg.eigh(_unit(np.linalg.inv(precision[np.ix_(out, out)])))
                before, root = out, (modes * np.sqrt(strengths.clip(0))) @ modes.T
            drawn[:, together] = drawn[:, together] @ root
    return drawn


def _unit(covariance: Floats) -> Floats:
    scale = np.sqrt(np.diag(covariance))
    return covariance / np.outer(scale, scale)
