"""Rain: one non-negative regression for all stations, then dry spells.

A few showers hold most of a record's variance, which leaves too little to learn each pair of stations from. The
predictors are the neighbours' rain by distance and by side, before, at and after the instant, so that showers are
followed as they travel, and the station's own rain at the gap's edges.
"""

import numpy as np
from scipy.optimize import nnls

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.runs import steps_to_observations
from mcweather.methods.auto.features import around, recent
from mcweather.methods.base import Estimate, Problem
from mcweather.methods.linear import interpolate
from mcweather.methods.similarity import distances, place_by_resemblance

# Entries this many steps from a gap's nearest edge, and those beyond, each get a regression of their own.
DEPTHS = (1, 2, 4)
EXAMPLES = 30_000
RIDGE = 0.05
# The share of dry steps that must stay dry, in weather between the record's and the gaps' own.
DRY_SHARE, PRESENT_WEATHER = 0.935, 0.9
# A station's wetness against its neighbours is believed by half after this many typical showers.
DOUBT_SHOWERS = 100

Cells = tuple[Ints, ...]


def estimate(problem: Problem) -> Estimate:
    amounts, variance = np.zeros((2, *problem.values.shape))
    if (problem.values > 0).any():
        rain = _Rain(problem)
        depth = np.searchsorted(DEPTHS, np.minimum(*rain.to_edges))
        for level in np.unique(depth[problem.wanted]):
            wanted = problem.wanted & (depth == level)
            amounts[wanted], variance[wanted] = rain.fill(wanted)
    return Estimate(amounts, np.sqrt(variance))


class _Rain:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.to_edges = problem, steps_to_observations(problem.observed)
        self.usual = np.nanmean(problem.values)
        self.shower = float(np.nansum(problem.values**2) / np.nansum(problem.values))
        self.fields = _neighbours_rain(problem, DOUBT_SHOWERS * self.shower)

    def fill(self, wanted: Mask) -> tuple[Floats, Floats]:
        """Amounts and their variance, learned on observations that are treated as if they lay in such gaps."""
        rng, cells = np.random.default_rng(0), np.nonzero(wanted)
        # Most of a record is dry everywhere and teaches little, so it is sampled thinly and weighted up.
        chance = self.problem.observed * (0.05 + (self.fields[0] + self.fields[-1] > self.usual))
        chance *= 1 + 2 * wanted.any(1, keepdims=True)
        chance = np.minimum(chance * EXAMPLES / chance.sum(), 1)
        examples = np.nonzero(rng.random(chance.shape) < chance)
        like = rng.integers(len(cells[0]), size=len(examples[0]))
        reaches = [steps[cells] for steps in self.to_edges]
        predictors, truth = (
            self._predictors(examples, [reach[like] for reach in reaches]),
            self.problem.values[examples],
        )
        worth = 1 / chance[examples]
        coefficients = _non_negative_ridge(predictors, truth, worth / (predictors.mean(1) + self.shower))
        guess, mean = predictors @ coefficients, self._predictors(cells, reaches) @ coefficients

        present = worth * wanted.sum(1)[examples[0]]
        weight = (1 - PRESENT_WEATHER) * worth / worth.sum() + PRESENT_WEATHER * present / (present.sum() + 1e-9)
        variance = (mean + 0.01 * self.usual) * (weight @ (truth - guess) ** 2) / (weight @ guess + 0.01 * self.usual)
        return _with_dry_spells(mean, guess, truth, weight), variance

    def _predictors(self, cells: Cells, reaches: list[Floats]) -> Floats:
        """`reaches` are the steps back and on within which the station's own rain counts as unknown."""
        (before, back), (after, on) = (self._edge(cells, reaches[side], side) for side in (0, 1))
        bridged = (before * on / np.sqrt(back) + after * back / np.sqrt(on)) / (back + on)
        own = [bridged, before / back**2 + after / on**2, np.sqrt(before * after / (back + on))]
        return np.column_stack([field[cells] for field in self.fields] + own)

    def _edge(self, cells: Cells, reach: Floats, side: int) -> tuple[Floats, Floats]:
        """The first observation at or beyond `reach`, and the steps to it; no rain, far away, if there is none."""
        (row, column), sign, last = cells, 2 * side - 1, len(self.problem.values) - 1
        steps = reach + self.to_edges[side][(row + sign * reach).clip(0, last).astype(int), column]
        at = row + sign * steps
        exists = (at >= 0) & (at <= last)
        return np.where(exists, self.problem.values[at.clip(0, last).astype(int), column], 0), np.where(
            exists, steps, 1e6
        )


def _with_dry_spells(mean: Floats, guess: Floats, truth: Floats, weight: Floats) -> Floats:
    """Zero below a threshold, and lifted above it by what the zeros lose, so that totals keep their size.

    An even lift is the one that adds least to the squared error.
    """
    dry = truth == 0
    threshold = truth[~dry].min(initial=1) / 4
    if dry.any():
        threshold = max(threshold, np.quantile(guess[dry], DRY_SHARE, weights=weight[dry], method="inverted_cdf"))
    wet = guess > threshold
    lift = weight @ (truth - guess * wet) / (weight @ wet) if wet.any() else 0
    return np.where(mean > threshold, mean + min(lift, threshold), 0)


def _non_negative_ridge(predictors: Floats, target: Floats, weight: Floats) -> Floats:
    weighted = predictors.T * weight
    gram = weighted @ predictors
    root = np.linalg.cholesky(gram + np.diag(RIDGE * np.diag(gram) + 1e-9))
    return nnls(root.T, np.linalg.solve(root, weighted @ target), maxiter=1000)[0]


def _neighbours_rain(problem: Problem, doubt: float) -> list[Floats]:
    """Matrices of the rain around each station, without its own. The first and last are the plainest means."""
    sites = place_by_resemblance(problem.sites, problem.values)
    km = distances(sites)
    np.fill_diagonal(km, np.inf)
    km = np.hypot(km, 0.2 * np.median(km.min(1)) + 0.05).astype(np.float32)
    seen, rain = problem.observed.astype(np.float32), np.nan_to_num(problem.values).astype(np.float32)
    half_hour = 30 / problem.step_minutes

    def mean(values: Floats, power: float, side: Floats | float = 1) -> Floats:
        total = seen @ km**-power
        return np.nan_to_num(interpolate(values @ (km**-power * side) / np.where(total > 0, total, np.nan)))

    wetness = (rain.sum(0) + np.float32(doubt)) / ((mean(rain, 2) * seen).sum(0) + np.float32(doubt))
    fields = [mean(rain, 2), mean(rain, 4), mean(rain, 1), mean(np.sqrt(rain), 2) ** 2, mean(np.sqrt(rain), 3)]
    fields.append(fields[-1] ** 2)
    east = (np.subtract.outer(sites.lon, sites.lon) + 180) % 360 - 180
    bearing = np.nan_to_num(np.arctan2(east * np.cos(np.radians(sites.lat)), np.subtract.outer(sites.lat, sites.lat)))
    sides = []
    for side in np.arange(4) * np.pi / 2:
        now = mean(rain, 2, np.cos(bearing - side, dtype=np.float32).clip(0) ** 2)
        past, future = recent(now, half_hour), recent(now[::-1], half_hour)[::-1]
        sides.append([now, np.r_[past[:1], past[:-1]].clip(0), np.r_[future[1:], future[-1:]].clip(0)])
    for side, (now, past, future) in enumerate(sides):
        # Rain on both sides, or upwind before and downwind after, says more than either alone.
        opposite = sides[side - 2]
        fields += [now, past, future]
        fields += [np.sqrt(past * opposite[2]), np.sqrt(now * sides[side - 1][0]), np.sqrt(past * fields[0])]
    fields += [np.sqrt(sides[0][0] * sides[2][0]), np.sqrt(sides[1][0] * sides[3][0]), np.minimum(fields[0], fields[1])]
    return [field.clip(0) * wetness for field in (*fields, around(fields[0], half_hour))]
