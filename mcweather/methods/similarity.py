"""How alike two stations are, judged by what they measure: by the variance of their difference."""

from dataclasses import dataclass

import numpy as np

from mcweather.core.arrays import Floats, Ints
from mcweather.core.sites import Sites
from mcweather.methods.base import Indices, Problem

SIMILAR_STATIONS = 8
# Enough instants to rank the stations by.
MAX_INSTANTS = 2000
# A station is placed by one that shares this many instants with it, and this part of the most that any shares.
LEAST_SHARED, LEAST_SHARED_PART = 3, 0.25


def differences(left: Floats, right: Floats) -> tuple[Floats, Floats, Floats]:
    """The count, mean and variance of x_i − y_j, over the instants at which both are observed.

    `left` holds the x (instants, m) and `right` the y (instants, n); each result is (m, n).
    """
    seen_x, seen_y = np.isfinite(left.T).astype(float), np.isfinite(right).astype(float)
    # Centred, so that the squares lose no digits.
    centre = np.nansum(right, dtype=float) / max(seen_y.sum(), 1)
    x, y = np.nan_to_num(left.T - centre), np.nan_to_num(right - centre)
    count = seen_x @ seen_y
    mean = (x @ seen_y - seen_x @ y) / np.maximum(count, 1)
    return count, mean, ((x**2 @ seen_y + seen_x @ y**2 - 2 * x @ y) / np.maximum(count, 1) - mean**2).clip(0)


def place_by_resemblance(sites: Sites, values: Floats) -> Sites:
    """Give each station without coordinates those of the station whose series differs least from its own.

    A constant offset is no difference. Stations that share too few instants with any other stay unplaced.
    """
    lost, known = np.flatnonzero(~sites.located), np.flatnonzero(sites.located)
    if not len(lost) or not len(known):
        return sites
    shared, _, variance = differences(values[:, lost], values[:, known])
    variance[shared < np.maximum(LEAST_SHARED_PART * shared.max(1, keepdims=True), LEAST_SHARED)] = np.inf
    found = np.isfinite(variance.min(1))
    twin = known[variance.argmin(1)[found]]
    lat, lon = sites.lat.copy(), sites.lon.copy()
    lat[lost[found]], lon[lost[found]] = lat[twin], lon[twin]
    return Sites(lat, lon, sites.altitude)


def distances(sites: Sites) -> Floats:
    """Kilometres between all pairs. A station that could not be placed counts as the farthest."""
    km = sites.distances()
    return np.nan_to_num(km, nan=float(np.nanmax(km, initial=1)))


@dataclass(frozen=True)
class Similar:
    """A row for each station: the others that differ least from it, their weights, and how much higher it reads."""

    index: Ints
    weight: Floats
    offset: Floats

    def read(self, values: Floats, cells: Indices) -> Floats:
        """A column for each station that is similar to the cell's."""
        instant, station = cells
        return np.where(self.weight[station] > 0, values[instant[:, None], self.index[station]], np.nan)

    def mean(self, readings: Floats, cells: Indices) -> Floats:
        """The weighted mean of those that report; NaN if none does."""
        weight = self.weight[cells[1]] * np.isfinite(readings)
        return ratio(np.nansum(weight * readings, 1), weight.sum(1))

    def vote(self, values: Floats, cells: Indices) -> tuple[Floats, Floats]:
        """The category with the most weight behind it, and its share; NaN if none reports."""
        reports = self.read(values, cells)
        weight = self.weight[cells[1]] * np.isfinite(reports)
        support = ((reports[:, :, None] == reports[:, None, :]) * weight[:, None, :]).sum(2)
        return reports[np.arange(len(reports)), support.argmax(1)], ratio(support.max(1), weight.sum(1))


def similar_stations(problem: Problem, *, within_km: float = np.inf) -> Similar:
    """Chosen from the record, so that a station needs no coordinates.

        weight = ((n + 1) / (d + 1))²

    Of the n instants that two stations share, d is the number at which their categories differ; for numbers it is
    n times the variance of their difference over that of the network. The ones keep a short overlap's weight low.
    """
    values = problem.values[problem.reporting].astype(float)
    values = values[:: len(values) // MAX_INSTANTS + 1]
    shared, offset, variance = differences(values, values)
    if problem.variable.kind == "categorical":
        reports = (1.0 * (values == category) for category in np.unique(values[np.isfinite(values)]))
        disagreement = shared - sum(report.T @ report for report in reports)
    else:
        disagreement = shared * variance / (np.nanvar(values) or 1)
    weight = np.where(problem.sites.distances() > within_km, 0, ((shared + 1) / (disagreement + 1)) ** 2)
    np.fill_diagonal(weight, 0)
    index = np.argsort(-weight, axis=1, kind="stable")[:, :SIMILAR_STATIONS]
    return Similar(index, np.take_along_axis(weight, index, 1), np.take_along_axis(offset, index, 1))


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where `below` is 0."""
    return above / np.where(below > 0, below, np.nan)
