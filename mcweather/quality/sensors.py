"""Search a network for faulty sensors, a window at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from mcweather.core.arrays import Floats, Times
from mcweather.core.faults import Kind
from mcweather.core.sites import Sites
from mcweather.quality.climates import find_dim, find_strangers
from mcweather.quality.clocks import find_clock_faults
from mcweather.quality.comparison import Comparison
from mcweather.quality.gauges import Gauges, find_gauge_faults
from mcweather.quality.known import carried
from mcweather.quality.neighbours import Hourly, find_departures
from mcweather.quality.peers import Neighbourhoods, choose_peers, nearest_alike
from mcweather.quality.shifts import find_shifts
from mcweather.quality.stretches import Stretch, joined
from mcweather.variables import Variable

# By variable.
Stretches = dict[str, list[Stretch]]

# Relations change with the season. So a longer record is searched in windows of this length, each knowing what
# the one before it found, as one night knows the last one's faults.
WINDOW_DAYS = 126
STRIDE_DAYS = 63
# A known fault that starts after this share of a window has enough before it to be judged afresh.
AFRESH = 0.5


def find_faults(
    network: Mapping[str, Hourly], peers: Mapping[str, Neighbourhoods], sites: Sites, hours: Times, known: Stretches
) -> Stretches:
    """`hours` are the ends of the hours of whole days. The faults' hours become NaN in the network's means."""
    found = {name: known.get(name, []) for name in network}
    starts = [*range(0, len(hours) - 24 * WINDOW_DAYS, 24 * STRIDE_DAYS), max(len(hours) - 24 * WINDOW_DAYS, 0)]
    for start in starts:
        window = slice(start, min(start + 24 * WINDOW_DAYS, len(hours)))
        part = {name: replace(each, means=each.means[:, window].copy()) for name, each in network.items()}
        # What starts early in this window was the last one's to find.
        afresh, settled = start + AFRESH * (window.stop - start), start and 24 * STRIDE_DAYS // 2
        given = {
            name: [each.moved(-start) for each in faults if each.stop > start and each.first < afresh]
            for name, faults in found.items()
        }
        for name, faults in _search(part, peers, sites, hours[window], given).items():
            before = [each for each in found[name] if each.stop <= start]
            later = [each for each in known.get(name, []) if each.first >= window.stop]
            kept = (each for each in faults if each.stop > settled or each in given[name])
            found[name] = before + [each.moved(start) for each in kept] + later
    peers = dict(peers)
    for name, each in network.items():
        if found[name] and each.series.variable.checks.departure:
            _blank(each.means, found[name])
            peers[name] = choose_peers(each.means, sites, each.series.period)
    for name, faults in find_departures(network, peers).items():
        found[name] += faults
    return {name: joined(faults) for name, faults in found.items()}


def _search(
    network: Mapping[str, Hourly], peers: Mapping[str, Neighbourhoods], sites: Sites, hours: Times, known: Stretches
) -> Stretches:
    # A wrong clock comes first: it would show in every variable as something else.
    late = {each for faults in known.values() for each in faults if each.kind == Kind.CLOCK}
    timed = [(each.means, peers[name].rows) for name, each in network.items() if _tells_time(each.series.variable)]
    clocks = joined([*late, *find_clock_faults(timed, sorted(late))])
    found, comparisons = {name: list(clocks) for name in network}, {}
    for name, each in network.items():
        variable, checks, step = each.series.variable, each.series.variable.checks, each.series.step_minutes
        earlier = [fault for fault in known[name] if fault.kind != Kind.CLOCK]
        _blank(each.means, clocks)
        if variable.kind == "amount" and checks.offset:
            gauges = Gauges.of(each.means, nearest_alike(each.means, sites), step, checks.offset)
            found[name] += find_gauge_faults(gauges, sites, checks.climate, earlier)
        elif variable.kind not in ("amount", "categorical") and (checks.offset or checks.ratio or checks.departure):
            comparisons[name] = Comparison.of(variable, each.means, nearest_alike(each.means, sites), step)
            for fault in earlier:
                comparisons[name].set_aside(fault)
            found[name] += [carried(comparisons[name], fault) for fault in earlier]
            comparisons[name].update(np.arange(len(sites)))
    for name, comparison in comparisons.items():
        opposite = comparisons.get(comparison.variable.checks.opposes or "")
        strange = [
            *find_strangers(comparison, opposite, sites),
            *find_dim(comparison, network[name].means, sites, hours),
        ]
        for fault in strange:
            comparison.set_aside(fault)
        comparison.update(np.flatnonzero(comparison.users(np.array([each.station for each in strange], int))))
        found[name] += strange + find_shifts(comparison, opposite)
    return {name: joined(faults) for name, faults in found.items()}


def _tells_time(variable: Variable) -> bool:
    """Wind is too gusty, and rain too rare."""
    return variable.kind == "solar" or (variable.kind == "continuous" and bool(variable.checks.offset))


def _blank(means: Floats, faults: Iterable[Stretch]) -> None:
    for fault in faults:
        means[fault.station, fault.hours] = np.nan
