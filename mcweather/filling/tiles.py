"""Cut a large network into overlapping tiles, so that no step is quadratic in its stations."""

from collections.abc import Iterable
from math import ceil

import numpy as np
from scipy.spatial import KDTree

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.sites import Sites
from mcweather.methods.similarity import place_by_resemblance

# The rest of a tile is its rim: stations that inform it, and are filled by another.
CORE_SHARE = 0.75
# Weather differs as much over a kilometre of height as over this many along the ground.
KM_PER_KM_OF_HEIGHT = 50


def places(sites: Sites, matrices: Iterable[Floats]) -> Floats:
    """A point for every station, near those with similar weather."""
    for values in () if sites.located.all() else matrices:
        if (sites := place_by_resemblance(sites, values)).located.all():
            break
    points = np.column_stack([sites.positions, sites.altitude * KM_PER_KM_OF_HEIGHT / 1000])
    known = np.isfinite(points)
    return np.where(known, points, np.nansum(points, 0) / np.maximum(known.sum(0), 1))


def cores(points: Floats, size: int) -> list[Ints]:
    """Compact groups of similar size that cover every station once; a single one if `size` holds them all."""
    everyone = np.arange(len(points))
    return [everyone] if len(points) <= size else _split(points, everyone, ceil(len(points) / (CORE_SHARE * size)))


def _split(points: Floats, members: Ints, parts: int) -> list[Ints]:
    if parts == 1:
        return [np.sort(members)]
    centred = points[members] - points[members].mean(0)
    longest_axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    ordered = members[np.argsort(centred @ longest_axis, kind="stable")]
    cut = len(members) * (parts // 2) // parts
    return _split(points, ordered[:cut], parts // 2) + _split(points, ordered[cut:], parts - parts // 2)


def tile_of(points: Floats, core: Ints, useful: Mask, size: int) -> Ints:
    """The rim is in proportion to the core, so that a station costs the same in any number of tiles."""
    return with_rim(points, core, useful, min(size, ceil(len(core) / CORE_SHARE)))


def with_rim(points: Floats, core: Ints, useful: Mask, size: int) -> Ints:
    """The core, and the `useful` stations nearest to it, up to `size` in all."""
    others = np.setdiff1d(np.flatnonzero(useful), core)
    distance, _ = KDTree(points[core]).query(points[others])
    room = max(size - useful[core].sum(), 0)
    return np.union1d(core, others[np.argsort(distance, kind="stable")[:room]])
