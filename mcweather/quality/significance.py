"""Whether a shift of a sensor's residual is more than its weather does.

A stretch is compared with the weeks on either side, and is a fault if all of these hold:

- It is off by the variable's `offset` or `ratio`, and by more if it lasts under a week: 2.6 times as much for one day.
- It stands out from the station's own weather by about 5 standard deviations, and by 7.5 or more for one day. What goes
  with the variable's level, the wind's direction or the `opposes` variable is taken out first, so foehn passes.
- It remains whichever neighbour is left out.
- If it is long, it begins or ends in a step, or is a large drift. The seasons move stations too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mcweather.core.arrays import Floats
from mcweather.core.compiled import compiled
from mcweather.quality.comparison import Comparison
from mcweather.quality.grounds import Ground
from mcweather.quality.stretches import Shift, weighted_median

# A stretch is compared with so many days on each side, and needs the fewest in all.
REFERENCE_DAYS = 42
FEWEST_REFERENCE_DAYS = 4
FEWEST_DAYS = 0.3
# Weather has a long memory: the variance of a mean falls only as this power of its days.
MEMORY = 0.6
# The standard deviations that a long fault needs, and one of a day more: short spells of weather have heavy tails.
CONVINCING = 4.3
BRIEF = 3.2
# A shift under this many times the variable's threshold needs more, as seasons make such shifts too.
PLAIN = 2.5
# So does one in a record shorter than this, which has seen less of the station's weather.
SEASONED_DAYS = 56
# A fault shorter than this must exceed the variable's threshold, by the root of how much shorter.
FULL_DAYS = 7
# Of two levels the earlier is the sound one, unless it fills less than this share of the record.
EARLY = 1 / 3
# A long fault is judged by so many days at either edge.
EDGE_DAYS = 12
# A drift that has not ended in a step must reach this many times the variable's threshold.
DRIFT = 2.5
# The share of a shift that must be left, whichever neighbour is left out.
SECOND_OPINION = 0.6
RIDGE_DAYS = 3
# A residual that is more than this many times as restless as usual looks like weather.
STIRRED = 1.2


@dataclass(frozen=True)
class Record:
    """One sensor's residuals. They are 0, and have no weight, where they are unknown or were set aside."""

    residual: Floats
    weight: Floats
    per_day: int

    @classmethod
    def of(cls, comparison: Comparison, station: int) -> Self:
        weight = np.where(np.isnan(comparison.sound[station]), 0, comparison.weight[station]).astype(float)
        return cls(np.where(weight > 0, comparison.residual[station], 0).astype(float), weight, comparison.per_day)

    def within(self, first: int, stop: int) -> Floats:
        """The weights of these blocks alone."""
        weight = np.zeros_like(self.weight)
        weight[max(first, 0) : stop] = self.weight[max(first, 0) : stop]
        return weight

    def around(self, first: int, stop: int) -> Floats:
        """The weights of the reference days on both sides of these blocks."""
        days = np.cumsum(self.weight)
        near = (days >= days[first] - REFERENCE_DAYS) & (days <= days[stop - 1] + REFERENCE_DAYS)
        return near * (self.weight - self.within(first, stop))

    def level(self, weight: Floats) -> float:
        return weighted_median(self.residual, weight)

    def near(self, weight: Floats, days: float, *, last: bool = False) -> Floats:
        """The first or the last days of these weights."""
        return weight * ((np.cumsum(weight[::-1])[::-1] if last else np.cumsum(weight)) <= days)

    def given(self, weather: Floats, reference: Floats) -> Record:
        """Less what the rows of `weather` explain of it on the reference days. NaN there is the usual weather."""
        known = ~np.isnan(weather)
        enough = known @ reference > reference.sum() / 2
        if not enough.any():
            return self
        known, weather = known[enough], np.nan_to_num(weather[enough])
        apart = known * (weather - (weather @ reference / (known @ reference))[:, None])
        apart /= np.sqrt(apart**2 @ reference / reference.sum())[:, None] + 1e-6
        weighted = apart * reference
        slopes = np.linalg.solve(weighted @ apart.T + RIDGE_DAYS * np.eye(len(apart)), weighted @ self.residual)
        return Record(self.residual - slopes @ apart, self.weight, self.per_day)


@dataclass(frozen=True)
class Trial:
    """One variable's comparison, with the others that can explain a shift of it as weather."""

    comparison: Comparison
    opposite: Comparison | None = None
    vanes: Comparison | None = None

    def grounds(self, station: int, shift: Shift) -> tuple[Ground, ...]:
        """Empty unless a shift is large enough to matter, beyond the station's weather and no one neighbour's doing."""
        record = Record.of(self.comparison, station)
        inside, reference = record.within(shift.first, shift.stop), record.around(shift.first, shift.stop)
        before, after = record.within(0, shift.first), record.within(shift.stop, len(inside))
        if inside.sum() < FEWEST_DAYS or reference.sum() < FEWEST_REFERENCE_DAYS:
            return ()
        if not is_minority(before.sum(), inside.sum(), after.sum()):
            return ()
        # The seasons move a station too, but slowly. So a fault must show at an edge, or be a large drift.
        opening, closing = record.near(inside, EDGE_DAYS), record.near(inside, EDGE_DAYS, last=True)
        before, after = record.near(before, 2 * EDGE_DAYS, last=True), record.near(after, 2 * EDGE_DAYS)
        if shift.drifts:
            closing = closing * (np.arange(len(inside)) >= (shift.first + shift.stop) // 2)
            large = abs(shift.size) > DRIFT * self.comparison.least_shift
            contrasts = [(closing, after), *[(closing, reference)] * large]
        elif inside.sum() > 1.5 * EDGE_DAYS:
            contrasts = [(opening, before), (closing, after)]
        else:
            contrasts = [(inside, reference)]
        return next(filter(None, (self._stands_out(record, station, shift, *pair) for pair in contrasts)), ())

    def _stands_out(
        self, record: Record, station: int, shift: Shift, inside: Floats, reference: Floats
    ) -> tuple[Ground, ...]:
        if inside.sum() < FEWEST_DAYS or reference.sum() < FEWEST_REFERENCE_DAYS:
            return ()
        size = record.level(inside) - record.level(reference)
        length = float(record.weight.sum() * np.count_nonzero(inside) / np.count_nonzero(record.weight))
        least = self.comparison.least_shift * max(1, np.sqrt(FULL_DAYS / length))
        if size * np.sign(shift.size) < least:
            return ()
        record = record.given(self._weather(station), record.around(shift.first, shift.stop))
        needed = CONVINCING + BRIEF / inside.sum() ** 0.7
        needed *= max(PLAIN * self.comparison.least_shift / abs(size), 1) ** (1 / 3)
        needed *= max(SEASONED_DAYS / float(record.weight.sum()), 1) ** (1 / 4)
        if (deviations := _deviations(record, shift, inside, reference, size, length)) < needed:
            return ()
        if not (self.comparison.second_opinions(station, inside, reference) / size).min() > SECOND_OPINION:
            return ()
        return (
            self.comparison.ground("Shift against the neighbours", size, least),
            Ground("In standard deviations of the station's own weather", deviations, float(needed), "1"),
        )

    def _weather(self, station: int) -> Floats:
        """What a sound station's residual goes with: the level, the wind's direction, and warmth with dryness."""
        rows = [] if self.comparison.period else [self.comparison.expected(station)]
        if self.opposite is not None:
            rows.append(self.opposite.residual[station] + 0 * self.opposite.sound[station])
        if self.vanes is not None:
            angle = np.radians(self.vanes.expected(station))
            rows += [wave(turns * angle) for wave in (np.sin, np.cos) for turns in (1, 2)]
        return np.array(rows, float).reshape(-1, self.comparison.blocks.shape[1])


@compiled()
def is_minority(before: float, inside: float, after: float) -> bool:
    """Whether a stretch can be the faulty part of a record, by its days and those on its two sides."""
    share = inside / (before + inside + after)
    return min(before, after) >= FULL_DAYS or share <= (EARLY if before < after else 1 - EARLY)


@compiled()
def daily_spread(residual: Floats, weight: Floats, per_day: int) -> float:
    """The standard deviation of a usual day's mean, from the changes over three days, which a fault hardly alters."""
    days = len(residual) // per_day
    means, variances, count = np.zeros(days), np.zeros(days), 0
    for day in range(days):
        total, weights = 0.0, 0.0
        for now in range(day * per_day, (day + 1) * per_day):
            if weight[now] > 0:
                total, weights = total + weight[now] * residual[now], weights + weight[now]
        if weights > 0:
            means[count], variances[count] = total / weights, weights**-MEMORY
            count += 1
    lag = min(3, count // 3)
    if lag == 0:
        return np.inf
    changes, capped = np.empty(count - lag), 0.0
    for day in range(count - lag):
        changes[day] = abs(means[day + lag] - means[day]) / np.sqrt(variances[day] + variances[day + lag])
    cap = 3 * changes.mean()
    for change in changes:
        capped += min(change, cap)
    return 1.3 * capped / len(changes)


def _deviations(record: Record, shift: Shift, inside: Floats, reference: Floats, size: float, length: float) -> float:
    """By how many standard deviations the stretch stands out."""
    level, outside = record.level(reference), record.weight - record.within(shift.first, shift.stop)
    left = record.level(inside) - level
    days, residual = inside.sum(), record.residual - level
    quick = daily_spread(residual, outside, record.per_day) * np.sqrt(days**-MEMORY + reference.sum() ** -MEMORY)
    slow = _spell_spread(residual, outside, min(length, outside.sum() / 6) * record.per_day) / days ** (MEMORY / 2)
    # A fault moves the residual as a whole. Weather also stirs it up.
    blocks = np.arange(len(inside))
    course = left + shift.drifts * shift.size * (blocks - blocks @ inside / days) / (shift.stop - shift.first)
    stirred = np.average(np.abs(residual - course), weights=inside * np.sqrt(record.weight))
    usual = np.average(np.abs(residual), weights=reference * np.sqrt(record.weight))
    spread = quick ** (2 / 3) * slow ** (1 / 3) * np.clip(stirred / (STIRRED * usual + 1e-12), 1, 5) ** 0.7
    return float(abs(size) * min(left / size, 1) / (spread + 1e-12))


def _spell_spread(residual: Floats, weight: Floats, blocks: float) -> float:
    """The root mean square of the means of spells this long, brought to a day. It knows the station's rare weather."""
    span = max(1, int(blocks))
    days, sums = (np.r_[0, np.cumsum(each)] for each in (weight, weight * residual))
    days, sums = days[span:] - days[:-span], sums[span:] - sums[:-span]
    full = days > 0.3 * days[days > 0].mean()
    return float(np.sqrt(np.mean(sums[full] ** 2 * days[full] ** (MEMORY - 2))))
