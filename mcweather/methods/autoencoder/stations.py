"""A network's variable as a table with a row for each instant and station, which one autoencoder learns for all."""

import numpy as np

from mcweather.core.arrays import Floats, Mask
from mcweather.methods.autoencoder.completion import complete
from mcweather.methods.autoencoder.options import Options
from mcweather.methods.base import Indices, Problem
from mcweather.methods.bridge import gap_edges
from mcweather.methods.covariates import encode
from mcweather.methods.similarity import Similar, ratio, similar_stations

MAX_EXAMPLES = 30_000
# The ground and the air remember the last hours' weather.
RECENT_MINUTES = (30, 60, 120, 180, 270, 360)
# Rows this close in time are too alike to check each other.
GROUP_HOURS = 6

Feature = tuple[Floats, int]  # the cells, and the number of categories or 0


def own_covariates(problem: Problem) -> Mask:
    """Where another of the station's instruments reports."""
    return np.any([np.zeros_like(problem.wanted), *map(np.isfinite, problem.covariates.values())], axis=0)


def informed(problem: Problem) -> Mask:
    """Where something was measured at the same instant: by another station, or by another instrument."""
    return (problem.observed.sum(1, keepdims=True) > problem.observed) | own_covariates(problem)


def estimate_cells(problem: Problem, asked: Mask, options: Options) -> Floats:
    """Estimates where `asked`, none of which reads its own cell; NaN elsewhere."""
    values = np.full(asked.shape, np.nan)
    if not asked.any():
        return values
    rng = np.random.default_rng(options.seed)
    examples, queries = rng.permutation(np.flatnonzero(problem.observed))[:MAX_EXAMPLES], np.flatnonzero(asked)
    cells = np.unravel_index(np.concatenate([examples, queries]), asked.shape)
    # Each example is shown only what some asked cell has, so that training meets the real outages.
    like = np.unravel_index(np.concatenate([rng.choice(queries, len(examples)), queries]), asked.shape)
    truth = np.concatenate([problem.values[cells][: len(examples)], np.full(len(queries), np.nan)])

    similar = similar_stations(problem)
    base: Floats
    if problem.variable.kind == "categorical":
        levels = int(np.nanmax(problem.values)) + 1
        base, columns = np.zeros(len(truth)), _category_columns(problem, similar, cells, like, levels)
    else:
        levels = 0
        base, columns = _number_columns(problem, similar, cells, truth)
    columns = [(truth - base, levels), *columns, *_covariate_columns(problem, similar, cells, like)]
    columns += _place_and_time_columns(problem, cells)

    filled = complete(
        np.column_stack([column for column, _ in columns]),
        np.array([count for _, count in columns]),
        options,
        columns=np.arange(len(columns)) == 0,
        groups=(cells[0] * problem.step_minutes // (60 * GROUP_HOURS)).astype(int),
    )
    values[asked] = (base + filled[:, 0])[len(examples) :]
    return values


def _number_columns(problem: Problem, similar: Similar, cells: Indices, truth: Floats) -> tuple[Floats, list[Feature]]:
    """Each station's regression on the similar ones' mean, whose residual the network learns; and their readings."""
    station = cells[1]
    readings = similar.read(problem.values, cells) + similar.offset[station]
    mean = similar.mean(readings, cells)
    normal = np.nanmean(problem.values, 0)[station]
    anomaly = np.nan_to_num(mean - normal)
    above = np.bincount(station, np.nan_to_num(anomaly * (truth - normal)))
    below = np.bincount(station, anomaly**2 * np.isfinite(truth))
    slope = np.clip(np.nan_to_num(ratio(above.astype(float), below.astype(float)), nan=1), 0, 1)
    base = normal + slope[station] * anomaly
    hour_before = (np.maximum(cells[0] - max(round(problem.steps_per_hour), 1), 0), station)
    earlier = similar.mean(similar.read(problem.values, hour_before) + similar.offset[station], cells)
    return base, [(column, 0) for column in (mean, mean - earlier, *(readings.T - mean))]


def _category_columns(problem: Problem, similar: Similar, cells: Indices, like: Indices, levels: int) -> list[Feature]:
    """The similar stations' vote, and the station's reports on either side of the gap with their distances."""
    vote, share = similar.vote(problem.values, cells)
    columns = [(vote, levels), (share, 0)]
    for report, steps in gap_edges(problem.values, cells, like):
        steps = np.where(np.isfinite(steps) & (steps > 0), steps, np.nan)
        columns += [(np.where(np.isnan(steps), np.nan, report), levels), (np.log(steps), 0)]
    return columns


def _covariate_columns(problem: Problem, similar: Similar, cells: Indices, like: Indices) -> list[Feature]:
    """Of each other variable: the station's value or else the similar ones', their difference, and its change."""
    instant, station = cells
    lags = np.ceil(np.array(RECENT_MINUTES) / problem.step_minutes).astype(int)
    columns = []
    for values in (matrix for name in sorted(problem.covariates) for matrix in encode(problem, name)):
        own = np.where(np.isfinite(values[like]), values[cells], np.nan)
        around = similar.mean(similar.read(values, cells), cells)
        past = values[np.maximum(instant[:, None] - lags, 0), station[:, None]]
        recent = ratio(np.nansum(past, 1), np.isfinite(past).sum(1))
        columns += [np.where(np.isnan(own), around, own), own - around, own - recent]
    return [(column, 0) for column in columns]


def _place_and_time_columns(problem: Problem, cells: Indices) -> list[Feature]:
    angle = 2 * np.pi * (problem.days[cells[0]] % 1)
    return [(cells[1].astype(float), len(problem.sites)), (np.sin(angle), 0), (np.cos(angle), 0)]
