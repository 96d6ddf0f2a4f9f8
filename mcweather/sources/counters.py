"""From a running counter, such as a rain gauge's, to the amount of each step."""

import numpy as np

from mcweather.arrays import Floats, Ints

# In the variable's units. A weighing gauge sags this much by evaporation and noise.
NOISE = 1.0
# A counter that falls to no more than this has started again from zero.
RESTART = 20.0


def without_dropouts(counts: Floats) -> Ints:
    """The positions to keep: not those at which a gauge reads zero, only to carry on from where it was."""
    counting = np.flatnonzero(counts > 0)
    keep = np.ones(len(counts), bool)
    before, after = counts[counting[:-1]], counts[counting[1:]]
    for hole in np.flatnonzero((np.diff(counting) > 1) & (before > RESTART) & (after >= before)):
        keep[counting[hole] + 1 : counting[hole + 1]] = False
    return np.flatnonzero(keep)


def amounts(counts: Floats, steps: Ints) -> Floats:
    """The amount since the reading before, for each but the first; NaN where it cannot be known.

    `steps` is how many steps each reading lies after the one before.
    """
    fall = counts[:-1] - counts[1:]
    reset = fall > np.minimum(NOISE, counts[:-1] / 10)
    # Between resets only a new high counts, so that noise adds up to nothing.
    high = np.concatenate([np.maximum.accumulate(run) for run in np.split(counts, np.flatnonzero(reset) + 1)])
    # After a reset during an outage, what fell before the reset is lost.
    restarted = np.where((counts[1:] <= RESTART) & (steps == 1), counts[1:], np.nan)
    return np.where(reset, restarted, np.diff(high)).round(9)
