"""Run every quality check over a network."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from mcweather.arrays import Floats, Mask, Times
from mcweather.flags import GIVEN, REJECTING, Check
from mcweather.graphs.sites import Sites
from mcweather.quality.consistency import find_contradictions
from mcweather.quality.frozen import find_frozen
from mcweather.quality.jumps import find_spikes, find_steps
from mcweather.quality.neighbours import by_hour, find_departures, find_noise
from mcweather.quality.peers import choose_peers
from mcweather.quality.series import Series
from mcweather.variables import Variable

Bits = NDArray[np.uint16]
Finding = tuple[str, Check, Mask]


def run_checks(
    values: Mapping[str, Floats],
    given: Mapping[str, Bits],
    table: Mapping[str, Variable],
    sites: Sites,
    times: Times,
    step_minutes: float,
) -> dict[str, Bits]:
    """The bits of `flags.Check` for each variable's (time, station) matrix, the `given` ones included."""
    qc, network = {}, {}
    for name, matrix in values.items():
        qc[name] = given[name] & np.uint16(GIVEN) if name in given else np.zeros(matrix.shape, np.uint16)
        qc[name][_impossible(matrix, table[name])] |= int(Check.RANGE)
        readings = matrix.copy()
        readings[qc[name] & REJECTING > 0] = np.nan
        network[name] = Series(table[name], np.ascontiguousarray(readings.T, np.float32), float(step_minutes))
    if not (network and len(times) and len(sites)):
        return qc
    # A doubted reading is taken out before the next check, so that it casts no doubt on others.
    for name, check, found in _findings(network, sites, times):
        station, instant = np.divmod(np.flatnonzero(found), len(times))
        present = ~np.isnan(network[name].values[station, instant])
        qc[name][instant[present], station[present]] |= int(check)
        network[name].values[station, instant] = np.nan
    return qc


def _impossible(values: Floats, variable: Variable) -> Mask:
    if variable.kind == "categorical":
        return ~np.isnan(values) & ~np.isin(values, np.arange(len(variable.categories)))
    # The checks compute in single precision, and no measurement is anywhere near its end.
    low, high = np.clip(variable.possible, -1e30, 1e30).astype(values.dtype)
    return (values < low) | (values > high)


def _findings(network: Mapping[str, Series], sites: Sites, times: Times) -> Iterator[Finding]:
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
