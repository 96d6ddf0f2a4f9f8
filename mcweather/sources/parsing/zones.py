"""From local times to UTC, across the clock changes."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.steps import NO_TIME


def to_utc(times: Ints, zone: tzinfo) -> tuple[Ints, Ints]:
    """UTC, taking the first pass of a repeated hour, and how much later the second pass is (else zero).

    A time that the clocks skip becomes `NO_TIME`.
    """
    positions, found = pd.factorize(times)
    local = pd.DatetimeIndex(found.astype("M8[ms]"))
    one, other = (
        local.tz_localize(zone, ambiguous=np.full(len(local), summer), nonexistent="NaT").as_unit("ms").asi8
        for summer in (True, False)
    )
    return np.minimum(one, other)[positions], np.where(one == NO_TIME, 0, abs(other - one))[positions]


def second_pass(times: Ints, values: Floats) -> Mask | None:
    """Which of one series' rows in a repeated hour belong to its second pass; None if their order does not tell.

    The rows are in the order in which they were written.
    """
    back = np.flatnonzero(np.diff(times) < 0)
    passes = np.split(np.column_stack([times, values]), back + 1)
    # Overlapping exports hold both passes more than once.
    if len(back) % 2 and all(np.array_equal(a, b, equal_nan=True) for a, b in zip(passes, passes[2:], strict=False)):
        return np.searchsorted(back, np.arange(len(times))) % 2 == 1
    rows = pd.DataFrame({"time": times, "value": values})
    occurrence = rows.groupby("time").cumcount().to_numpy()
    counts = rows.groupby("time")["time"].transform("size").to_numpy()
    alike = rows.groupby("time")["value"].nunique(dropna=False).max() == 1
    # Sorted by local time, as an hourly table is too; or in any order, where the order makes no difference.
    if (counts % 2 == 0).all() and (alike or (not len(back) and counts.max() == 2)):
        return occurrence >= counts / 2
    return None
