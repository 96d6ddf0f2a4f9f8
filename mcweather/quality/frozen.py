"""Frozen values: a sensor, a station or the whole network repeating its last reading.

A repeat says little if the sensor is coarse or the variable slow. Each one therefore counts for its *surprisal*,
ln(1 + the network's mean change per step / the sensor's resolution), and a stretch must add up to `CONVINCING`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.compiled import compiled
from mcweather.flags import Check
from mcweather.quality.grounds import Ground, Watch
from mcweather.quality.traces import Neighbours, Traces, difference

CONVINCING = 45
GREATEST_SURPRISAL = 2.5
# Readings closer in time than this are no separate evidence.
INDEPENDENT_MINUTES = 5
# A gap does not end a stretch, but counts for at most this long.
LONGEST_GAP_MINUTES = 60

SENSOR_REPEATS = 12
# Without moving neighbours, a sensor must stand still for this many times its `frozen_hours`.
PATIENCE_ALONE = 3.5
STATION_HOURS = 1
NETWORK_HOURS = 3
NETWORK_SHARE = 0.9
# Stations share their weather, so more of them add no evidence; nor do the coarse ones.
NETWORK_WITNESSES = 8
NETWORK_SURPRISAL = 0.3


@dataclass(frozen=True)
class Repeats:
    """Where one variable stands still."""

    series: Traces
    present: Mask
    repeated: Mask  # equal to the sensor's previous reading
    telling: Mask  # repeated, and not at rest
    resolution: Floats  # by station
    surprisal: Floats  # by station


def find_frozen(network: Mapping[str, Traces], neighbours: Mapping[str, Neighbours], watch: Watch) -> dict[str, Mask]:
    """Each variable's frozen readings. The first reading of a frozen run is a true one, and is left out."""
    repeats = {name: _find_repeats(series, network) for name, series in network.items()}
    stations = _frozen_stations(list(repeats.values()), watch)
    frozen = {name: stations & each.repeated for name, each in repeats.items()}
    for name, each in repeats.items():
        if each.series.variable.checks.frozen_hours:
            frozen[name] |= _frozen_network(each, watch)
            frozen[name] |= _frozen_sensors(_without(each, frozen[name]), neighbours[name], watch)
    return frozen


def _find_repeats(series: Traces, network: Mapping[str, Traces]) -> Repeats:
    repeated, smallest, mean_change = _changes(series.values, series.period)
    telling = repeated & ~series.resting(series.values) & (series.variable.checks.frozen_hours is not None)
    if speed := network.get(series.variable.magnitude or ""):
        telling &= ~speed.resting(speed.values)
    weight = min(1, series.step_minutes / INDEPENDENT_MINUTES)
    surprisal = weight * np.minimum(np.log1p(mean_change / np.sqrt(weight) / smallest), GREATEST_SURPRISAL)
    # A sensor that has never changed, or only by jumps, has not shown how fine it is.
    shown = np.where(np.isfinite(smallest), smallest, np.median(smallest))
    resolution = np.minimum(shown, series.variable.checks.movement)
    return Repeats(series, ~np.isnan(series.values), repeated, telling, resolution, surprisal.astype(np.float32))


def _without(repeats: Repeats, frozen: Mask) -> Repeats:
    """A logger's freeze is no evidence against the true repeats before and after it."""
    kept = ~frozen
    return replace(
        repeats, present=repeats.present & kept, repeated=repeats.repeated & kept, telling=repeats.telling & kept
    )


def _frozen_sensors(repeats: Repeats, neighbours: Neighbours, watch: Watch) -> Mask:
    series, checks = repeats.series, repeats.series.variable.checks
    needed = checks.frozen_hours or np.inf
    frozen = np.zeros_like(repeats.repeated)
    for station, span, hours in _long_runs(repeats, needed):
        count, telling = repeats.repeated[station, span].sum(), repeats.telling[station, span].sum()
        resting = series.resting(series.values[station, span.start])
        # Repeats of an ordinary value that tell nothing are those of a vane in a calm.
        excused = _is_at_rest(series, station, span, hours) if resting else telling < count / 2
        if excused or count < SENSOR_REPEATS:
            continue
        moved, least = _movement(series, neighbours[station], span), checks.movement + 2 * repeats.resolution[station]
        evidence = telling * repeats.surprisal[station]
        if moved > least:
            grounds = _stood("The sensor", hours, needed), Ground("Its neighbours moved by", moved, float(least))
        elif hours >= PATIENCE_ALONE * needed and evidence >= CONVINCING:
            grounds = _stood("The sensor", hours, PATIENCE_ALONE * needed), _evidence(evidence)
        else:
            continue
        frozen[station, span] = True
        watch.note(Check.FROZEN, series.variable.name, station, span, *grounds)
    return frozen & repeats.repeated


def _stood(what: str, hours: float, needed: float) -> Ground:
    return Ground(f"{what} stood still for", float(hours), needed, "h")


def _evidence(surprisal: float) -> Ground:
    return Ground("Evidence from the repeats, by how fine the sensors are", float(surprisal), CONVINCING, "1")


def _long_runs(repeats: Repeats, hours: float) -> Iterator[tuple[int, slice, float]]:
    """The runs of repeats that last `hours`, less those at a rest that needs no closer look."""
    series, rest = repeats.series, repeats.series.variable.checks.rest
    station, first, stop, minutes = _stretches(repeats.repeated, repeats.present, series.step_minutes, hours).T
    keep = np.ones(len(station), bool)
    if rest and np.isinf(rest.within):
        keep = ~series.resting(series.values[station, first]) | (minutes > 60 * rest.hours)
    for run in np.flatnonzero(keep):
        yield station[run], slice(first[run], stop[run]), minutes[run] / 60


def _is_at_rest(series: Traces, station: int, span: slice, hours: float) -> bool:
    """Whether a run at a resting value is short enough, and was reached or left gently."""
    rest, row = series.variable.checks.rest, series.values[station]
    if rest is None or hours > rest.hours:
        return False
    before, after = row[: span.start], row[span.stop :]
    around = np.concatenate([before[~np.isnan(before)][-2:-1], after[~np.isnan(after)][:1]])
    return not len(around) or bool(np.abs(around - row[span.start]).min() <= rest.within)


def _movement(series: Traces, neighbours: Ints, span: slice) -> float:
    """The median of the neighbours' ranges."""
    rows = (row[~np.isnan(row)] for row in series.values[neighbours[neighbours >= 0], span])
    return float(np.median([_extent(row, series.period) for row in rows if len(row) > 1] or [0]))


def _extent(values: Floats, period: float) -> float:
    if not period:
        return float(np.ptp(values))
    # A vane points everywhere for a moment, so its extremes say nothing.
    turns = np.exp(2j * np.pi * values / period)
    return float(np.ptp(np.quantile(np.angle(turns * turns.sum().conj()), [0.1, 0.9])) * period / (2 * np.pi))


def _frozen_stations(variables: list[Repeats], watch: Watch) -> Mask:
    """Where everything that a station reports repeats at once, two telling instruments among them."""
    shape = variables[0].present.shape
    present, changed, witnesses = np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(shape, np.uint16)
    for each in variables:
        present |= each.present
        changed |= each.present ^ each.repeated
        witnesses += each.telling
    still = present & ~changed
    frozen = np.zeros(shape, bool)
    step_minutes = variables[0].series.step_minutes
    for station, first, stop, minutes in (
        _stretches(still, present, step_minutes, STATION_HOURS) if witnesses.max() > 1 else ()
    ):
        counted = witnesses[station, first:stop] > 1
        if counted.any():
            evidence = sum(
                each.surprisal[station] * (each.telling[station, first:stop] & counted).sum() for each in variables
            )
            if evidence >= CONVINCING:
                frozen[station, first:stop] = True
                grounds = _stood("Every instrument of the station", minutes / 60, STATION_HOURS), _evidence(evidence)
                watch.note(Check.FROZEN, watch.variable, station, slice(first, stop), *grounds)
    return frozen


def _frozen_network(repeats: Repeats, watch: Watch) -> Mask:
    """Where nearly every station stands still for hours at once."""
    step_minutes = repeats.series.step_minutes
    reporting = repeats.present.sum(0, dtype=np.int32)
    quiet = repeats.repeated.sum(0, dtype=np.int32) >= np.maximum(NETWORK_SHARE * reporting, 2)
    frozen = np.zeros_like(repeats.repeated)
    fine = repeats.surprisal >= NETWORK_SURPRISAL * min(1, step_minutes / INDEPENDENT_MINUTES)
    for _, first, stop, minutes in _stretches(quiet[None], reporting[None] > 0, step_minutes, NETWORK_HOURS):
        present, repeated = repeats.present[:, first:stop], repeats.repeated[:, first:stop]
        held = np.zeros_like(repeated)
        for station, start, end, _ in _stretches(repeated.copy(), present.copy(), step_minutes, NETWORK_HOURS):
            held[station, start:end] = repeated[station, start:end]
        telling = held & repeats.telling[:, first:stop] & fine[:, None]
        witnesses = telling.sum(0)
        agreed = (witnesses > 1) & (2 * witnesses > reporting[first:stop])
        surprisal = repeats.surprisal @ telling * np.minimum(1, NETWORK_WITNESSES / np.maximum(witnesses, 1))
        if (evidence := surprisal[agreed].sum()) >= CONVINCING:
            frozen[:, first:stop] = held
            if frozen[watch.site, watch.instant]:
                grounds = _stood("Nearly every station", minutes / 60, NETWORK_HOURS), _evidence(float(evidence))
                watch.note(Check.FROZEN, repeats.series.variable.name, watch.site, slice(first, stop), *grounds)
    return frozen


@compiled()
def _changes(values: Floats, period: float) -> tuple[Mask, Floats, float]:
    """Where a reading repeats the one before; each station's smallest change; the mean change."""
    repeated = np.zeros(values.shape, np.bool_)
    smallest = np.full(len(values), np.inf)
    total, count = 0.0, 0
    for station, row in enumerate(values):
        before, least = np.nan, np.inf
        for now in range(len(row)):
            if np.isnan(row[now]):
                continue
            if not np.isnan(before):
                change = abs(difference(row[now], before, period))
                repeated[station, now] = change == 0
                least = min(least, change if change else np.inf)
                total += change
                count += 1
            before = row[now]
        smallest[station] = least
    return repeated, smallest, total / max(count, 1)


@compiled()
def _stretches(held: Mask, present: Mask, step_minutes: float, hours: float) -> Ints:
    """Row, first column, stop and minutes of each stretch of `hours` or more in which all `present` are `held`."""
    found = []
    for row in range(len(held)):
        first, last, minutes = 0, -1, 0.0
        for now in range(held.shape[1] + 1):
            if now < held.shape[1] and not present[row, now]:
                continue
            if now < held.shape[1] and held[row, now]:
                first = first if minutes else now
                minutes += min((now - last) * step_minutes, max(step_minutes, LONGEST_GAP_MINUTES))
            else:
                if minutes >= 60 * hours:
                    found.append((row, first, last + 1, int(minutes)))
                minutes = 0.0
            last = now
    table = np.empty((len(found), 4), np.int64)
    for number, stretch in enumerate(found):
        table[number, 0], table[number, 1], table[number, 2], table[number, 3] = stretch
    return table
