"""Graphs learned from history: a Gaussian field whose covariance between stations depends on the time scale.

After a cosine transform along time, coefficient f of the matrix has the covariance s(f) Σ_b, where b is the band
that holds f. The spectrum s is the temporal graph, and each Σ_b⁻¹ the spatial graph at one time scale. A gap's
estimate is its conditional mean.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.methods.auto.prior import Kernel, Prior, likeliest

BANDS = 10
SLOWEST_BAND = 24  # coefficients
# A band borrows samples from others this many bands away, and less from those that have more of them.
BAND_SHARING, BAND_BALANCE = 2.0, 1.5
HARMONICS = 6
# The mean daily cycle is believed by half after this many days.
CYCLE_DOUBT_DAYS = 12
ITERATIONS = (6, 6, 12)


@dataclass(frozen=True)
class Field:
    """The learned precision."""

    edges: Ints
    spectrum: Floats
    precisions: list[Floats]

    def by_band(self, values: Floats, matrices: list[Floats], weight: Floats | float) -> Floats:
        coefficients = fft.dct(values, axis=0, norm="ortho")
        product = np.empty_like(coefficients)
        for (first, stop), matrix in zip(pairwise(self.edges), matrices, strict=True):
            np.matmul(coefficients[first:stop], matrix, out=product[first:stop])
        product *= weight
        return fft.idct(product, axis=0, norm="ortho", overwrite_x=True)

    def apply(self, values: Floats) -> Floats:
        return self.by_band(values, self.precisions, 1 / self.spectrum[:, None])

    def surprises(self, values: Floats) -> Floats:
        """Each column minus what the other columns predict for it."""
        return self.by_band(values, [precision / np.diag(precision) for precision in self.precisions], 1.0)

    def as_chains(self) -> tuple[Floats, Floats]:
        """For each column, the a and b of a · I + b · Laplacian that best mimic its own block of the precision."""
        steps = len(self.spectrum)
        probe = np.unique(np.geomspace(2, steps - 1, 60).astype(int))
        diagonals = np.array([np.diag(precision) for precision in self.precisions], float)
        own = diagonals[np.searchsorted(self.edges, probe, "right") - 1] / self.spectrum[probe, None]
        terms = np.stack([1 / own.T, (2 - 2 * np.cos(np.pi * probe / steps)) / own.T], axis=2)
        level, link = np.linalg.pinv(terms).sum(2).T
        return np.maximum(level, np.sqrt(own.min(0) * own[: len(own) // 2].mean(0))), link.clip(0)


def complete(
    start: Floats, missing: Mask, days: Floats, site: Ints, variable: Ints, kernels: list[Kernel], prior_weight: float
) -> tuple[Floats, Floats]:
    """The matrix with its `missing` entries refined from `start`, and each entry's surprise.

    Column c holds variable `variable[c]` at site `site[c]`; variable 0 comes first, at every site.
    """
    # Mirrored at its start to a length that transforms fast.
    padding = fft.next_fast_len(len(start), real=True) - len(start)
    rows = np.abs(np.arange(-padding, len(start)))
    offset = start.mean(0)
    values, missing = (start[rows] - offset).astype(np.float32), missing[rows]
    cycle, fit_cycle = _daily_cycle(days[rows])
    edges = np.unique(np.r_[0, np.geomspace(min(SLOWEST_BAND, len(rows)), len(rows), BANDS).round().astype(int)])
    stations = int(site.max()) + 1
    priors: list[Prior] = []
    for iterations in ITERATIONS:
        anomalies = values - cycle @ (fit_cycle @ values)
        spectrum, samples, counts = _band_covariances(anomalies, edges, stations)
        priors = priors or [Prior(likeliest(kernels, one[:stations, :stations]), site, variable) for one in samples]
        precisions = [
            _precision(sample, count, prior, prior_weight * len(site))
            for sample, count, prior in zip(samples, counts, priors, strict=True)
        ]
        field = Field(edges, spectrum, precisions)
        change = _towards_conditional_mean(field, anomalies, missing, iterations)
        values += change
    return values[padding:] + offset, field.surprises(anomalies + change)[padding:].astype(float)


def _daily_cycle(days: Floats) -> tuple[Floats, Floats]:
    """Harmonics of the day, and the ridge regression onto them."""
    phase = 2 * np.pi * days[:, None] * np.arange(1, HARMONICS + 1)
    basis = np.column_stack([np.ones(len(days)), np.sin(phase), np.cos(phase)])
    ridge = np.diag([0] + [len(days) / 2 * CYCLE_DOUBT_DAYS / np.ptp(days)] * 2 * HARMONICS)
    return basis.astype(np.float32), np.linalg.solve(basis.T @ basis + ridge, basis.T).astype(np.float32)


def _band_covariances(anomalies: Floats, edges: Ints, stations: int) -> tuple[Floats, Floats, Floats]:
    """The smooth spectrum, and each band's sample covariance after dividing by it, with its number of samples."""
    coefficients = fft.dct(anomalies, axis=0, norm="ortho")
    own = coefficients[:, :stations]
    power = own.var(1) + 1e-4 * (own**2).mean(1) + 1e-8
    bins = np.unique(np.r_[0, np.geomspace(3, len(power), 24).round().astype(int)])
    levels = np.add.reduceat(power, bins[:-1]) / np.diff(bins)
    frequency, centres = np.arange(len(power)) + 0.5, (bins[1:] + bins[:-1]) / 2
    spectrum = np.exp(np.interp(np.log(frequency), np.log(centres), np.log(levels))).astype(np.float32)
    coefficients /= np.sqrt(spectrum)[:, None]
    sums = np.array([band.T @ band for band in np.split(coefficients, edges[1:-1])], float)
    sizes, band = np.diff(edges), np.arange(len(edges) - 1)
    sharing = np.exp(-0.5 * (np.subtract.outer(band, band) / BAND_SHARING) ** 2)
    sharing *= np.minimum(1, sizes[:, None] / sizes) ** BAND_BALANCE
    counts = sharing @ sizes
    return spectrum, np.tensordot(sharing / counts[:, None], sums, 1), counts


def _precision(sample: Floats, count: float, prior: Prior, worth: float) -> Floats:
    """The inverse of the sample covariance, drawn towards the prior as if by `worth` samples."""
    covariance = (count * sample + worth * prior.scaled_to(sample)) / (count + worth)
    covariance[np.diag_indices_from(covariance)] += 1e-6 * np.diag(covariance).mean() + 1e-9
    root = lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0].astype(np.float32)
    return root.T @ root


def _towards_conditional_mean(field: Field, anomalies: Floats, missing: Mask, iterations: int) -> Floats:
    """The change to the missing entries, by conjugate gradients preconditioned with a chain along each gap."""
    change = np.zeros_like(anomalies)
    column, row = np.nonzero(missing.T)
    if not len(row):
        return change
    level, link = field.as_chains()
    joined = np.r_[(np.diff(row) == 1) & (np.diff(column) == 0), False]
    # One spare element, as LAPACK's wrapper refuses a system of size one.
    chains = lapack.dpttrf(np.r_[(level + 2 * link)[column], 1], -link[column] * joined)[:2]

    def system(x: Floats) -> Floats:
        change[row, column] = x
        return field.apply(change)[row, column].astype(float)

    def precondition(x: Floats) -> Floats:
        return lapack.dpttrs(*chains, np.r_[x, 0])[0][:-1]

    operator, preconditioner = (LinearOperator((len(row), len(row)), f, dtype=float) for f in (system, precondition))
    target = -field.apply(anomalies)[row, column].astype(float)
    change[row, column] = cg(operator, target, rtol=1e-3, maxiter=iterations, M=preconditioner)[0]
    return change
