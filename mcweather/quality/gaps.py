"""Find the gaps in a matrix, and list those of a result."""

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.arrays import Floats, Ints, Mask
from mcweather.flags import Reason, Status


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


def find_gaps(result: xr.Dataset) -> pd.DataFrame:
    """A row per unbroken stretch that was filled, or that was left missing for one reason."""
    tables = []
    for name in (str(name) for name in result if f"{name}_status" in result):
        absent, reasons = result[f"{name}_status"].values != Status.OBSERVED, result[f"{name}_reason"].values
        for reason in Reason:
            column, first, length = runs(absent & (reasons == reason))
            stretch = {
                "station": result.station.values[column],
                "variable": name,
                "start": result.time.values[first],
                "end": result.time.values[first + length - 1],
                "steps": length,
                "filled": reason == Reason.NONE,
                "reason": reason.name.lower() if reason else None,
            }
            tables.append(pd.DataFrame(stretch))
    return pd.concat(tables).sort_values(["variable", "station", "start"], ignore_index=True)
