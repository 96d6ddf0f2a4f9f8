"""Draws of the shares of a total that was measured over several steps. Each keeps the sum.

The total falls as a few equal showers, each in a step chosen by the shares; their number gives the stated errors.
"""

import numpy as np

from mcweather.core.arrays import Floats, Ints
from mcweather.core.runs import run_bounds
from mcweather.filling.ensemble import noise
from mcweather.filling.ensemble.blocks import block_days
from mcweather.filling.ensemble.tracks import Cells, Track, cells_of
from mcweather.methods.base import TINY

# A block is drawn a little beyond its end, to the end of a local day.
OVERHANG_DAYS = 2


def draw_shares(track: Track, cells: Cells, keys: noise.Keys, count: int) -> Floats:
    """(count, cells). `keys` has one for each station."""
    rows, columns = cells_of(track.shared)
    starts = _spans(track, rows, columns)
    span = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    wanted = np.searchsorted(columns * len(track.values) + rows, cells[1] * len(track.values) + cells[0])
    values, variance = track.values[rows, columns], np.nan_to_num(track.error[rows, columns]).astype(float) ** 2
    total, scatter = np.add.reduceat(values, starts), np.add.reduceat(variance, starts)
    chance = values / (total[span] + TINY**2)
    # The multinomial's Σ variance = total² Σ p (1 − p) / showers.
    showers = total**2 * np.add.reduceat(chance * (1 - chance), starts) / (scatter + TINY**2)
    lengths = np.bincount(span)
    drawn = np.tile(values[wanted], (count, 1))
    needed = np.unique(span[wanted])
    for one in needed[(total[needed] > 0) & (scatter[needed] > 0)]:
        first, number = starts[one], int(np.clip(round(showers[one]), 1, 4 * lengths[one]))
        rng = noise.generator(keys[columns[first]], track.first + int(rows[first]))
        own = chance[first : first + lengths[one]]
        fallen = rng.multinomial(number, own / own.sum(), count) * (total[one] / number)
        low, high = np.searchsorted(wanted, [first, first + lengths[one]])
        drawn[:, low:high] = fallen[:, wanted[low:high] - first]
    return drawn


def _spans(track: Track, rows: Ints, columns: Ints) -> Ints:
    """Where each total's shares start. One that two blocks cannot both see whole is cut where they meet."""
    closed = np.r_[0, np.cumsum(track.closes[rows, columns])[:-1]]
    bounds = run_bounds(columns, rows - np.arange(len(rows)), closed)
    span = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    days = block_days(track.step)
    reach = np.maximum(rows - rows[bounds[:-1]][span], rows[bounds[1:] - 1][span] - rows)
    meeting = (track.first + rows - 1) % (days * track.steps_per_day) == 0
    return np.union1d(bounds[:-1], np.flatnonzero(meeting & (reach > (days - OVERHANG_DAYS) * track.steps_per_day)))
