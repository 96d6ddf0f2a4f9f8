"""Runs of True in a mask, and distances along them."""

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask


def runs(mask: Mask) -> tuple[Ints, Ints, Ints]:
    """The column, first row and length of each run of True down the columns."""
    column, row = np.nonzero(np.diff(mask.T, axis=1, prepend=False, append=False))
    return column[::2], row[::2], row[1::2] - row[::2]


def steps_to_observations(observed: Mask) -> tuple[Floats, Floats]:
    """Steps back to the last observation and on to the next, down each column; 0 at one, inf if there is none."""
    row = np.arange(len(observed), dtype=np.float32).reshape(-1, *[1] * (observed.ndim - 1))
    last = np.maximum.accumulate(np.where(observed, row, -np.inf), axis=0)
    following = np.minimum.accumulate(np.where(observed, row, np.inf)[::-1], axis=0)[::-1]
    return row - last, following - row


def gap_depth(observed: Mask) -> Floats:
    """Steps to the nearest observation in the same column."""
    return np.minimum(*steps_to_observations(observed))


def run_bounds(*keys: np.ndarray) -> Ints:
    """Where each run of equal keys starts, and the end."""
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.r_[0, np.flatnonzero(changes) + 1, len(keys[0])] if len(keys[0]) else np.zeros(1, int)
