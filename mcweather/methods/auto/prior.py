"""What the stations' positions alone say about the covariance between them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.sites import Sites

# In units of the usual distance to a station's nearest neighbour.
REACHES = (1, 4, 16)
# How much a usual difference in altitude adds to the distance, and the weight of altitude on its own.
RELIEFS = ((0, 0), (1, 0), (4, 0), (1, 0.5), (4, 0.5))
NUGGETS = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])


@dataclass(frozen=True)
class Kernel:
    """A correlation between stations, with its spectrum once the network mean is taken out."""

    matrix: Floats
    strengths: Floats
    modes: Floats


def kernels(sites: Sites, unplaced: Mask) -> list[Kernel]:
    """Candidate kernels of distance and altitude. The `unplaced` stand a usual distance from their given position."""
    points = np.nan_to_num(sites.positions)
    km = cdist(points, points)
    others = 1 - np.eye(len(sites))
    usual = max(float(np.median(np.where(km > 0, km, km.max()).min(1))), 1e-3)
    distance = np.sqrt((km / usual) ** 2 + np.add.outer(unplaced * 1.0, unplaced) * others)
    known = sites.altitude[np.isfinite(sites.altitude)]
    altitude = np.nan_to_num(sites.altitude, nan=float(np.median(known)) if len(known) else 0)
    rise = np.abs(np.subtract.outer(altitude, altitude))
    rise /= rise.mean() + 1e-9
    found = []
    for reach in REACHES:
        for steepness, layering in RELIEFS if rise.any() else RELIEFS[:1]:
            matrix = np.exp(-np.hypot(distance, steepness * rise) / reach)
            matrix += layering * matrix.mean() * np.exp(-rise / 2)
            strengths, modes = np.linalg.eigh(matrix - matrix.mean(0) - matrix.mean(1)[:, None] + matrix.mean())
            found.append(Kernel(matrix, strengths[1:].clip(0), modes[:, 1:]))
    return found


def likeliest(candidates: list[Kernel], covariance: Floats) -> Floats:
    """The kernel and nugget under which the stations' differences are most likely."""
    if len(covariance) < 3:
        return np.eye(len(covariance))
    costs = []
    for kernel in candidates:
        power = ((covariance @ kernel.modes) * kernel.modes).sum(0)
        expected = kernel.strengths + NUGGETS[:, None]
        costs.append(np.log((power / expected).mean(1).clip(1e-30)) + np.log(expected).mean(1))
    best, nugget = np.unravel_index(np.argmin(costs), (len(candidates), len(NUGGETS)))
    return candidates[best].matrix + NUGGETS[nugget] * np.eye(len(covariance))


class Prior:
    """A kernel over the columns of a joint matrix, each column being one variable at one site."""

    def __init__(self, kernel: Floats, site: Ints, variable: Ints) -> None:
        self.kernel, self.variable = kernel[np.ix_(site, site)], variable
        self.members = np.eye(variable.max() + 1)[variable]
        self.same_site = site[:, None] == site
        # The large constant leaves each variable's network mean free.
        self.precision = np.linalg.inv((self.kernel + 1e3) * (variable[:, None] == variable))

    def scaled_to(self, covariance: Floats) -> Floats:
        """The kernel with the sample's sizes: of each station's own noise, of the network means, and of the link
        between two instruments on one mast."""
        members, between = self.members, np.ix_(self.variable, self.variable)
        means = members / members.sum(0)
        surprises = self.precision @ covariance @ self.precision
        size = np.sqrt(np.diag(surprises).clip(1e-30))
        noise = size**2 / np.diag(self.precision)
        scale = (noise * (means.T @ noise)[self.variable]) ** 0.25
        links = members.T @ (surprises / np.outer(size, size) * self.same_site) @ members
        links /= np.outer(*[np.sqrt(members.sum(0))] * 2)
        return self.kernel * links[between] * np.outer(scale, scale) + (means.T @ covariance @ means)[between]
