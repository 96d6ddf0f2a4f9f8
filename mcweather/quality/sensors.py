"""Search a network for faulty sensors, a window at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from mcweather.core.arrays import Floats, Times
from mcweather.core.faults import Kind
from mcweather.core.sites import Sites
from mcweather.quality.climates import find_dim, find_strangers, on_wrong_side
from mcweather.quality.clocks import find_clock_faults
from mcweather.quality.comparison import Comparison
from mcweather.quality.gauges import Gauges, find_gauge_faults
from mcweather.quality.known import carried
from mcweather.quality.neighbours import Hourly, find_departures
from mcweather.quality.peers import Neighbourhoods, choose_peers, nearest_alike
from mcweather.quality.shifts import find_shifts
from mcweather.quality.significance import Trial
from mcweather.quality.stretches import Stretch, joined
from mcweather.variables import Variable

# By variable.
Stretches = dict[str, list[Stretch]]

# Relations change with the season. So a longer record is searched in windows of this length, each knowing what
# the one before it found, as one night knows the last one's faults.
WINDOW_DAYS = 126
STRIDE_DAYS = 63
# A known fault that starts after this share of the sensor's readings has enough before it to be judged afresh.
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
        given = {
            name: [each.moved(-start) for each in faults if _is_early(each.moved(-start), part[name].means)]
            for name, faults in found.items()
        }
        # What ends early in this window was the last one's to find.
        settled = start and 24 * STRIDE_DAYS // 2
        for name, faults in _search(part, peers, sites, hours[window], given).items():
            before = [each for each in found[name] if each.stop <= start]
            later = [each for each in known.get(name, []) if each.first >= window.stop]
            starts_given = {(each.station, each.first) for each in given[name]}
            kept = (each for each in faults if each.stop > settled or (each.station, each.first) in starts_given)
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
            found[name] += [carried(comparisons[name], fault, sites) for fault in earlier]
            comparisons[name].update(np.arange(len(sites)))
    vanes = next((each for each in comparisons.values() if each.period), None)
    for name, comparison in comparisons.items():
        opposite = comparisons.get(comparison.variable.checks.opposes or "")
        strange = [
            *find_strangers(comparison, opposite, sites),
            *find_dim(comparison, network[name].means, sites, hours),
        ]
        for fault in strange:
            comparison.set_aside(fault)
        comparison.update(np.flatnonzero(comparison.users(np.array([each.station for each in strange], int))))
        found[name] += strange
        for fault in find_shifts(Trial(comparison, opposite, vanes)):
            found[name].append(on_wrong_side(comparison, sites, fault))
    return {name: joined(faults) for name, faults in found.items()}


def _is_early(fault: Stretch, means: Floats) -> bool:
    """Whether it lies in the window, with too few of the sensor's hours before it to be found again."""
    present = ~np.isnan(means[fault.station])
    inside = fault.stop > 0 and fault.first < len(present)
    return bool(inside and present[: fault.hours.start].sum() <= AFRESH * present.sum())


def _tells_time(variable: Variable) -> bool:
    """Wind is too gusty, and rain too rare."""
    return variable.kind == "solar" or (variable.kind == "continuous" and bool(variable.checks.offset))


def _blank(means: Floats, faults: Iterable[Stretch]) -> None:
    for fault in faults:
        means[fault.station, fault.hours] = np.nan
