"""Rain: one non-negative regression for all stations, kriging for the totals, then dry spells.

A few showers hold most of a record's variance, which leaves too little to learn each pair of stations from. The
predictors are the neighbours' rain by distance and by side, before, at and after the instant, so that showers are
followed as they travel, and the station's own rain at the gap's edges. The regression says best when it rained, and
`gauges` how much. `spells` then gathers each day's expected rain in a few steps.

A typical shower is Σy² / Σy: the amount of the step in which a typical drop fell.
"""

import numpy as np
from scipy.optimize import isotonic_regression, nnls

from mcweather.core.arrays import Floats, Mask
from mcweather.core.runs import gap_depth
from mcweather.core.sites import Sites
from mcweather.methods.auto import gauges, spells
from mcweather.methods.base import TINY, Estimate, Indices, Problem
from mcweather.methods.bridge import gap_edges
from mcweather.methods.covariates import future_mean, past_mean, smoothed
from mcweather.methods.graphs import SHORTEST_KM
from mcweather.methods.linear import interpolate
from mcweather.methods.similarity import distances, place_by_resemblance

# Entries this many steps from a gap's nearest edge, and those beyond, each get a regression of their own.
DEPTHS = (1, 2, 4)
# Kriging's share of the mean beyond those depths, where the station's own rain no longer says much.
KRIGED_SHARE = 0.6
# Most of a record is dry everywhere and teaches little, so it is sampled thinly; the gaps' own instants, more densely.
EXAMPLES, DRY_CHANCE, GAP_BOOST = 30_000, 0.05, 2
# The ridge, as a share of each predictor's sum of squares, and the solver's limit.
RIDGE, MAX_ITERATIONS = 0.05, 1000
# The error and the chance of a dry step are judged in weather between the record's and the gaps' own.
PRESENT_WEATHER = 0.9
# A mean under this share of the record's announces no rain.
LEAST_MEAN = 0.01
# Distances are padded by this share of the usual spacing, so that a gauge next door does not take all the weight.
PADDING = 0.2
# About the time that a shower takes from one station to the next, and the steps to an edge that does not exist.
TRAVEL_MINUTES, FAR = 30, 1e6
SIDES = ("north", "east", "south", "west")


def estimate(problem: Problem) -> Estimate:
    found = means, variance, timing, dry_chance = np.zeros((4, *problem.values.shape))
    if not (problem.values > 0).any() or not problem.wanted.any():
        return Estimate(means, variance)
    sites = place_by_resemblance(problem.sites, problem.values)
    around = _neighbours_rain(problem, sites) | {"kriged": gauges.expected_rain(problem, distances(sites))}
    depth = np.searchsorted(DEPTHS, gap_depth(problem.observed))
    for level in np.unique(depth[problem.wanted]):
        wanted = problem.wanted & (depth == level)
        found[:, wanted] = _regress(problem, wanted, around, KRIGED_SHARE * (level == len(DEPTHS)))
    return Estimate(spells.place(problem, means, timing, dry_chance), np.sqrt(variance))


def _regress(problem: Problem, wanted: Mask, around: dict[str, Floats], share: float) -> tuple[Floats, ...]:
    """The mean m, its variance, x·β and the chance of a dry step, learned on observations y treated as if in such gaps.

        m = (1 − share) x·β + share · kriged + c √wide,   variance = φ m + floor

    β weights each example by 1 / (its chance of being drawn · (its mean predictor + shower)), as the variance grows
    with the mean. c ≥ 0 gives back the rain that the neighbours do not explain, so that Σ m = Σ y over the record. φ
    makes the variance match the examples' mean squared residual, and the floor is that of the showers that nothing
    announced. The chance of a dry step is an isotonic fit on m.
    """
    rng, cells, usual = np.random.default_rng(0), np.nonzero(wanted), np.nanmean(problem.values)
    shower = np.nansum(problem.values**2) / np.nansum(problem.values)
    chance = problem.observed * (DRY_CHANCE + (around["mean"] + around["smoothed"] > usual))
    chance *= 1 + GAP_BOOST * wanted.any(1, keepdims=True)
    chance = np.minimum(chance * EXAMPLES / chance.sum(), 1)
    examples = np.nonzero(rng.random(chance.shape) < chance)
    like = rng.integers(len(cells[0]), size=len(examples[0]))
    predictors = _predictors(problem, around, examples, (cells[0][like], cells[1][like]))
    truth, record = problem.values[examples], 1 / chance[examples]
    coefficients = _non_negative_ridge(predictors, truth, record / (predictors.mean(1) + shower))
    timing = _predictors(problem, around, cells, cells) @ coefficients
    fitted = (1 - share) * predictors @ coefficients + share * around["kriged"][examples]
    unexplained = max(record @ (truth - fitted), 0) / (record @ np.sqrt(around["wide"][examples]) + TINY)
    fitted += unexplained * np.sqrt(around["wide"][examples])
    mean = (1 - share) * timing + share * around["kriged"][cells] + unexplained * np.sqrt(around["wide"][cells])

    present = record * wanted.sum(1)[examples[0]]
    weight = (1 - PRESENT_WEATHER) * record / record.sum() + PRESENT_WEATHER * present / (present.sum() + TINY)
    dispersion = weight @ (truth - fitted) ** 2 / (weight @ fitted + LEAST_MEAN * usual)
    quiet = record * (fitted <= LEAST_MEAN * usual)
    floor = max(dispersion * LEAST_MEAN * usual, quiet @ truth**2 / (quiet.sum() + TINY))
    levels, level = np.unique(fitted, return_inverse=True)
    held = np.bincount(level, weight)
    dry = isotonic_regression(np.bincount(level, weight * (truth == 0)) / held, weights=held, increasing=False).x
    return mean, dispersion * mean + floor, timing, np.interp(mean, levels, dry)


def _predictors(problem: Problem, around: dict[str, Floats], cells: Indices, like: Indices) -> Floats:
    """(cells, 38): the 35 of `around`, and three of the station's own rain at the edges of gaps `like` these."""
    edges = gap_edges(problem.values, cells, like)
    (before, back), (after, on) = ((np.nan_to_num(rain), np.minimum(steps, FAR)) for rain, steps in edges)
    bridged = (before * on / np.sqrt(back) + after * back / np.sqrt(on)) / (back + on)
    near_an_edge, at_both_edges = before / back**2 + after / on**2, np.sqrt(before * after / (back + on))
    return np.column_stack([*(matrix[cells] for matrix in around.values()), bridged, near_an_edge, at_both_edges])


def _non_negative_ridge(predictors: Floats, target: Floats, weight: Floats) -> Floats:
    """The β ≥ 0 that minimises Σ weight (y − x·β)² + RIDGE Σ_k G_kk β_k², where G = Xᵀ diag(weight) X."""
    weighted = predictors.T * weight
    gram = weighted @ predictors
    root = np.linalg.cholesky(gram + np.diag(RIDGE * np.diag(gram) + TINY))
    return nnls(root.T, np.linalg.solve(root, weighted @ target), maxiter=MAX_ITERATIONS)[0]


def _neighbours_rain(problem: Problem, sites: Sites) -> dict[str, Floats]:
    """34 named matrices (T, N) of the rain around each station i, without its own. They are built from

        idw(y, p, side)_i = Σ_j y_j d_ij^−p cos²₊(bearing_ij − side) / Σ_j d_ij^−p

    over the stations j that report, and scaled by the station's wetness.
    """
    km = distances(sites)
    np.fill_diagonal(km, np.inf)
    km = np.hypot(km, PADDING * np.median(km.min(1)) + SHORTEST_KM).astype(np.float32)
    seen, rain = problem.observed.astype(np.float32), np.nan_to_num(problem.values).astype(np.float32)
    travel = TRAVEL_MINUTES / problem.step_minutes

    def idw(values: Floats, *, power: float = 2, side: Floats | float = 1) -> Floats:
        total = seen @ km**-power
        return np.nan_to_num(interpolate(values @ (km**-power * side) / np.where(total > 0, total, np.nan)))

    found = {"mean": idw(rain), "near": idw(rain, power=4), "wide": idw(rain, power=1)}
    found |= {"smoothed": smoothed(found["mean"], travel), "lesser": np.minimum(found["mean"], found["near"])}
    # Means of roots favour widespread rain over one heavy shower.
    found |= {"widespread": idw(np.sqrt(rain)) ** 2, "near root": idw(np.sqrt(rain), power=3)}
    found["widespread near"] = found["near root"] ** 2
    east = (np.subtract.outer(sites.lon, sites.lon) + 180) % 360 - 180
    bearing = np.nan_to_num(np.arctan2(east * np.cos(np.radians(sites.lat)), np.subtract.outer(sites.lat, sites.lat)))
    for quarter, side in enumerate(SIDES):
        found[side] = idw(rain, side=np.cos(bearing - quarter * np.pi / 2, dtype=np.float32).clip(0) ** 2)
        past, future = past_mean(found[side], travel), future_mean(found[side], travel)
        found[f"{side} before"] = np.r_[past[:1], past[:-1]].clip(0)
        found[f"{side} after"] = np.r_[future[1:], future[-1:]].clip(0)
    # Rain on two sides, or upwind before and here or downwind after, says more than either alone.
    pairs = [("north", "south"), ("east", "west")]
    for quarter, side in enumerate(SIDES):
        adjacent, opposite = SIDES[quarter - 1], SIDES[quarter - 2]
        pairs += [(side, adjacent), (f"{side} before", "mean"), (f"{side} before", f"{opposite} after")]
    found |= {f"{one} and {other}": np.sqrt(found[one] * found[other]) for one, other in pairs}
    wetness = gauges.wetness(problem, found["mean"]).astype(np.float32)
    return {name: np.multiply(matrix.clip(0, out=matrix), wetness, out=matrix) for name, matrix in found.items()}
