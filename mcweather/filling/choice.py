"""Fill one problem with the chosen method, or with the fallback where that method cannot serve."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from mcweather.arrays import Mask
from mcweather.errors import SolverError
from mcweather.filling import fallback
from mcweather.filling.draft import Draft
from mcweather.filling.physics import physical
from mcweather.filling.settings import FillSettings
from mcweather.filling.uncertainty import with_standard_error
from mcweather.flags import Method
from mcweather.methods.base import Estimator, Problem, load_method

log = logging.getLogger(__name__)

ISOLATED_KM = 150
FEW_STATIONS = 2


def solve(problem: Problem, silent: Mask, method: str, settings: FillSettings) -> Draft:
    """Estimates where the problem wants them. `silent` marks gaps that only a station's other instruments inform."""
    draft = Draft.empty(problem.values.shape)
    if problem.variable.kind == "categorical":
        _take(draft, problem, fallback.fill_categories(problem))
        return draft
    _, options = load_method(method, settings.options.get(method))
    try:
        simple, doubtful = _run(method, problem, draft, settings), problem.wanted & _isolated(problem)
    except SolverError as error:
        if not options.accepts_help:
            raise
        log.warning("%s Falling back on simpler methods.", error)
        simple, doubtful = _run("idw", problem, draft, settings), problem.wanted
    if len(problem.sites) <= FEW_STATIONS:
        doubtful = doubtful | silent
    if options.accepts_help and doubtful.any():
        hard = replace(problem, wanted=doubtful)
        if better := fallback.improve(hard, simple):
            _take(draft, hard, better)
    return draft


def _run(method: str, problem: Problem, draft: Draft, settings: FillSettings) -> Estimator:
    bare, options = load_method(method, settings.options.get(method))
    estimator = partial(physical, bare)
    if problem.wanted.any():
        if settings.standard_errors:
            estimate = with_standard_error(estimator, problem, learns_from_history=options.learns_from_history)
        else:
            estimate = replace(estimator(problem), standard_error=None)
        errors = np.full(1, np.nan) if estimate.standard_error is None else estimate.standard_error
        draft.set(problem.wanted & np.isfinite(estimate.values), estimate.values, errors, Method[method.upper()])
    return estimator


def _take(draft: Draft, problem: Problem, offer: fallback.Fallback) -> None:
    values = offer.values.clip(*problem.variable.limits)
    draft.set(problem.wanted & np.isfinite(values), values, offer.standard_error, offer.method)
    np.copyto(draft.reason, offer.reason, where=problem.wanted)


def _isolated(problem: Problem) -> Mask:
    """Stations much farther from any other than is usual in their network."""
    km = problem.sites.nearest(1)[0][:, 0]
    known = np.isfinite(km)
    return known & (km > max(ISOLATED_KM, 5 * np.median(km[known]) if known.any() else 0))
