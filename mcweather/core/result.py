"""The result of a fill: for each variable NAME, the series and the companions beside it."""

from collections.abc import Collection
from datetime import timedelta
from math import nan
from typing import TYPE_CHECKING, NamedTuple

from mcweather.core.times import until_end
from mcweather.flags import Check, Method, Reason, Status, words

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import xarray as xr

GRID = ("time", "station")
MEMBER_GRID = ("member", *GRID)
# Of the NetCDF files. Raised only when an older release would misread them.
FILE_FORMAT = 1
# The attributes that say whom the data belongs to.
CREDIT = ("institution", "credit", "license", "acknowledgement")


class Field(NamedTuple):
    """`NAME_<key>`, or NAME itself under the key "value". Floats keep the precision of the observations."""

    key: str
    dtype: str
    sql_type: str
    long_name: str = ""
    standard_name: str = ""
    codes: type[Status | Method | Reason | Check] | None = None
    absent: float = 0

    def of(self, name: str) -> str:
        return name if self.key == "value" else f"{name}_{self.key}"


FIELDS = {
    field.key: field
    for field in (
        Field("value", "f8", "f8", absent=nan),
        Field("status", "u1", "i2", "Origin of the value", "status_flag", Status, Status.MISSING),
        Field("standard_error", "f8", "f8", "Standard error of the estimate", absent=nan),
        Field("method", "u1", "i2", "Method that made the estimate", codes=Method),
        Field("qc", "u2", "i2", "Checks that the observation failed", "quality_flag", Check),
        Field("original", "f8", "f8", "Rejected observation, as it was delivered", absent=nan),
        Field("reason", "u1", "i2", "Why the value was left missing", codes=Reason),
        Field("estimate", "f8", "f8", "Estimate that would stand in place of a suspect observation", absent=nan),
        # In the service's results only.
        Field("run", "i4", "i4", "Run that made the estimate, as in run_id; 0 for none"),
    )
}
COMPANIONS = tuple(key for key in FIELDS if key not in ("value", "run"))


def members_of(name: str) -> str:
    """Members are in results and NetCDF files only, and so are none of `FIELDS`."""
    return f"{name}_members"


def series_names(result: xr.Dataset) -> list[str]:
    return [str(name) for name in result.data_vars if f"{name}_status" in result]


def with_ids(data: xr.Dataset) -> xr.Dataset:
    """With the stations' ids as `station`. A NetCDF file keeps them in `station_id`."""
    if "station_id" in data.dims:
        return data.drop_vars("station", errors="ignore").rename(station_id="station")
    if "station_id" in data.variables and "station" not in data.coords:
        return data.assign_coords(station=data["station_id"].variable).drop_vars("station_id")
    return data


def matrix(result: xr.Dataset, name: str) -> np.ndarray:
    return result[name].transpose(*GRID).to_numpy()


def not_due(result: xr.Dataset, name: str) -> np.ndarray:
    """Where no value is missed: the station has no such instrument, or is out of service."""
    status, reason = matrix(result, f"{name}_status"), matrix(result, f"{name}_reason")
    return (status == Status.MISSING) & ((reason == Reason.NOT_MEASURED) | (reason == Reason.OUT_OF_SERVICE))


def step_of(result: xr.Dataset) -> timedelta:
    return timedelta(minutes=float(result.attrs["step_minutes"]))


def ends_of(result: xr.Dataset) -> pd.DatetimeIndex:
    """The end of each value's interval."""
    times = result.indexes["time"]
    return times + until_end(step_of(result), times[0])


def is_own(companions: Collection[str], meanings: str = "") -> bool:
    """Whether a status holds our codes, by the fields beside it or its `flag_meanings`. A provider's need not."""
    beside = "original" in companions or "standard_error" in companions
    return "status" in companions and (beside or meanings == " ".join(words(Status).values()))


def not_observed(*, own: bool) -> set[str]:
    """The cells of a status column that mark a value as no observation. The words count in any table."""
    marks = {code: word for code, word in words(Status).items() if code != Status.OBSERVED}
    return {*marks.values(), *(map(str, marks) if own else ())}
