"""Readings that claim the same time: the repeated hour of a clock change, repeated rows, and later files."""

from collections import Counter
from itertools import pairwise

import numpy as np

from mcweather.arrays import Ints
from mcweather.errors import InputError
from mcweather.quality.steps import DAY, HOUR, MINUTE, spoken
from mcweather.sources.spool import Spool
from mcweather.sources.table import shown
from mcweather.sources.zones import second_pass


def run_bounds(*keys: np.ndarray) -> Ints:
    """Where each run of equal keys starts, and the end."""
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.r_[0, np.flatnonzero(changes) + 1, len(keys[0])] if len(keys[0]) else np.zeros(1, int)


def place_repeated_hours(readings: np.ndarray, spool: Spool, tally: Counter[str]) -> None:
    """Move the second pass of each repeated hour to its own times. The readings are in the order of reading."""
    folded = np.flatnonzero(readings["later_minutes"])
    # Number the clock changes; one can reach over midnight.
    change = np.unique(readings["time"][folded] // DAY)
    change = np.cumsum(np.diff(change, prepend=change[:1]) > 1)[
        np.searchsorted(change, readings["time"][folded] // DAY)
    ]
    order = np.lexsort((change, readings["series"][folded]))
    folded, change = folded[order], change[order]
    tables = np.array([origin.table for origin in spool.origins])
    for start, stop in pairwise(run_bounds(readings["series"][folded], change)):
        rows = folded[start:stop]
        series = readings["time"][
            slice(*np.searchsorted(readings["series"], readings["series"][rows[0]] + np.arange(2)))
        ]
        rows = rows[::-1] if np.sign(np.diff(series)).sum() < -len(series) / 2 else rows
        if _place(readings, rows):
            continue
        # A later file may correct an earlier one, and then each has both passes.
        for one_file in np.split(rows, run_bounds(tables[readings["origin"][rows]])[1:-1]):
            if not _place(readings, one_file):
                tally["unplaced"] += int(np.count_nonzero(~np.isnan(readings["value"][one_file])))
                readings["value"][one_file] = np.nan


def _place(readings: np.ndarray, rows: Ints) -> bool:
    second = second_pass(readings["time"][rows], readings["value"][rows])
    if second is not None:
        readings["time"][rows[second]] += readings["later_minutes"][rows[second]].astype(np.int64) * MINUTE
    return second is not None


def without_repeats(readings: np.ndarray, spool: Spool, tally: Counter[str], *, refuse: bool) -> np.ndarray:
    """Sorted by series and time, with the most checked, and then the last read, of those that share both."""
    series, time = readings["series"], readings["time"]
    if ((np.diff(time) > 0) | (np.diff(series) > 0)).all():
        return readings
    readings = readings.take(np.lexsort((readings["level"], time, series)))
    same = (np.diff(readings["series"]) == 0) & (np.diff(readings["time"]) == 0)
    differ = same & (np.diff(readings["value"]) != 0) & ~readings["retracted"][1:] & ~readings["retracted"][:-1]
    tables = np.array([origin.table for origin in spool.origins])[readings["origin"]]
    clashes = np.flatnonzero(differ & (np.diff(tables) == 0) & (np.diff(readings["level"]) == 0))
    if refuse and len(clashes):
        raise _clash(readings, clashes, spool)
    tally["superseded"] += int(differ.sum())
    return readings.compress(np.append(~same, True))


def _clash(readings: np.ndarray, clashes: Ints, spool: Spool) -> InputError:
    one, other = readings[clashes[0]], readings[clashes[0] + 1]
    origin = list(spool.origins)[one["origin"]]
    station, _ = list(spool.series)[one["series"]]
    text = (
        f"{origin.place}, {origin.row_word}s {one['row']} and {other['row']}: {shown(origin.column)} of station "
        f"{shown(station)} is both {one['value']:g} and {other['value']:g} at {spoken(one['time'])}. "
    )
    times = readings["time"][clashes]
    if origin.assumed_utc and np.ptp(times[abs(times - one["time"]) < 100 * DAY]) <= HOUR:
        hour = spoken(one["time"] // HOUR * HOUR)
        text += (
            f"If the hour from {hour} comes twice because the clocks went back, declare the time zone, as in "
            'timezone = "Europe/Brussels". '
        )
    elif len(clashes) > len(readings) / 4:
        text += 'If the table holds several stations, declare their column: columns.station = "its name". '
    return InputError(text + 'If later rows correct earlier ones, declare duplicates = "last".')
