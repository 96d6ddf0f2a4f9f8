"""Where the graph methods cannot serve: the autoencoder if it wins on holdouts, else the simple alternative."""

import logging
from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation

from mcweather.core.arrays import Floats, Ints
from mcweather.core.runs import gap_depth, steps_to_observations
from mcweather.errors import MissingExtraError, SolverError
from mcweather.filling.calibration import DEPTHS, PRIOR_HOLDOUTS, Cells, error_factors
from mcweather.filling.draft import Draft
from mcweather.filling.physics import physical
from mcweather.filling.validation import ALONE, LONG, Validation, gap_kinds, split, wanted_gaps
from mcweather.flags import Method, Reason
from mcweather.methods.autoencoder.options import Options
from mcweather.methods.autoencoder.stations import estimate_cells, informed
from mcweather.methods.base import TINY_VARIANCE, Estimate, Estimator, Problem
from mcweather.methods.bridge import bridge
from mcweather.methods.similarity import similar_stations

log = logging.getLogger(__name__)

# How far a report of a category is evidence by itself.
OWN_REPORT_HOURS = 3
NEIGHBOUR_KM = 100
# With fewer observations there is nothing to train on.
MIN_EXAMPLES = 100
# One more holdout is counted, with this chance of being wrong, so that no category is called certain; nor surely wrong.
PRIOR_CHANCE, HIGHEST_CHANCE = 0.5, 0.99
# One column is learned from many rows, which a smaller network does as well.
QUICK = Options(steps=500, batch=128, width=64, members=2)


def _nothing(problem: Problem) -> Draft:
    draft = Draft.empty(problem.values.shape)
    draft.reason[problem.wanted] = Reason.NO_EVIDENCE
    return draft


def fill_categories(problem: Problem) -> Draft:
    """The nearest state, in time or among the neighbours; or the autoencoder, for each kind of gap where it wins."""
    result, gaps = _nothing(problem), wanted_gaps(problem)
    if not gaps:
        return result
    validation = split(problem, gaps, at_any_station=True)
    rival = _offer_nearest_state(result, problem, validation)
    kinds = gap_kinds(problem, gaps)
    # Where the nearest state is never wrong, there is nothing to win.
    fallible = (rival != validation.truth)[validation.problem.wanted].any()
    servable = problem.wanted & informed(problem) & (np.isnan(result.values) | fallible)
    if _can_select(validation, kinds[servable], (LONG, LONG | ALONE)):
        _select(result, replace(problem, wanted=servable), kinds, validation, lambda _: Estimate(rival))
    return result


def improve(problem: Problem, simple: Estimator) -> Draft | None:
    """The autoencoder's estimates for the long gaps in which other instruments kept working, if it beats `simple`.

    Directions and amounts are not tried: a least-squares fit would smear rain over dry hours, and a station's other
    instruments say little about where the wind is from.
    """
    if problem.variable.kind in ("direction", "amount") or not problem.covariates:
        return None
    gaps = [gap for gap in wanted_gaps(problem) if gap.kind == LONG | ALONE]
    if not gaps:
        return None
    kinds, validation = gap_kinds(problem, gaps), split(problem, gaps, at_any_station=False)
    servable = problem.wanted & informed(problem) & (kinds >= 0)
    if not _can_select(validation, kinds[servable], (LONG | ALONE,)):
        return None
    result = _nothing(problem)
    _select(result, replace(problem, wanted=servable), kinds, validation, simple)
    return result if result.method.any() or Reason.NEEDS_AUTOENCODER in result.reason else None


def _offer_nearest_state(result: Draft, problem: Problem, validation: Validation) -> Floats:
    """Offer the own report or the neighbours' vote, by depth into the gap. Returns the same for the holdouts."""
    real, tried = _nearest_states(problem), _nearest_states(validation.problem)
    depth, tried_depth = _depth_classes(problem), _depth_classes(validation.problem)
    both = validation.choosing & np.isfinite(tried[0] + tried[1])
    own_errors, vote_errors = (
        np.bincount(tried_depth[both], (states != validation.truth)[both], len(DEPTHS) + 1) for states in tried
    )
    vote_first = vote_errors < own_errors
    rival = validation.problem.values.copy()
    for is_vote, states, tried_states in zip((False, True), real, tried, strict=True):
        chance = _holdout_error(problem, states, validation, tried_states)
        take = np.isfinite(states) & (np.isnan(result.values) | (vote_first[depth] == is_vote))
        result.set(take, states, chance, Method.NEAREST_STATE)
        take = np.isfinite(tried_states) & (np.isnan(rival) | (vote_first[tried_depth] == is_vote))
        rival[take] = tried_states[take]
    return rival


def _nearest_states(problem: Problem) -> tuple[Floats, Floats]:
    """In each wanted cell, the station's own nearest report and its neighbours' vote; NaN where out of reach."""
    recent = gap_depth(problem.observed) * problem.step_minutes <= 60 * OWN_REPORT_HOURS
    vote, cells = np.full(recent.shape, np.nan), np.nonzero(problem.wanted)
    vote[cells], _ = similar_stations(problem, within_km=NEIGHBOUR_KM).vote(problem.values, cells)
    return np.where(problem.wanted & recent, _nearest_report(problem.values), np.nan), vote


def _nearest_report(values: Floats) -> Floats:
    """For every cell, its station's nearest report in time; the earlier of two."""
    back, ahead = steps_to_observations(np.isfinite(values))
    instant = np.arange(len(values))[:, None] + np.where(back <= ahead, -back, ahead)
    return np.take_along_axis(values, instant.clip(0, len(values) - 1).astype(int), 0)


def _can_select(validation: Validation, wanted_kinds: Ints, worthwhile: tuple[int, ...]) -> bool:
    enough = int(validation.problem.observed.sum()) >= MIN_EXAMPLES
    return enough and any(
        kind in wanted_kinds and validation.can_judge(validation.kinds == kind) for kind in worthwhile
    )


def _select(result: Draft, problem: Problem, kinds: Ints, validation: Validation, rival: Estimator) -> None:
    """Offer the autoencoder's estimates for each kind of gap in which it beats `rival` on the holdouts."""
    held = validation.problem
    try:
        tried, theirs = _autoencode(held), rival(held).values
        # Where the rival has no answer, the bar is the station's nearest report, however old.
        theirs = np.where(np.isnan(theirs), _nearest_report(held.values), theirs)
        losses = _loss(validation, tried), _loss(validation, theirs)
        judged = {kind: (validation.kinds == kind) & np.isfinite(tried) for kind in np.unique(kinds[problem.wanted])}
        won = {kind: where for kind, where in judged.items() if validation.wins(*losses, where)}
        values = _autoencode(replace(problem, wanted=problem.wanted & np.isin(kinds, list(won))))
    except MissingExtraError:
        result.reason[problem.wanted & np.isnan(result.values)] = Reason.NEEDS_AUTOENCODER
        return
    except SolverError as error:
        log.warning("%s Keeping the simple estimates of %s.", error, problem.variable.name)
        return
    for kind, where in won.items():
        standard_error = _holdout_error(problem, values, validation, np.where(where, tried, np.nan))
        result.set((kinds == kind) & np.isfinite(values), values, standard_error, Method.AUTOENCODER)


def _autoencode(problem: Problem) -> Floats:
    asked = problem.wanted & informed(problem)
    if problem.variable.kind == "categorical":
        return estimate_cells(problem, asked, QUICK)
    edges = problem.observed & binary_dilation(asked, np.ones((3, 1), bool))
    fitted = estimate_cells(problem, asked | edges, QUICK)
    bridged = bridge(problem.values, fitted, memory_steps=problem.steps_per_hour)
    return np.where(asked, physical(lambda _: Estimate(bridged), problem).values, np.nan)


def _loss(validation: Validation, values: Floats) -> Floats:
    error = values - validation.truth
    return 1.0 * (error != 0) if validation.problem.variable.kind == "categorical" else error**2


def _holdout_error(problem: Problem, values: Floats, validation: Validation, tried: Floats) -> Floats:
    """The error of `values`, from that of `tried` on the holdouts that took no part in choosing.

    For a category it is the chance of being wrong, which also depends on the state that was estimated.
    """
    held, wanted = np.isfinite(tried) & validation.measuring, np.isfinite(values)
    loss, is_state = _loss(validation, tried)[held], problem.variable.kind == "categorical"
    mean = (loss.sum() + PRIOR_CHANCE) / (len(loss) + 1) if is_state else max(float(loss.mean()), TINY_VARIANCE)
    cells = [
        Cells.of(source, mask, *([estimates[mask].astype(int)] if is_state else []))
        for source, mask, estimates in ((validation.problem, held, tried), (problem, wanted, values))
    ]
    expected = np.full(values.shape, np.nan)
    expected[wanted] = mean * error_factors(np.sqrt(loss / mean), cells[0], cells[1], PRIOR_HOLDOUTS) ** 2
    return expected.clip(max=HIGHEST_CHANCE) if is_state else np.sqrt(expected)


def _depth_classes(problem: Problem) -> Ints:
    return np.searchsorted(DEPTHS, gap_depth(problem.observed) * problem.step_minutes / 60)
