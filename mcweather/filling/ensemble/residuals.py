"""How a station departs from what its neighbours say of it. An estimate's error behaves much alike."""

import numpy as np
from scipy.optimize import nnls

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.filling.ensemble import noise
from mcweather.filling.ensemble.tracks import Track
from mcweather.methods.base import TINY, TINY_VARIANCE

NEIGHBOURS, HARMONICS = 8, 3
# As a share of each predictor's sum of squares.
RIDGE = 0.003
# A regression needs this many observations for each of its terms.
LEAST_PER_TERM = 3
# A station is no neighbour if it lacks this share of the other's observations.
MOSTLY = 0.5
LAGS, LONGEST_LAG_DAYS = 12, 4
# Prior pseudo-counts: days of the network's variogram against a station's, and pairs against the network's.
PSEUDO_DAYS, PSEUDO_PAIRS = 3, 10
# The memory of errors where there is nothing to measure it on.
PRIOR_HOURS = 4


def anomalies(track: Track) -> Floats:
    """Each station's values less their mean. Where it has none, the others' mean stands in."""
    values, known = track.values, np.isfinite(track.values)
    centred = np.where(known, values - np.nansum(values, 0) / np.maximum(known.sum(0), 1), 0)
    return np.where(known, centred, (centred.sum(1) / np.maximum(known.sum(1), 1))[:, None])


def residuals(track: Track) -> Floats:
    """Observations and estimates less a regression on the most alike stations and the time of day.

    NaN at a station with too few observations. A direction is taken from the others' mean direction.
    """
    if track.variable.kind == "direction":
        arrows = np.nan_to_num(np.exp(1j * np.radians(track.values)))
        others = arrows.sum(1, keepdims=True) - arrows if arrows.shape[1] > 1 else arrows.sum()
        return np.where(np.isnan(track.values), np.nan, np.angle(arrows * np.conj(others), deg=True))
    field, found = anomalies(track), np.full(track.values.shape, np.nan)
    cycle = _daily_cycle(track)
    products = field.T @ field
    likeness = products / np.sqrt(np.outer(*[np.diag(products) + TINY] * 2))
    # A neighbour's estimates were made from this very station, and would foretell it too well.
    seen_by = track.observed.astype(np.float32)
    likeness -= (seen_by.T @ (1 - seen_by)) > MOSTLY * seen_by.sum(0)[:, None]
    np.fill_diagonal(likeness, -np.inf)
    alike = np.argsort(-likeness, axis=1, kind="stable")[:, : min(NEIGHBOURS, len(likeness) - 1)]
    by_station, counts = np.ascontiguousarray(field.T), track.observed.sum(0)
    for station in np.flatnonzero(counts >= LEAST_PER_TERM * (len(cycle) + alike.shape[1])):
        others = alike[station][likeness[station, alike[station]] > 0]
        terms, seen = np.vstack([cycle, by_station[others]]), track.observed[:, station]
        gram = (weighted := terms * seen) @ terms.T
        fit = np.linalg.solve(gram + np.diag(RIDGE * np.diag(gram) + TINY), weighted @ by_station[station])
        # What the fit has absorbed of the noise is given back.
        found[:, station] = (by_station[station] - fit @ terms) / np.sqrt(1 - len(terms) / counts[station])
    return np.where(np.isnan(track.values), np.nan, found)


def variograms(values: Floats, where: Mask, lags: Ints) -> tuple[Floats, Floats]:
    """(lags + 1, stations): Σ ½ (r_{t+h} − r_t)² over the pairs of cells `where`, and their number. Last is Σ r²."""
    seen = where & np.isfinite(values)
    known = np.where(seen, values, 0).astype(np.float32)
    squares, pairs = np.zeros((2, len(lags) + 1, values.shape[1]))
    for at, lag in enumerate(lags):
        both = seen[lag:] & seen[:-lag]
        change = (known[lag:] - known[:-lag]) * both
        squares[at], pairs[at] = np.einsum("ts,ts->s", change, change) / 2, both.sum(0)
    squares[-1], pairs[-1] = np.einsum("ts,ts->s", known, known), seen.sum(0)
    return squares, pairs


def lags_of(track: Track) -> Ints:
    longest = max(min(LONGEST_LAG_DAYS * max(track.steps_per_day, 4), len(track.values) // 3), 1)
    return np.unique(np.geomspace(1, longest, LAGS).round().astype(int))


def station_variograms(track: Track, standardised: Floats, lags: Ints) -> tuple[Floats, Floats, Floats]:
    """At the observations: each station's variogram drawn towards the network's, the network's, and its pairs."""
    squares, pairs = variograms(standardised, track.observed, lags)
    prior = np.r_[-np.expm1(-lags / max(PRIOR_HOURS * track.steps_per_day / 24, 1)), 1]
    total = pairs.sum(1) + PSEUDO_PAIRS
    pooled = (squares.sum(1) + PSEUDO_PAIRS * prior) / total
    pseudo_count = PSEUDO_DAYS * max(track.steps_per_day, 24)
    return (squares + pseudo_count * pooled[:, None]) / (pairs + pseudo_count), pooled, total


def scale_shares(variogram: Floats, pairs: Floats, lags: Ints, spacings: Floats) -> Floats:
    """The share of the variance at each scale: the a_k ≥ 0 with γ(h) = Σ a_k (1 − ρ_k(h)), in relative error."""
    design = np.vstack([1 - noise.correlation(lags, spacings), np.ones(len(spacings))])
    # Short lags have the most independent pairs.
    trust = np.sqrt(pairs / np.r_[lags, lags[-1]])
    scaled = design * (trust / np.maximum(variogram / (variogram.max() + TINY_VARIANCE), TINY))[:, None]
    weights = nnls(scaled, trust, maxiter=100 * len(spacings))[0] + TINY_VARIANCE
    return weights / weights.sum()


def _daily_cycle(track: Track) -> Floats:
    """(terms, T): a constant, and the harmonics of the day that the step resolves."""
    angle = 2 * np.pi * ((track.first + np.arange(len(track.values))) % track.steps_per_day) / track.steps_per_day
    orders = range(1, min(HARMONICS, (track.steps_per_day - 1) // 2) + 1)
    return np.array([np.ones(len(angle)), *(wave(order * angle) for order in orders for wave in (np.sin, np.cos))])
