"""Where the graph methods cannot serve: the autoencoder if it wins on holdouts, else the simple alternative."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_dilation

from mcweather.arrays import Floats, Ints, Mask
from mcweather.errors import SolverError
from mcweather.filling.physics import physical
from mcweather.filling.rehearsal import ALONE, LONG, Rehearsal, gap_kinds, rehearse, wanted_gaps
from mcweather.flags import Method, Reason
from mcweather.methods.base import Estimate, Estimator, Problem
from mcweather.methods.bridge import bridge
from mcweather.methods.mixed.completion import Options, torch_installed
from mcweather.methods.mixed.peers import find_peers, nearest_report
from mcweather.methods.mixed.stations import estimate_cells, informed
from mcweather.quality.gaps import gap_depth

log = logging.getLogger(__name__)

# How far a report of a category is evidence by itself.
OWN_REPORT_HOURS = 3
NEIGHBOUR_KM = 100
MIN_EXAMPLES = 100
# Errors are measured in classes of depth into a gap, which end at these hours.
DEPTH_HOURS = (0.25, 0.5, 1, 2, 3, 12)
# How many holdouts a class's own error needs to count as much as that of all classes.
PRIOR_HOLDOUTS = 5
BRIDGE_MINUTES = 60


@dataclass(frozen=True)
class Fallback:
    """Matrices shaped like the problem. Where `values` is NaN, `reason` says why."""

    values: Floats
    # For a category, the share of such estimates that were wrong on holdouts.
    standard_error: Floats
    method: Ints
    reason: Ints

    @classmethod
    def nothing(cls, problem: Problem) -> "Fallback":
        values = np.full(problem.values.shape, np.nan)
        reason = np.where(problem.wanted, Reason.NO_EVIDENCE, Reason.NONE).astype(np.uint8)
        return cls(values, values.copy(), np.zeros_like(reason), reason)

    def offer(self, where: Mask, values: Floats, standard_error: Floats, method: Method) -> None:
        self.values[where], self.standard_error[where] = values[where], standard_error[where]
        self.method[where], self.reason[where] = method, Reason.NONE


def fill_categories(problem: Problem) -> Fallback:
    """The nearest state, in time or among the neighbours; or the autoencoder, for each kind of gap where it wins."""
    result, gaps = Fallback.nothing(problem), wanted_gaps(problem)
    if not gaps:
        return result
    rehearsal = rehearse(problem, gaps, at_any_station=True)
    rival = _offer_nearest_state(result, problem, rehearsal)
    kinds = gap_kinds(problem, gaps)
    # Where the nearest state is never wrong, there is nothing to win.
    fallible = (rival != rehearsal.truth)[rehearsal.problem.wanted].any()
    servable = problem.wanted & informed(problem) & (np.isnan(result.values) | fallible)
    if _can_contest(rehearsal, kinds[servable], (LONG, LONG | ALONE)):
        _contest(result, replace(problem, wanted=servable), kinds, rehearsal, lambda _: Estimate(rival))
    return result


def improve(problem: Problem, simple: Estimator) -> Fallback | None:
    """The autoencoder's estimates for the long gaps in which other instruments kept working, if it beats `simple`.

    Directions and amounts are not tried: a least-squares fit would smear rain over dry hours, and a station's other
    instruments say little about where the wind is from.
    """
    if problem.variable.kind in ("direction", "amount") or not problem.covariates:
        return None
    gaps = [gap for gap in wanted_gaps(problem) if gap.kind == LONG | ALONE]
    if not gaps:
        return None
    kinds, rehearsal = gap_kinds(problem, gaps), rehearse(problem, gaps, at_any_station=False)
    servable = problem.wanted & informed(problem) & (kinds >= 0)
    if not _can_contest(rehearsal, kinds[servable], (LONG | ALONE,)):
        return None
    result = Fallback.nothing(problem)
    _contest(result, replace(problem, wanted=servable), kinds, rehearsal, simple)
    return result if result.method.any() or not torch_installed() else None


def _offer_nearest_state(result: Fallback, problem: Problem, rehearsal: Rehearsal) -> Floats:
    """Offer the own report or the neighbours' vote, by depth into the gap. Returns the same for the holdouts."""
    real, tried = _nearest_states(problem), _nearest_states(rehearsal.problem)
    depth, tried_depth = _depth_classes(problem), _depth_classes(rehearsal.problem)
    both = rehearsal.choosing & np.isfinite(tried[0] + tried[1])
    own_misses, vote_misses = (
        np.bincount(tried_depth[both], (states != rehearsal.truth)[both], len(DEPTH_HOURS) + 1) for states in tried
    )
    vote_first = vote_misses < own_misses
    rival = rehearsal.problem.values.copy()
    for is_vote, states, tried_states in zip((False, True), real, tried, strict=True):
        chance = _holdout_error(problem, rehearsal, tried_states, np.isfinite(tried_states))
        take = np.isfinite(states) & (np.isnan(result.values) | (vote_first[depth] == is_vote))
        result.offer(take, states, chance, Method.NEAREST_STATE)
        take = np.isfinite(tried_states) & (np.isnan(rival) | (vote_first[tried_depth] == is_vote))
        rival[take] = tried_states[take]
    return rival


def _nearest_states(problem: Problem) -> tuple[Floats, Floats]:
    """In each wanted cell, the station's own nearest report and its neighbours' vote; NaN where out of reach."""
    recent = gap_depth(problem.observed) * problem.step_minutes <= 60 * OWN_REPORT_HOURS
    vote, cells = np.full(recent.shape, np.nan), np.nonzero(problem.wanted)
    vote[cells], _ = find_peers(problem, within_km=NEIGHBOUR_KM).vote(problem.values, cells)
    return np.where(problem.wanted & recent, nearest_report(problem.values), np.nan), vote


def _can_contest(rehearsal: Rehearsal, wanted_kinds: Ints, worthwhile: tuple[int, ...]) -> bool:
    enough = rehearsal.problem.observed.sum() >= MIN_EXAMPLES
    return enough and any(kind in wanted_kinds and rehearsal.can_judge(rehearsal.kinds == kind) for kind in worthwhile)


def _contest(result: Fallback, problem: Problem, kinds: Ints, rehearsal: Rehearsal, rival: Estimator) -> None:
    """Offer the autoencoder's estimates for each kind of gap in which it beats `rival` on the holdouts."""
    if not torch_installed():
        result.reason[problem.wanted & np.isnan(result.values)] = Reason.NEEDS_AUTOENCODER
        return
    trial = rehearsal.problem
    try:
        tried, theirs = _autoencode(trial), rival(trial).values
        # Where the rival has no answer, the bar is the station's nearest report, however old.
        theirs = np.where(np.isnan(theirs), nearest_report(trial.values), theirs)
        losses = _loss(rehearsal, tried), _loss(rehearsal, theirs)
        contests = {kind: (rehearsal.kinds == kind) & np.isfinite(tried) for kind in np.unique(kinds[problem.wanted])}
        won = {kind: where for kind, where in contests.items() if rehearsal.wins(*losses, where)}
        values = _autoencode(replace(problem, wanted=problem.wanted & np.isin(kinds, list(won))))
    except SolverError as error:
        log.warning("%s Keeping the simple estimates of %s.", error, problem.variable.name)
        return
    for kind, where in won.items():
        standard_error = _holdout_error(problem, rehearsal, tried, where)
        result.offer((kinds == kind) & np.isfinite(values), values, standard_error, Method.AUTOENCODER)


def _autoencode(problem: Problem) -> Floats:
    asked = problem.wanted & informed(problem)
    if problem.variable.kind == "categorical":
        return estimate_cells(problem, asked, Options())
    edges = problem.observed & binary_dilation(asked, np.ones((3, 1), bool))
    fitted = estimate_cells(problem, asked | edges, Options())
    bridged = bridge(problem.values, fitted, memory_steps=BRIDGE_MINUTES / problem.step_minutes)
    return np.where(asked, physical(lambda _: Estimate(bridged), problem).values, np.nan)


def _loss(rehearsal: Rehearsal, values: Floats) -> Floats:
    error = values - rehearsal.truth
    return 1.0 * (error != 0) if rehearsal.problem.variable.kind == "categorical" else error**2


def _holdout_error(problem: Problem, rehearsal: Rehearsal, tried: Floats, where: Mask) -> Floats:
    """For each cell of `problem`, the error at its depth on the holdouts in `where` that took no part in choosing."""
    cells = where & rehearsal.measuring
    depth, loss = _depth_classes(rehearsal.problem)[cells], _loss(rehearsal, tried)[cells]
    categorical = problem.variable.kind == "categorical"
    # Half a miss is added, so that no estimate is called certain; with no holdouts the chance is even.
    overall = (loss.sum() + 0.5) / (len(loss) + 1) if categorical else loss.mean()
    count, total = (np.bincount(depth, weights, len(DEPTH_HOURS) + 1) for weights in (None, loss))
    by_depth = (total + PRIOR_HOLDOUTS * overall) / (count + PRIOR_HOLDOUTS)
    # A cell deeper than any holdout takes the worst that was seen.
    by_depth[depth.max(initial=0) + 1 :] = by_depth.max()
    return (by_depth if categorical else np.sqrt(by_depth))[_depth_classes(problem)]


def _depth_classes(problem: Problem) -> Ints:
    return np.searchsorted(DEPTH_HOURS, gap_depth(problem.observed) * problem.step_minutes / 60)
