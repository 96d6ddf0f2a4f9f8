"""A fault as the searches see it, and the stretch of time that the evidence points to."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.core.compiled import compiled
from mcweather.core.faults import Kind
from mcweather.quality.grounds import Ground

MEETING_HOURS = 3


class Stretch(NamedTuple):
    """`first` and `stop` count hours from the midnight before the data, and may lie outside the data."""

    station: int
    kind: Kind
    first: int
    stop: int
    size: float
    # Empty for one that is carried on from an earlier night.
    grounds: tuple[Ground, ...] = ()

    def moved(self, hours: int) -> Stretch:
        return self._replace(first=self.first + hours, stop=self.stop + hours)

    @property
    def hours(self) -> slice:
        return slice(max(self.first, 0), max(self.stop, 0))


class Shift(NamedTuple):
    """In blocks. `size` is the shift of the residual from its sound level: for a drift, at its end."""

    first: int
    stop: int
    size: float
    drifts: bool = False
    grounds: tuple[Ground, ...] = ()


def evidence_of(residual: Floats, size: float) -> Floats:
    """For the level `size` against the level 0, from −1 to 1."""
    return np.clip(2 * residual / size - 1, -1, 1)


def reach(evidence: Floats) -> int:
    """How many of the first items add up to the most."""
    return int(np.r_[0, np.nancumsum(evidence)].argmax())


@compiled()
def strongest_run(evidence: Floats) -> tuple[int, int, float]:
    """The first, the stop and the sum of the run with the greatest sum. NaN counts as 0."""
    best, first, total = (0, 0, 0.0), 0, 0.0
    for now, value in enumerate(evidence):
        if total <= 0:
            first, total = now, 0.0
        total += 0 if np.isnan(value) else value
        if total > best[2]:
            best = (first, now + 1, total)
    return best


def weighted_median(values: Floats, weights: Floats) -> float:
    """NaN if nothing has weight."""
    values, weights = values[weights > 0], weights[weights > 0]
    if not len(values):
        return np.nan
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(reached, reached[-1] / 2)]])


def joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    """One variable's, none overlapping another of its station. Those that meet and are alike become one."""
    result: list[Stretch] = []
    for stretch in sorted(stretches, key=lambda each: (each.station, each.first, -each.stop)):
        last = result[-1] if result and result[-1].station == stretch.station else None
        if last and stretch.first <= last.stop + MEETING_HOURS and _are_alike(last, stretch):
            longer = max(last, stretch, key=lambda each: each.stop - each.first)
            result[-1] = longer._replace(first=last.first, stop=max(last.stop, stretch.stop))
        elif stretch.stop > (first := max(stretch.first, last.stop) if last else stretch.first):
            result.append(stretch._replace(first=first))
    return result


def _are_alike(one: Stretch, other: Stretch) -> bool:
    if one.kind != other.kind and {one.kind, other.kind} != {Kind.OFFSET, Kind.DRIFT}:
        return False
    if one.kind == Kind.CLOCK:
        return one.size == other.size
    neutral = 1 if one.kind == Kind.SCALE else 0
    return (one.size > neutral) == (other.size > neutral)
