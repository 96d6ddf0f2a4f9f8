"""A network's variable as a table with a row for each instant and station, which one autoencoder learns for all."""

import numpy as np

from mcweather.core.arrays import Floats, Mask
from mcweather.core.runs import steps_to_observations
from mcweather.methods.autoencoder.completion import complete
from mcweather.methods.autoencoder.options import Options
from mcweather.methods.autoencoder.peers import Cells, Peers, find_peers, ratio
from mcweather.methods.base import Problem
from mcweather.variables import VARIABLES

MAX_EXAMPLES = 30_000
# The ground and the air remember the last hours' weather.
RECENT_MINUTES = (30, 60, 120, 180, 270, 360)
# Rows this close in time are too alike to check each other.
GROUP_HOURS = 6

Column = tuple[Floats, int]  # the cells, and the number of categories or 0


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

    peers = find_peers(problem)
    base: Floats
    if problem.variable.kind == "categorical":
        levels = int(np.nanmax(problem.values)) + 1
        base, columns = np.zeros(len(truth)), _category_columns(problem, peers, cells, like, levels)
    else:
        levels = 0
        base, columns = _number_columns(problem, peers, cells, truth)
    columns = [(truth - base, levels), *columns, *_covariate_columns(problem, peers, cells, like)]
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


def _number_columns(problem: Problem, peers: Peers, cells: Cells, truth: Floats) -> tuple[Floats, list[Column]]:
    """Each station's regression on its peers' mean, from which the network learns the departure; and their readings."""
    station = cells[1]
    readings = peers.read(problem.values, cells) + peers.offset[station]
    mean = peers.mean(readings, cells)
    normal = np.nanmean(problem.values, 0)[station]
    anomaly = np.nan_to_num(mean - normal)
    above = np.bincount(station, np.nan_to_num(anomaly * (truth - normal)))
    below = np.bincount(station, anomaly**2 * np.isfinite(truth))
    slope = np.clip(np.nan_to_num(ratio(above.astype(float), below.astype(float)), nan=1), 0, 1)
    base = normal + slope[station] * anomaly
    hour_before = (np.maximum(cells[0] - max(round(60 / problem.step_minutes), 1), 0), station)
    earlier = peers.mean(peers.read(problem.values, hour_before) + peers.offset[station], cells)
    return base, [(column, 0) for column in (mean, mean - earlier, *(readings.T - mean))]


def _category_columns(problem: Problem, peers: Peers, cells: Cells, like: Cells, levels: int) -> list[Column]:
    """The peers' vote, and the station's reports on either side of the gap with their distances."""
    vote, share = peers.vote(problem.values, cells)
    columns = [(vote, levels), (share, 0)]
    instant, station = cells
    last = len(problem.values) - 1
    for sign, steps in zip((-1, 1), steps_to_observations(problem.observed), strict=True):
        start = (instant + sign * steps[like]).clip(0, last).astype(int)
        distance = steps[like] + steps[start, station]
        edge = instant + sign * distance
        found = (edge >= 0) & (edge <= last) & (distance > 0)
        report = problem.values[edge.clip(0, last).astype(int), station]
        columns += [(np.where(found, report, np.nan), levels), (np.log(np.where(found, distance, np.nan)), 0)]
    return columns


def _covariate_columns(problem: Problem, peers: Peers, cells: Cells, like: Cells) -> list[Column]:
    """Of each other variable: the station's value or else its peers', their difference, and its recent change."""
    instant, station = cells
    lags = np.ceil(np.array(RECENT_MINUTES) / problem.step_minutes).astype(int)
    columns = []
    for values in _covariates(problem):
        own = np.where(np.isfinite(values[like]), values[cells], np.nan)
        around = peers.mean(peers.read(values, cells), cells)
        past = values[np.maximum(instant[:, None] - lags, 0), station[:, None]]
        recent = ratio(np.nansum(past, 1), np.isfinite(past).sum(1))
        columns += [np.where(np.isnan(own), around, own), own - around, own - recent]
    return [(column, 0) for column in columns]


def _covariates(problem: Problem) -> list[Floats]:
    """In the order of their names, with a direction as its two components."""
    matrices: list[Floats] = []
    for name, values in sorted(problem.covariates.items()):
        circular = name in VARIABLES and VARIABLES[name].kind == "direction"
        matrices += [np.sin(np.radians(values)), np.cos(np.radians(values))] if circular else [values]
    return matrices


def _place_and_time_columns(problem: Problem, cells: Cells) -> list[Column]:
    instant, station = cells
    day_share = (problem.times - problem.times.astype("datetime64[D]")) / np.timedelta64(1, "D")
    angle = 2 * np.pi * day_share[instant]
    return [(station.astype(float), len(problem.sites)), (np.sin(angle), 0), (np.cos(angle), 0)]
