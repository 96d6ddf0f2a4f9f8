"""Decide which gaps there is evidence to fill, and name the reason for the others."""

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.runs import gap_depth, steps_to_observations
from mcweather.filling.settings import FillSettings
from mcweather.flags import Reason


def reasons(observed: Mask, measured: Mask, in_service: Mask, step_minutes: float, settings: FillSettings) -> Ints:
    """Why each entry could not be filled if it were missing; `Reason.NONE` where it could."""
    reason = np.zeros(observed.shape, np.uint8)
    reason[_silence_steps(observed) * step_minutes > 60 * settings.max_silence_hours] = Reason.NETWORK_SILENT
    reason[gap_depth(observed) * step_minutes > 1440 * settings.max_days_from_observation] = (
        Reason.FAR_FROM_OBSERVATIONS
    )
    reason[:, ~observed.any(0)] = Reason.NO_EVIDENCE
    reason[:, ~measured] = Reason.NOT_MEASURED
    reason[~in_service] = Reason.OUT_OF_SERVICE
    return reason


def _silence_steps(observed: Mask) -> Floats:
    """The length of the silence that each instant is part of."""
    before, after = steps_to_observations(np.pad(observed.any(1), 1, constant_values=True))
    return np.maximum(before + after - 1, 0)[1:-1]
