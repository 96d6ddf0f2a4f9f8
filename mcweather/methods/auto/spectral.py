"""Graphs learned from history: a Gaussian field whose covariance between stations depends on the time scale.

After a cosine transform along time, coefficient f of the matrix has the covariance s(f) Σ_b, where b is the band
that holds f. The spectrum s is the temporal graph, and each Σ_b⁻¹ the spatial graph at one time scale. A gap's
estimate is its conditional mean. Matrices are (T, C), with a column for each variable at each site. They are
kept in Fortran order, in which the transform takes half the time.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.parallel import cores
from mcweather.methods.auto.prior import Kernel, Prior, likeliest
from mcweather.methods.base import TINY, TINY_SINGLE
from mcweather.methods.covariates import distrust

# The bands widen geometrically from the slowest, which has enough coefficients for a covariance.
BANDS, SLOWEST_BAND = 10, 24
# A band borrows samples from others this many bands away, and less from those that have more of them.
BAND_SHARING, BAND_BALANCE = 2.0, 1.5
# The spectrum is smoothed in geometric bins, from a first of this many coefficients.
SPECTRUM_BINS, FIRST_BIN = 24, 3
# Floors for the spectrum where all stations move as one: a share of their power, and an absolute one.
COMMON_POWER_SHARE, LEAST_POWER = 1e-4, 1e-8
# The harmonics of the mean daily cycle, and the prior pseudo-count, in days, for there being none.
HARMONICS, CYCLE_PSEUDO_DAYS = 6, 12
# Conjugate-gradient steps after each fit of the covariances; only the last solution needs to be close.
ITERATIONS, TOLERANCE = (6, 6, 12), 1e-3
# The frequencies at which the preconditioner is matched to the precision.
PROBES = 60
NEGLIGIBLE_NOISE = 0.05


@dataclass(frozen=True)
class Precision:
    """Q = Dᵀ blockdiag_f(Σ_b⁻¹ / s(f)) D, where D is the orthonormal cosine transform along time."""

    bounds: Ints  # each band's first coefficient, and the end
    spectrum: Floats  # s (T,)
    precisions: list[Floats]  # each Σ_b⁻¹ (C, C)

    def by_band(self, values: Floats, matrices: list[Floats], weight: Floats | float) -> Floats:
        """Dᵀ (weight · (D values) M_b), with the matrix M_b for each band."""
        coefficients = _cosine_transform(values)
        product = np.empty_like(coefficients)
        for (first, stop), matrix in zip(pairwise(self.bounds), matrices, strict=True):
            np.matmul(coefficients[first:stop], matrix, out=product[first:stop])
        product *= weight
        return fft.idct(product.T, norm="ortho", overwrite_x=True, workers=cores()).T

    def apply(self, values: Floats) -> Floats:
        """Q times `values`."""
        return self.by_band(values, self.precisions, 1 / self.spectrum[:, None])

    def loo_residuals(self, values: Floats) -> Floats:
        """Each column minus what the others predict for it: (x Σ_b⁻¹)_c / (Σ_b⁻¹)_cc in each band."""
        return self.by_band(values, [precision / np.diag(precision) for precision in self.precisions], 1.0)

    def as_chains(self) -> tuple[Floats, Floats]:
        """For each column, the a and b of a · I + b · Laplacian that best mimic its own block of the precision.

        They minimise the relative error of a + b (2 − 2 cos(πf/T)) against (Σ_b⁻¹)_cc / s(f).
        """
        steps = len(self.spectrum)
        probe = np.unique(np.geomspace(2, steps - 1, PROBES).astype(int))
        diagonals = np.array([np.diag(precision) for precision in self.precisions], float)
        own = diagonals[np.searchsorted(self.bounds, probe, "right") - 1] / self.spectrum[probe, None]
        terms = np.stack([1 / own.T, (2 - 2 * np.cos(np.pi * probe / steps)) / own.T], axis=2)
        level, link = np.linalg.pinv(terms).sum(2).T
        return np.maximum(level, np.sqrt(own.min(0) * own[: len(own) // 2].mean(0))), link.clip(0)


def complete(
    start: Floats, missing: Mask, days: Floats, site: Ints, variable: Ints, kernels: list[Kernel], prior_weight: float
) -> tuple[Floats, Floats]:
    """The matrix with its `missing` entries refined from `start`, and each entry's leave-one-out residual.

    Column c holds variable `variable[c]` at site `site[c]`; variable 0 comes first, at every site. Each round
    takes out the daily cycle, fits Q to the matrix as it stands, and moves the gaps towards their conditional mean.
    """
    # Mirrored at its start to a length that transforms fast.
    padding = fft.next_fast_len(len(start), real=True) - len(start)
    rows = np.abs(np.arange(-padding, len(start)))
    offset = start.mean(0)
    values, missing = (start[rows] - offset).astype(np.float32, order="F"), np.asfortranarray(missing[rows])
    cycle, fit_cycle = _daily_cycle(days[rows])
    bounds = np.unique(np.r_[0, np.geomspace(min(SLOWEST_BAND, len(rows)), len(rows), BANDS).round().astype(int)])
    stations, noise = int(site.max()) + 1, distrust(missing)
    priors: list[Prior] = []
    for iterations in ITERATIONS:
        anomalies = values - ((fit_cycle @ values).T @ cycle.T).T
        spectrum, samples, counts = _band_covariances(anomalies, bounds, stations)
        priors = priors or [Prior(likeliest(kernels, one[:stations, :stations]), site, variable) for one in samples]
        precisions = [
            _precision(sample, count, prior, prior_weight * len(site), noise)
            for sample, count, prior in zip(samples, counts, priors, strict=True)
        ]
        learned = Precision(bounds, spectrum, precisions)
        change = _towards_conditional_mean(learned, anomalies, missing, iterations)
        values += change
    return values[padding:] + offset, learned.loo_residuals(anomalies + change)[padding:].astype(float)


def _cosine_transform(values: Floats) -> Floats:
    return fft.dct(values.T, norm="ortho", workers=cores()).T


def _daily_cycle(days: Floats) -> tuple[Floats, Floats]:
    """Harmonics of the day H (T, 1 + 2 · HARMONICS), and the ridge regression onto them, (HᵀH + ridge)⁻¹Hᵀ."""
    phase = 2 * np.pi * days[:, None] * np.arange(1, HARMONICS + 1)
    basis = np.column_stack([np.ones(len(days)), np.sin(phase), np.cos(phase)])
    ridge = np.diag([0] + [len(days) / 2 * CYCLE_PSEUDO_DAYS / np.ptp(days)] * 2 * HARMONICS)
    return basis.astype(np.float32), np.linalg.solve(basis.T @ basis + ridge, basis.T).astype(np.float32)


def _band_covariances(anomalies: Floats, bounds: Ints, stations: int) -> tuple[Floats, Floats, Floats]:
    """The spectrum s (T,), each band's sample covariance S_b (bands, C, C), and its number of samples n_b (bands,).

    s(f) is the variance of the coefficients x_f across the stations, smoothed on logarithmic axes. With m_a
    coefficients in band a,

        S_b = Σ_a w_ba Σ_{f in a} x_f x_fᵀ / s(f) / n_b,   n_b = Σ_a w_ba m_a
        w_ba = exp(−½ ((b − a) / BAND_SHARING)²) · min(1, m_b / m_a)^BAND_BALANCE
    """
    coefficients = _cosine_transform(anomalies)
    own = coefficients[:, :stations]
    power = own.var(1) + COMMON_POWER_SHARE * (own**2).mean(1) + LEAST_POWER
    bins = np.unique(np.r_[0, np.geomspace(FIRST_BIN, len(power), SPECTRUM_BINS).round().astype(int)])
    levels = np.add.reduceat(power, bins[:-1]) / np.diff(bins)
    frequency, centres = np.arange(len(power)) + 0.5, (bins[1:] + bins[:-1]) / 2
    spectrum = np.exp(np.interp(np.log(frequency), np.log(centres), np.log(levels))).astype(np.float32)
    coefficients /= np.sqrt(spectrum)[:, None]
    sums = np.array([band.T @ band for band in np.split(coefficients, bounds[1:-1])], float)
    sizes, band = np.diff(bounds), np.arange(len(bounds) - 1)
    sharing = np.exp(-0.5 * (np.subtract.outer(band, band) / BAND_SHARING) ** 2)
    sharing *= np.minimum(1, sizes[:, None] / sizes) ** BAND_BALANCE
    counts = sharing @ sizes
    return spectrum, np.tensordot(sharing / counts[:, None], sums, 1), counts


def _precision(sample: Floats, count: float, prior: Prior, pseudo_count: float, noise: Floats) -> Floats:
    """Σ_b⁻¹ (C, C), for Σ_b = (n_b S_b + ν Π) / (n_b + ν), with the prior Π and its pseudo-count ν.

    Each column then gets more variance of its own: `noise` (C,) times the sample's part of what it has, 1 / (Σ_b⁻¹)_cc.
    """
    covariance = (count * sample + pseudo_count * prior.scaled_to(sample)) / (count + pseudo_count)
    covariance[np.diag_indices_from(covariance)] += TINY_SINGLE * np.diag(covariance).mean() + TINY
    if noise.max() > NEGLIGIBLE_NOISE:
        own = 1 / (_inverse_root(covariance) ** 2).sum(0)
        covariance[np.diag_indices_from(covariance)] += noise * own * count / (count + pseudo_count)
    root = _inverse_root(covariance)
    return root.T @ root


def _inverse_root(covariance: Floats) -> Floats:
    return lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0].astype(np.float32)


def _towards_conditional_mean(learned: Precision, anomalies: Floats, missing: Mask, iterations: int) -> Floats:
    """The change δ (T, C) to the missing entries m, which solves Q_mm δ_m = −(Q anomalies)_m.

    By conjugate gradients, preconditioned with a chain along each gap.
    """
    change = np.zeros(anomalies.shape, anomalies.dtype, order="F")
    column, row = np.divmod(cells := np.flatnonzero(missing.T), len(missing))
    if not len(row):
        return change
    level, link = learned.as_chains()
    joined = np.r_[(np.diff(row) == 1) & (np.diff(column) == 0), False]
    # One spare element, as LAPACK's wrapper refuses a system of size one.
    chains = lapack.dpttrf(np.r_[(level + 2 * link)[column], 1], -link[column] * joined)[:2]

    def system(x: Floats) -> Floats:
        change.T.put(cells, x)
        return learned.apply(change).T.take(cells).astype(float)

    def precondition(x: Floats) -> Floats:
        return lapack.dpttrs(*chains, np.r_[x, 0])[0][:-1]

    operator, preconditioner = (LinearOperator((len(row), len(row)), f, dtype=float) for f in (system, precondition))
    target = -learned.apply(anomalies)[row, column].astype(float)
    change[row, column] = cg(operator, target, rtol=TOLERANCE, maxiter=iterations, M=preconditioner)[0]
    return change
