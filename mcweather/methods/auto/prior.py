"""What the stations' positions alone say about the covariance between them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.sites import Sites
from mcweather.methods.base import SMALLEST, TINY

# In units of the usual distance to a station's nearest neighbour.
REACHES = (1, 4, 16)
# How much a usual difference in altitude adds to the distance, and the weight of altitude on its own.
RELIEFS = ((0, 0), (1, 0), (4, 0), (1, 0.5), (4, 0.5))
# A station's own noise, against the kernel's unit variance.
NUGGETS = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
# The reach of altitude on its own, in usual differences, and the least usual distance, for stations on one spot.
LAYER_REACH, LEAST_SPACING_KM = 2, 1e-3
# A variance so large that it leaves each variable's network mean free, and the fewest stations that tell kernels apart.
FREE_MEAN, LEAST_STATIONS = 1e3, 3


@dataclass(frozen=True)
class Kernel:
    """A correlation between stations (N, N), with its N − 1 eigenpairs once the network mean is taken out."""

    matrix: Floats
    eigenvalues: Floats
    eigenvectors: Floats


def kernels(sites: Sites, unplaced: Mask) -> list[Kernel]:
    """A candidate for each of REACHES and RELIEFS, from the distance d and the rise h, each in its usual size:

        K = E + layering · mean(E) · exp(−h / LAYER_REACH),   E = exp(−√(d² + (steepness · h)²) / reach)

    The `unplaced` (N,) have only a borrowed position, and stand a usual distance from it.
    """
    points = np.nan_to_num(sites.positions)
    km = cdist(points, points)
    others = 1 - np.eye(len(sites))
    usual = max(float(np.median(np.where(km > 0, km, km.max()).min(1))), LEAST_SPACING_KM)
    distance = np.sqrt((km / usual) ** 2 + np.add.outer(unplaced * 1.0, unplaced) * others)
    known = sites.altitude[np.isfinite(sites.altitude)]
    altitude = np.nan_to_num(sites.altitude, nan=float(np.median(known)) if len(known) else 0)
    rise = np.abs(np.subtract.outer(altitude, altitude))
    rise /= rise.mean() + TINY
    found = []
    for reach in REACHES:
        for steepness, layering in RELIEFS if rise.any() else RELIEFS[:1]:
            matrix = np.exp(-np.hypot(distance, steepness * rise) / reach)
            matrix += layering * matrix.mean() * np.exp(-rise / LAYER_REACH)
            values, vectors = np.linalg.eigh(matrix - matrix.mean(0) - matrix.mean(1)[:, None] + matrix.mean())
            found.append(Kernel(matrix, values[1:].clip(0), vectors[:, 1:]))
    return found


def likeliest(candidates: list[Kernel], covariance: Floats) -> Floats:
    """K + nugget · I (N, N), for the kernel and nugget under which the stations' differences are most likely.

    With K's eigenpairs (λ_k, u_k) and the sample `covariance` S, the Gaussian likelihood at its best scale is highest
    for the least

        ln mean_k (u_kᵀ S u_k / (λ_k + nugget)) + mean_k ln(λ_k + nugget)
    """
    if len(covariance) < LEAST_STATIONS:
        return np.eye(len(covariance))
    costs = []
    for kernel in candidates:
        power = ((covariance @ kernel.eigenvectors) * kernel.eigenvectors).sum(0)
        expected = kernel.eigenvalues + NUGGETS[:, None]
        costs.append(np.log((power / expected).mean(1).clip(SMALLEST)) + np.log(expected).mean(1))
    best, nugget = np.unravel_index(np.argmin(costs), (len(candidates), len(NUGGETS)))
    return candidates[best].matrix + NUGGETS[nugget] * np.eye(len(covariance))


class Prior:
    """A kernel K over the C columns of a joint matrix, each being one variable at one site, and its precision P."""

    def __init__(self, kernel: Floats, site: Ints, variable: Ints) -> None:
        self.kernel, self.variable = kernel[np.ix_(site, site)], variable
        self.members = np.eye(variable.max() + 1)[variable]
        self.same_site = site[:, None] == site
        self.precision = np.linalg.inv((self.kernel + FREE_MEAN) * (variable[:, None] == variable))

    def scaled_to(self, covariance: Floats) -> Floats:
        """The kernel (C, C) with the sizes of the sample `covariance` S. For columns c, d of the variables v, w:

            Π_cd = K_cd · link_vw · s_c s_d + M_vw,   s_c² = √(noise_c · the mean noise of v)

        PSP is the covariance of the kernel's leave-one-out residuals, each times its P_cc. From it come each column's
        noise_c = (PSP)_cc / P_cc, and link_vw, the mean correlation between two instruments on one mast. M is the
        covariance of the variables' network means.
        """
        members, between = self.members, np.ix_(self.variable, self.variable)
        means = members / members.sum(0)
        residuals = self.precision @ covariance @ self.precision
        size = np.sqrt(np.diag(residuals).clip(SMALLEST))
        noise = size**2 / np.diag(self.precision)
        scale = np.sqrt(np.sqrt(noise * (means.T @ noise)[self.variable]))
        links = members.T @ (residuals / np.outer(size, size) * self.same_site) @ members
        links /= np.outer(*[np.sqrt(members.sum(0))] * 2)
        return self.kernel * links[between] * np.outer(scale, scale) + (means.T @ covariance @ means)[between]
