"""List the gaps of a result."""

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.result import series_names
from mcweather.core.runs import runs
from mcweather.flags import Reason, Status


def find_gaps(result: xr.Dataset) -> pd.DataFrame:
    """A row per unbroken stretch that was filled, or that was left missing for one reason.

    Parameters
    ----------
    result : xarray.Dataset
        As `mcweather.fill` returns it.

    Returns
    -------
    pandas.DataFrame
        `station`, `variable`, `start`, `end` (included), `steps`, `filled` and `reason`.

    Examples
    --------
    >>> import mcweather, pandas as pd
    >>> times = pd.date_range("2024-06-01", periods=4, freq="10min")
    >>> table = pd.DataFrame({"time": times, "station": "A", "air_temperature": [10, None, None, 13]})
    >>> find_gaps(mcweather.fill(table))["steps"].tolist()
    [2]
    """
    tables = []
    for name in series_names(result):
        absent, reasons = result[f"{name}_status"].values != Status.OBSERVED, result[f"{name}_reason"].values
        # Each table has a price, and most reasons do not occur.
        for reason in map(Reason, np.union1d(reasons[absent], [Reason.NONE]).tolist()):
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
