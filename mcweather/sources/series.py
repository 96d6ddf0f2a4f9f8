"""From the readings of one series to its observations on the grid, joined to those of earlier deliveries."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mcweather.arrays import Ints
from mcweather.flags import Check
from mcweather.quality.slots import Grid, Slots, to_slots
from mcweather.sources.counters import amounts, without_dropouts
from mcweather.variables import Variable

# An edge's qc also tells at which end of its delivery it lay, in two bits that are never given with data.
OPENS, CLOSES = 1, 2
EARLIER = -1  # the origin of another delivery's edge


@dataclass(frozen=True)
class Gridded:
    observations: np.ndarray
    edges: np.ndarray


def _joined(own: np.ndarray, others: np.ndarray, intervals: Ints) -> tuple[np.ndarray, Ints]:
    others = others.compress(~np.isin(others["time"], own["time"]))
    if not len(others):
        return own, intervals
    others["series"], others["origin"] = own["series"][0], EARLIER
    both = np.concatenate([own, others], dtype=own.dtype)
    both = both.take(np.argsort(both["time"]))
    return both, intervals[np.searchsorted(own["time"], both["time"]).clip(max=len(own) - 1)]


def _observations(readings: np.ndarray, slots: Slots) -> np.ndarray:
    rows = readings.take(slots.last)
    rows["time"], rows["value"], rows["qc"] = slots.time, slots.value, slots.bits(readings["qc"])
    return rows


def _edges(readings: np.ndarray, grid: Grid, reach: int) -> np.ndarray:
    """The readings of the first and last interval, and of `reach` intervals further in."""
    slots = grid.ending(readings["time"])
    ends = OPENS * (slots <= slots[0] + reach * grid.step) + CLOSES * (slots >= slots[-1] - reach * grid.step)
    edges = readings.compress(ends > 0)
    edges["qc"] |= ends[ends > 0].astype(np.uint16)
    return edges


def measured(
    own: np.ndarray, others: np.ndarray, intervals: Ints, variable: Variable, grid: Grid, tally: Counter[str]
) -> Gridded:
    """`others` are edges of the same series; they complete the intervals that `own` has a part of."""
    finer = intervals < grid.step
    others = others.compress(np.isin(grid.ending(others["time"]), grid.ending(own["time"][finer])))
    readings, intervals = _joined(own, others, intervals)
    slots = to_slots(readings["time"], readings["value"], intervals, variable, grid, tally)
    rows = _observations(readings, slots)
    rows["qc"] &= ~np.uint16(OPENS | CLOSES)
    if variable.aggregation == "sum":
        coarse = intervals[slots.last] > grid.step
        rows["qc"][coarse] |= int(Check.ACCUMULATED)
        tally["coarse"] += int(coarse.sum())
    return Gridded(rows, _edges(own, grid, 0) if finer.any() else own[:0])


def counted(
    own: np.ndarray, others: np.ndarray, intervals: Ints, variable: Variable, grid: Grid, tally: Counter[str]
) -> Gridded:
    """Amounts per step from a counter. One that follows a gap is the total over that gap, and is marked so."""
    sound = (own["qc"] & int(Check.PROVIDER_REJECTED) == 0) & (own["value"] >= 0)
    own, intervals = own.compress(sound), intervals[sound]
    if not len(own):
        return Gridded(own, own)
    readings, intervals = _joined(own, others, intervals)
    point = variable.model_copy(update={"aggregation": "point"})
    rows = _observations(readings, to_slots(readings["time"], readings["value"], intervals, point, grid, tally))
    rows = rows.take(without_dropouts(rows["value"]))
    before, after, steps = rows[:-1], rows[1:].copy(), np.diff(rows["time"]) // grid.step
    foreign_before, foreign_after = before["origin"] == EARLIER, after["origin"] == EARLIER
    # What looks like a gap beside another delivery's edge is none if that delivery goes on into it.
    covered = (foreign_before & (before["qc"] & CLOSES == 0)) | (foreign_after & (after["qc"] & OPENS == 0))
    wanted = ~(foreign_before & foreign_after) & ((steps == 1) | ~covered)
    after["value"] = amounts(rows["value"], steps) if len(rows) else []
    after["qc"] &= ~np.uint16(OPENS | CLOSES)
    after["qc"][steps > 1] |= int(Check.ACCUMULATED)
    tally["reset"] += int(np.count_nonzero(wanted & np.isnan(after["value"])))
    edges = _edges(own, grid, int((intervals < grid.step).any()))
    return Gridded(after.compress(wanted & ~np.isnan(after["value"])), edges)
