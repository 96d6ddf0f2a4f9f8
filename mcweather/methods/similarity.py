"""Place a station that has no coordinates by what it measures."""

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.core.sites import Sites


def place_by_resemblance(sites: Sites, values: Floats) -> Sites:
    """Give each station without coordinates those of the station whose series differs least from its own.

    A constant offset is no difference. Stations that share too few instants with any other stay unplaced.
    """
    lost, known = np.flatnonzero(~sites.located), np.flatnonzero(sites.located)
    if not len(lost) or not len(known):
        return sites
    seen = np.isfinite(values).astype(float)
    centred = np.where(seen, values - np.nansum(values, 0, dtype=float) / np.maximum(seen.sum(0), 1), 0)
    a, b, seen_a, seen_b = centred[:, lost].T, centred[:, known], seen[:, lost].T, seen[:, known]
    shared = seen_a @ seen_b
    count = np.maximum(shared, 1)
    variance = (a**2 @ seen_b + seen_a @ b**2 - 2 * a @ b) / count - ((a @ seen_b - seen_a @ b) / count) ** 2
    variance[shared < np.maximum(shared.max(1, keepdims=True) / 4, 3)] = np.inf
    found = np.isfinite(variance.min(1))
    twin = known[variance.argmin(1)[found]]
    lat, lon = sites.lat.copy(), sites.lon.copy()
    lat[lost[found]], lon[lost[found]] = lat[twin], lon[twin]
    return Sites(lat, lon, sites.altitude)


def distances(sites: Sites) -> Floats:
    """Kilometres between all pairs. A station that could not be placed counts as the farthest."""
    km = sites.distances()
    return np.nan_to_num(km, nan=float(np.nanmax(km, initial=1)))
