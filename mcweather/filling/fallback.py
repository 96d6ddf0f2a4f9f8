"""Where the graph methods cannot serve: the autoencoder if it wins on holdouts, else the simple alternative."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_dilation

from mcweather.arrays import Floats, Ints, Mask
from mcweather.errors import MissingExtraError, SolverError
from mcweather.filling.physics import physical
from mcweather.filling.rehearsal import ALONE, LONG, Rehearsal, gap_kinds, rehearse, wanted_gaps
from mcweather.flags import Method, Reason
from mcweather.methods.base import Estimate, Estimator, Problem
from mcweather.methods.bridge import bridge
from mcweather.methods.mixed.completion import Options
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
# The hours of holdouts at which a class's own error counts as much as that of all classes.
PRIOR_HOURS = 4
BRIDGE_MINUTES = 60
# One column is learned from many rows, which a smaller network does as well.
QUICK = Options(steps=500, batch=128, width=64, members=2)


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
    return result if result.method.any() or Reason.NEEDS_AUTOENCODER in result.reason else None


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
        chance = _holdout_error(problem, states, rehearsal, tried_states)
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
    trial = rehearsal.problem
    try:
        tried, theirs = _autoencode(trial), rival(trial).values
        # Where the rival has no answer, the bar is the station's nearest report, however old.
        theirs = np.where(np.isnan(theirs), nearest_report(trial.values), theirs)
        losses = _loss(rehearsal, tried), _loss(rehearsal, theirs)
        contests = {kind: (rehearsal.kinds == kind) & np.isfinite(tried) for kind in np.unique(kinds[problem.wanted])}
        won = {kind: where for kind, where in contests.items() if rehearsal.wins(*losses, where)}
        values = _autoencode(replace(problem, wanted=problem.wanted & np.isin(kinds, list(won))))
    except MissingExtraError:
        result.reason[problem.wanted & np.isnan(result.values)] = Reason.NEEDS_AUTOENCODER
        return
    except SolverError as error:
        log.warning("%s Keeping the simple estimates of %s.", error, problem.variable.name)
        return
    for kind, where in won.items():
        standard_error = _holdout_error(problem, values, rehearsal, np.where(where, tried, np.nan))
        result.offer((kinds == kind) & np.isfinite(values), values, standard_error, Method.AUTOENCODER)


def _autoencode(problem: Problem) -> Floats:
    asked = problem.wanted & informed(problem)
    if problem.variable.kind == "categorical":
        return estimate_cells(problem, asked, QUICK)
    edges = problem.observed & binary_dilation(asked, np.ones((3, 1), bool))
    fitted = estimate_cells(problem, asked | edges, QUICK)
    bridged = bridge(problem.values, fitted, memory_steps=BRIDGE_MINUTES / problem.step_minutes)
    return np.where(asked, physical(lambda _: Estimate(bridged), problem).values, np.nan)


def _loss(rehearsal: Rehearsal, values: Floats) -> Floats:
    error = values - rehearsal.truth
    return 1.0 * (error != 0) if rehearsal.problem.variable.kind == "categorical" else error**2


def _holdout_error(problem: Problem, values: Floats, rehearsal: Rehearsal, tried: Floats) -> Floats:
    """The error of `values`, from that of `tried` on the holdouts that took no part in choosing.

    The mean loss is scaled in turn for the depth into the gap, the station and, for a category, the estimated state.
    """
    cells = np.isfinite(tried) & rehearsal.measuring
    loss, tried_depth = _loss(rehearsal, tried)[cells], _depth_classes(rehearsal.problem)[cells]
    classes = [
        (tried_depth, np.minimum(_depth_classes(problem), tried_depth.max(initial=0))),
        (np.nonzero(cells)[1], np.arange(len(problem.sites))),
    ]
    if problem.variable.kind != "categorical":
        return np.sqrt(_expected_loss(problem, loss, max(loss.mean(), 1e-12), classes))
    classes.append((tried[cells].astype(int), np.nan_to_num(values).astype(int)))
    # Half a miss is added, so that no estimate is called certain; with no holdouts the chance is even.
    return _expected_loss(problem, loss, (loss.sum() + 0.5) / (len(loss) + 1), classes).clip(max=0.99)


def _expected_loss(problem: Problem, loss: Floats, mean: float, classes: list[tuple[Ints, Ints]]) -> Floats:
    """`mean` times a factor for each of `classes`, which give the class of each holdout and of each wanted cell."""
    prior = mean * PRIOR_HOURS * 60 / problem.step_minutes
    expected, result = np.full(len(loss), mean), np.full(problem.values.shape, mean)
    for held, wanted in classes:
        found, foreseen = (np.bincount(held, weights, wanted.max() + 1) + prior for weights in (loss, expected))
        expected, result = expected * (found / foreseen)[held], result * (found / foreseen)[wanted]
    return result


def _depth_classes(problem: Problem) -> Ints:
    return np.searchsorted(DEPTH_HOURS, gap_depth(problem.observed) * problem.step_minutes / 60)
