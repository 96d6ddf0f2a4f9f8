"""Readings that contradict another instrument of the station, or the sun."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import maximum_filter1d

from mcweather.core.arrays import Floats, Mask, Times
from mcweather.core.sites import Sites
from mcweather.core.solar import sun_height
from mcweather.quality.traces import Traces

HOUR = np.timedelta64(1, "h")


def find_contradictions(series: Traces, network: Mapping[str, Traces], sites: Sites, times: Times) -> Mask:
    variable, found = series.variable, np.zeros(series.values.shape, bool)
    margin = variable.checks.margin
    if above := network.get(variable.at_most or ""):
        found |= series.values > above.values + margin
    if below := network.get(variable.at_least or ""):
        found |= series.values < below.values - margin
    if variable.kind == "solar" and np.isfinite(variable.possible[1]):
        found |= series.values > variable.possible[1] * _highest_sun(sites, times) + margin
    return found


def _highest_sun(sites: Sites, times: Times) -> Floats:
    """The sine of its elevation, at least 0, within an hour or two: a stamp may mark either end of its interval."""
    hours = times.astype("datetime64[h]")
    heights = sun_height(np.arange(hours[0] - HOUR, hours[-1] + 3 * HOUR).astype(times.dtype), sites)
    highest = maximum_filter1d(np.maximum(heights.T, 0).astype(np.float32), 4)
    return highest[:, (hours - hours[0]) // HOUR + 2]
