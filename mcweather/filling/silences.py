"""Fill from the background where no station reports."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import binary_dilation

from mcweather.core.arrays import Floats, Mask
from mcweather.core.parallel import in_parallel
from mcweather.filling.calibration import calibrated
from mcweather.filling.draft import Draft
from mcweather.filling.physics import darkness, physical
from mcweather.flags import Method
from mcweather.methods import departure
from mcweather.methods.base import Problem
from mcweather.methods.linear import interpolate


def fill_silences(
    draft: Draft, problem: Problem, silent: Mask, model: Callable[[int], dict[str, Floats]], *, standard_errors: bool
) -> None:
    """Each station by itself. One that was out before the others is joined to its estimates, as if they were read.

    `model` gives a station's background, with all the variables that bear on this one.
    """
    wanted = silent & np.isfinite(problem.background[problem.variable.name]) & departure.is_known(problem)
    edges = binary_dilation(wanted, np.ones((3, 1), bool)) & ~wanted & np.isfinite(draft.values) & ~darkness(problem)
    joined = replace(problem, values=np.where(edges, draft.values, problem.values), wanted=wanted, covariates={})
    estimator = partial(physical, departure.estimate)

    def fill(station: int) -> None:
        columns = slice(station, station + 1)
        alone, own = replace(joined.part(columns=columns), background=model(station)), draft.part(columns=columns)
        values, error = calibrated(estimator, alone, learns_from_history=True, standard_errors=standard_errors)
        if edges[:, station].any():
            error = np.maximum(error, interpolate(np.where(problem.observed[:, columns], 0, own.standard_error)))
        own.set(alone.wanted & np.isfinite(values), values, error, Method.BACKGROUND)

    list(in_parallel(fill, np.flatnonzero(wanted.any(0)).tolist()))
