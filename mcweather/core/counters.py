"""From a running counter, such as a rain gauge's, to the amount since the reading before."""

import numpy as np
import pandas as pd

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.intervals import REACH

# In the variable's units. A weighing gauge sags this much by evaporation and noise.
NOISE = 1.0
# A counter that falls to no more than this may have started again from zero.
RESTART = 20.0
# From an empty gauge and back, less than this is a shower just before a reset.
LAST_SHOWER = 3.0
LONGEST_GLITCH = 6  # readings


def _noise(counts: Floats) -> Floats:
    return np.minimum(NOISE, counts / 10)


def glitches(counts: Floats) -> Mask:
    """The readings that leave the count, only for it to carry on from where it was."""
    found = np.zeros(len(counts), bool)
    # Whether it leaves upwards or downwards, a glitch holds a fall.
    for fall in np.flatnonzero(counts[:-1] - counts[1:] > _noise(counts[:-1])) + 1:
        if found[fall - 1] or found[fall]:
            continue
        zeros = int(np.argmax(counts[fall:] > 0)) if counts[fall - 1] > RESTART else 0
        ways = [slice(fall, fall + zeros)] if zeros else []
        for length in range(1, LONGEST_GLITCH + 1):
            ways += [slice(fall, fall + length), slice(fall - length, fall)]
        for away in (way for way in ways if way.start > 0 and way.stop < len(counts) and not found[way.start - 1]):
            if _returns(counts[away.start - 1], counts[away], counts[away.stop]):
                found[away] = True
                break
    return found


def _returns(before: float, away: Floats, after: float) -> bool:
    """Whether the readings `away` lie off the way from `before` to `after`, and are no rain around a reset."""
    low, high = before - _noise(np.array(before)), after + _noise(np.array(after))
    if after < low or ((away >= low) & (away <= high)).any():
        return False
    if away[0] > high and away[-1] > high:
        return bool(
            after > RESTART or (after - before < away.min() - after and (after > NOISE or away.min() > LAST_SHOWER))
        )
    at_once = after - before < before - away[-1] and (before - away[-1] > NOISE or (after == before and len(away) == 1))
    return bool(before > RESTART or at_once)


def amounts(times: Ints, counts: Floats, follows: Mask) -> Floats:
    """The amount since the reading before; NaN where it cannot be known. `follows` is where no reading was lost."""
    before = np.r_[np.nan, counts[:-1]]
    reset = before - counts > _noise(before)
    # Between resets only a new high counts, so that noise adds up to nothing. The lift keeps earlier highs out.
    lift = reset.cumsum() * np.ceil(np.ptp(counts) + 1)
    high = pd.Series(counts + lift, times.astype("M8[ms]")).rolling(f"{REACH}ms", closed="left").max().to_numpy()
    rise = (counts - np.fmax(high - lift, before)).clip(0)
    # After a reset during an outage, what fell before the reset is lost.
    return np.where(reset, np.where((counts <= RESTART) & follows, counts, np.nan), rise).round(6)
