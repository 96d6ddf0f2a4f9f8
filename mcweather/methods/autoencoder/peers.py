"""What a station's own nearest reports, and the stations that track it best, say about a cell."""

from dataclasses import dataclass

import numpy as np

from mcweather.core.arrays import Floats, Ints
from mcweather.core.runs import steps_to_observations
from mcweather.methods.base import Problem

PEERS = 8
MAX_INSTANTS = 2000

Cells = tuple[Ints, ...]  # instants and stations, as `np.nonzero` gives them


@dataclass(frozen=True)
class Peers:
    """A row for each station: the others that differ least from it, their weights, and how much higher it reads."""

    index: Ints
    weight: Floats
    offset: Floats

    def read(self, values: Floats, cells: Cells) -> Floats:
        """A column for each peer of the cell's station."""
        instant, station = cells
        return np.where(self.weight[station] > 0, values[instant[:, None], self.index[station]], np.nan)

    def mean(self, readings: Floats, cells: Cells) -> Floats:
        """The weighted mean of those that report; NaN if none does."""
        weight = self.weight[cells[1]] * np.isfinite(readings)
        return ratio(np.nansum(weight * readings, 1), weight.sum(1))

    def vote(self, values: Floats, cells: Cells) -> tuple[Floats, Floats]:
        """The category with the most weight behind it, and its share; NaN if no peer reports."""
        reports = self.read(values, cells)
        weight = self.weight[cells[1]] * np.isfinite(reports)
        support = ((reports[:, :, None] == reports[:, None, :]) * weight[:, None, :]).sum(2)
        return reports[np.arange(len(reports)), support.argmax(1)], ratio(support.max(1), weight.sum(1))


def find_peers(problem: Problem, *, within_km: float = np.inf) -> Peers:
    """Chosen from the record, so that a station needs no coordinates."""
    values = problem.values[problem.observed.any(1)].astype(float)
    values = values[:: len(values) // MAX_INSTANTS + 1]
    seen = np.isfinite(values).astype(float)
    together = seen.T @ seen
    offset = np.zeros_like(together)
    # Each pair starts with one full disagreement, so that a short overlap earns little weight.
    if problem.variable.kind == "categorical":
        reports = (1.0 * (values == category) for category in np.unique(values[seen > 0]))
        disagreement = 1 + together - sum(report.T @ report for report in reports)
    else:
        spread = np.nanstd(values) or 1
        scaled = np.nan_to_num(values - np.nanmean(values)) / spread
        sums, squares = scaled.T @ seen, (scaled**2).T @ seen
        difference = (sums - sums.T) / np.maximum(together, 1)
        disagreement = 1 + squares + squares.T - 2 * scaled.T @ scaled - together * difference**2
        offset = difference * spread
    weight = np.where(problem.sites.distances() > within_km, 0, ((together + 1) / disagreement) ** 2)
    np.fill_diagonal(weight, 0)
    index = np.argsort(-weight, axis=1, kind="stable")[:, :PEERS]
    return Peers(index, np.take_along_axis(weight, index, 1), np.take_along_axis(offset, index, 1))


def nearest_report(values: Floats) -> Floats:
    """For every cell, its station's nearest report in time; the earlier of two."""
    back, ahead = steps_to_observations(np.isfinite(values))
    instant = np.arange(len(values))[:, None] + np.where(back <= ahead, -back, ahead)
    return np.take_along_axis(values, instant.clip(0, len(values) - 1).astype(int), 0)


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where `below` is 0."""
    return above / np.where(below > 0, below, np.nan)
