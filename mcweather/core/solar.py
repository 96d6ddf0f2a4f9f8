"""How much sun a clear sky would give each station."""

import numpy as np
import pandas as pd

from mcweather.core.arrays import Floats, Mask, Times
from mcweather.core.sites import Sites


def sun_height(times: Times, sites: Sites) -> Floats:
    """The sine of the sun's elevation. A station without coordinates takes the network's median, if there is one."""
    from pvlib import solarposition  # slow to import, and only radiation needs it

    if not sites.located.any():
        return np.full((len(times), len(sites)), np.nan)
    lat, lon = (np.nan_to_num(angle, nan=float(np.nanmedian(angle))) for angle in (sites.lat, sites.lon))
    stamps = pd.DatetimeIndex(times)
    hours = np.asarray((stamps - stamps.normalize()) / pd.Timedelta(hours=1))
    day = stamps.day_of_year.to_numpy() + hours / 24
    declination = solarposition.declination_spencer71(day)[:, None]
    hour_angle = (15 * (hours - 12) + solarposition.equation_of_time_spencer71(day) / 4)[:, None] + lon
    return np.cos(solarposition.solar_zenith_analytical(np.radians(lat), np.radians(hour_angle), declination))


def clear_sky(times: Times, sites: Sites, step_minutes: float) -> Floats:
    """Haurwitz's clear-sky radiation in W m-2, averaged over the step that ends at each stamp."""
    moments = [times - np.timedelta64(round(60 * step_minutes * part), "s") for part in (1 / 6, 1 / 2, 5 / 6)]
    heights = (np.maximum(sun_height(moment, sites), 1e-3) for moment in moments)
    return np.mean([1098 * height * np.exp(-0.059 / height) for height in heights], axis=0)


def is_night(times: Times, sites: Sites, step_minutes: float) -> Mask:
    """Whether the sun stays below the horizon, twilight's glow included, throughout the step."""
    began = times - np.timedelta64(round(60 * step_minutes), "s")
    return np.maximum(sun_height(began, sites), sun_height(times, sites)) < np.sin(np.radians(-2))
