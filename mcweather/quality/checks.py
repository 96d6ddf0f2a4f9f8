"""Run every quality check over a network."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from mcweather.core.arrays import Mask, Times
from mcweather.core.observations import Observations
from mcweather.core.series import Bits, Series
from mcweather.core.site_columns import SiteColumns
from mcweather.core.sites import Sites
from mcweather.flags import GIVEN, REJECTING, Check
from mcweather.quality.consistency import find_contradictions
from mcweather.quality.frozen import find_frozen
from mcweather.quality.jumps import find_spikes, find_steps
from mcweather.quality.neighbours import by_hour, find_departures, find_noise
from mcweather.quality.peers import choose_peers
from mcweather.quality.traces import Traces

# The world's record rainfalls grow about as the root of their duration (Jennings, 1950).
RECORD_GROWTH = 0.5
Finding = tuple[str, Check, Mask]


def check(observations: Observations) -> Observations:
    """With the checks that each observation failed in its series' `qc`."""
    columns = SiteColumns.of(observations)
    found = run_checks(columns.series, columns.sites, observations.times, observations.step_minutes, columns.in_service)
    series = {name: replace(one, qc=columns.by_station(found[name])) for name, one in observations.series.items()}
    return replace(observations, series=series)


def run_checks(
    series: Mapping[str, Series], sites: Sites, times: Times, step_minutes: float, in_service: Mask | None = None
) -> dict[str, Bits]:
    """The bits of `flags.Check` for each series, those that came with the data included."""
    qc, network = {}, {}
    for name, one in series.items():
        qc[name] = one.qc & np.uint16(GIVEN)
        qc[name][_impossible(one, step_minutes)] |= int(Check.RANGE)
        if in_service is not None:
            qc[name][~in_service & ~np.isnan(one.raw)] |= int(Check.OUT_OF_SERVICE)
        readings = np.where(qc[name] & (REJECTING | int(Check.OUT_OF_SERVICE)) > 0, np.nan, one.raw)
        network[name] = Traces(one.variable, np.ascontiguousarray(readings.T, np.float32), float(step_minutes))
    if not (network and len(times) and len(sites)):
        return qc
    # A doubted reading is taken out before the next check, so that it casts no doubt on others.
    for name, bit, found in _findings(network, sites, times):
        station, instant = np.divmod(np.flatnonzero(found), len(times))
        present = ~np.isnan(network[name].values[station, instant])
        qc[name][instant[present], station[present]] |= int(bit)
        network[name].values[station, instant] = np.nan
    return qc


def _impossible(series: Series, step_minutes: float) -> Mask:
    values, variable = series.raw, series.variable
    if variable.kind == "categorical":
        return ~np.isnan(values) & ~np.isin(values, np.arange(len(variable.categories)))
    # The checks compute in single precision, and no measurement is anywhere near its end.
    low, high = np.clip(variable.possible, -1e30, 1e30).astype(values.dtype)
    if series.span is not None:
        high = high * np.maximum(series.span * step_minutes / 60, 1) ** RECORD_GROWTH
    return (values < low) | (values > high)


def _findings(network: Mapping[str, Traces], sites: Sites, times: Times) -> Iterator[Finding]:
    # A stamp ends its interval, so 10:00 belongs to the hour from 09:00.
    clock = (times - np.timedelta64(1, "s")).astype("datetime64[h]").astype(np.int64)
    hour_of = clock - clock[0]
    for name, series in network.items():
        yield name, Check.SPIKE, find_spikes(series)
    hourly = {name: by_hour(series, network, hour_of) for name, series in network.items()}
    peers = {name: choose_peers(each.means, sites, each.series.period) for name, each in hourly.items()}
    for name, frozen in find_frozen(network, {name: each.rows for name, each in peers.items()}).items():
        if frozen.any():
            yield name, Check.FROZEN, frozen
            hourly[name] = by_hour(network[name], network, hour_of)
            peers[name] = choose_peers(hourly[name].means, sites, network[name].period)
    for name, series in network.items():
        yield name, Check.STEP, find_steps(series)
        yield name, Check.SPIKE, find_noise(hourly[name], peers[name].rows)[:, hour_of]
    for name, hours in find_departures(hourly, peers).items():
        if network[name].step_minutes < 60:
            # A fault seldom starts on the hour, and its first minutes vanish in that hour's mean.
            hours = maximum_filter1d(hours, 3)
        yield name, Check.NEIGHBOURS, hours[:, hour_of]
    # All are compared before any is taken out, as either of a pair may be the wrong one.
    contradictions = {name: find_contradictions(series, network, sites, times) for name, series in network.items()}
    for name, found in contradictions.items():
        yield name, Check.INCONSISTENT, found
